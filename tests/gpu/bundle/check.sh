#!/bin/sh
# check.sh [LOG_FILE]: tries traind on this machine's GPUs, within eight minutes. It goes on past a failure, writes all
# output to the log, and prints a line for each check. The benchmark needs Python with PyTorch.
#
# It exits with 1 if a result is wrong, with 2 if none is but a check of correctness ran out of time, with 3 if only a
# floor of speed was missed or not measured or an epilogue is lacking, and else with 0.
log=$(readlink -f "${1:-gpu-check.log}")
cd "$(dirname "$0")" || exit
PATH=$PATH:/usr/local/cuda/bin
TRAIND=${TRAIND:-$PWD/traind}
export TRAIND
deadline=$(($(date +%s) + 470))
outputs=$(mktemp -d)
trap 'rm -rf "$outputs"' EXIT
: >"$log"

# check NAME SECONDS COMMAND...: leaves the command's output in the file $outputs/NAME.
check() {
    name=$1 began=$(date +%s)
    seconds=$((deadline - began < $2 ? deadline - began : $2))
    shift 2
    status=124
    printf '\n==== %s: %s\n' "$name" "$*" >"$outputs/$name"
    if [ "$seconds" -gt 0 ]; then
        timeout --kill-after=3 "$seconds" "$@" >>"$outputs/$name" 2>&1 </dev/null
        status=$?
    fi
    case $status/$name in
    0/*) verdict=ok ;;
    3/speed | 124/speed | 137/speed | 1/epilogues) verdict=SLOW ;;
    124/* | 137/*) verdict=UNFINISHED ;;
    *) verdict=WRONG ;;
    esac
    # A benchmark that is cut off may have found a wrong result before.
    if [ "$name" = speed ] && grep -q WRONG "$outputs/$name"; then verdict=WRONG; fi
    printf '%-11s %s (status %d, %d s)\n' $verdict "$name" $status $(($(date +%s) - began)) |
        tee -a "$outputs/$name" "$outputs/verdicts"
    flock "$outputs" cat "$outputs/$name" >>"$log"
}

# sanitize TOOL PROGRAM PATTERN. Races are looked for only in our own kernels, and the libraries' probing of the driver
# is no error.
sanitize() {
    wrapper="compute-sanitizer --tool $1 --error-exitcode 1 --report-api-errors no"
    [ "$1" = memcheck ] || wrapper="$wrapper --kernel-name kns=kernels_cu"
    check "$1 of $2 $3" 150 env "WRAPPER=$wrapper" "./$2" "$3"
}

# A fault ends all use of the GPU in its process, so the op cases that came after one get a process each.
retry_faulted_cases() {
    grep -q gpu_fault "$outputs/the op cases" || return
    sed -n 's/^\[  FAILED  \] \([a-z]\)/\1/p' "$outputs/the op cases" | sort -u | while read -r op_case; do
        [ "$(date +%s)" -lt "$1" ] && check "$(echo "$op_case" | tr / -), alone" 15 ./test_ops "$op_case"
    done
}

check "the driver" 15 nvidia-smi
check "the program" 10 ./traind --version
check "the module's libraries" 10 env WRAPPER="env LD_TRACE_LOADED_OBJECTS=1 LD_PRELOAD=$PWD/bin/traind-cuda.so" \
    sh -c './traind | awk "{ print } /not found/ { is_missing = 1 } END { exit is_missing }"'

# These mostly keep a core busy, and so go side by side.
check "the op cases" 150 ./test_ops &
check "fused ops and bf16" 150 ./test_fusion &
check "parity with the CPU, and resuming" 150 ./test_training '*' 'test_cublaslt*' &
# Without its epilogues a product is right, but slower. The check above trains the same jobs.
check epilogues 150 ./test_training 'test_cublaslt*' &
check "ranks over NCCL" 150 ./test_ranks 'test_ranks*' &
check "the service" 150 python3 -B -u tests/http/run.py gpu_service &
sanitize memcheck test_training '*as_on_the_cpu' &
sanitize memcheck test_fusion '*' &
sanitize memcheck test_ops '*' &
sanitize racecheck test_ops 'recurrent, wide' &
sanitize racecheck test_ops 'batch norm*' &
sanitize racecheck test_ops 'residual*' &
sanitize synccheck test_training '*jitter*' &
wait
retry_faulted_cases $(($(date +%s) + 40))

check speed 470 python3 -B -u tests/bench/gpu.py --rounds 2 --seconds 0.5
sed '1,2d;$d' "$outputs/speed"
echo "The log is $log"
grep -q ^WRONG "$outputs/verdicts" && exit 1
grep -q ^UNFINISHED "$outputs/verdicts" && exit 2
grep -q ^SLOW "$outputs/verdicts" && exit 3
exit 0
