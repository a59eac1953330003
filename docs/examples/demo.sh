#!/usr/bin/env bash
# Starts the service, trains on Fashion-MNIST with nothing but curl, and leaves the page running until Ctrl-C.
# With DEMO_EXIT=1 it ends by itself.
set -euo pipefail

traind=${TRAIND:-build/traind}
fashion=${FASHION:-/usr/share/datasets/fashion-mnist}
folder=$(mktemp -d)

finish() {
    [[ -z ${server:-} ]] || { kill "$server" && wait "$server"; } 2>/dev/null || true
    rm -rf "$folder"
}
trap finish EXIT
trap 'exit 0' INT TERM

# Sets $server and $url, or fails if the port is taken.
serve() {
    exec {announcement}< <(exec "$traind" serve --listen "127.0.0.1:$1" --data-dir "$folder/data" 2>"$folder/log")
    server=$!
    read -r _ _ url <&"$announcement"
}

call() {
    local reply
    reply=$(curl --silent --show-error --noproxy '*' --fail-with-body "$url$1" "${@:2}") ||
        { echo "$reply" >&2 && return 1; }
    echo "$reply"
}

upload() {
    call "/v1/datasets?name=fashion-$1" -F "image=@$fashion/$1-images-idx3-ubyte.gz" \
        -F "label=@$fashion/$1-labels-idx1-ubyte.gz" | jq -r .id
}

serve "${DEMO_PORT:-8080}" || serve 0 || { cat "$folder/log" >&2 && exit 1; }
echo "The page is at $url"

echo "Uploading Fashion-MNIST: 60,000 pictures to train on, and 10,000 to test"
train=$(upload train)
test=$(upload t10k)

job=$(call /v1/jobs -d @- <<SPEC | jq -r .id
{
  "name": "fashion",
  "dataset": "$train",
  "target": "label",
  "validation": {"fraction": 0.1},
  "model": {"type": "network", "layers": [
    {"type": "flatten"},
    {"type": "dense", "units": 256, "activation": "relu"},
    {"type": "dropout", "rate": 0.1},
    {"type": "dense", "units": 128, "activation": "relu"},
    {"type": "dense", "units": 10}
  ]},
  "optimizer": {"type": "adamw", "learning_rate": 0.002},
  "schedule": {"decay": 0.5},
  "training": {"epochs": 8, "batch_size": 128}
}
SPEC
)
call "/v1/jobs/$job/summary?format=text"
curl --silent --show-error --noproxy '*' --no-buffer "$url/v1/jobs/$job/progress"

call "/v1/models/$job/evaluate" -d "{\"dataset\": \"$test\"}" |
    jq -r '"Test accuracy: \(.metrics.accuracy * 1000 | round / 10)% on \(.rows) pictures"'

[[ ${DEMO_EXIT:-0} == 0 ]] || exit 0
echo "See its curves and layers at $url/#/jobs/$job. Ctrl-C ends the demo and removes its data."
wait "$server"
