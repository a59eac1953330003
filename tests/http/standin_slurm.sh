#!/bin/sh
# Stands for srun, squeue and scancel, by the name that it is called under. tests/cluster/ has the real ones.
# The file `scene` beside it says what Slurm does with a request, and `queue` is what squeue then prints.
here=${0%/*}
case ${0##*/} in
squeue) cat "$here/queue" ;;
srun)
    echo "$@" >"$here/request"
    env >"$here/environment"
    read -r scene <"$here/scene"
    case $scene in
    refuse)
        echo "srun: error: invalid partition specified" >&2
        exit 1
        ;;
    run) ;;
    *)
        echo "traind|6|$scene|node-1|None" >"$here/queue"
        echo run >"$here/scene"
        exit 1
        ;;
    esac
    while [ "${1#/}" = "$1" ]; do shift; done
    SLURM_JOB_ID=7 SLURM_JOB_NODELIST=node-2 exec "$@"
    ;;
esac
