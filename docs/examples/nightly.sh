#!/bin/sh
# nightly.sh FILE: retrains the model "churn" on tonight's export, and publishes it unless it is worse or looks broken.
# It may be run again at any time. It then picks up the same job, or starts another if that one did not succeed.
set -eu

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
printf 'Authorization: Bearer %s\n' "${TRAIND_TOKEN:-}" >"$work/token" # in an argument, every user could read it

# ask ROUTE [CURL_OPTION]...: leaves the reply in $work, and its status in $status. It tries for ten minutes while the
# service is away or busy. curl's own --retry would give up when a server dies in the middle of a request.
ask() {
    url=${TRAIND_URL:-http://localhost:8080}$1
    shift
    for _ in $(seq 300); do
        status=$(curl --silent --show-error --max-time 3600 --header "@$work/token" --write-out '%{http_code}' \
            --output "$work/reply" --dump-header "$work/headers" "$@" "$url") || status=none
        case $status in
        none | 429 | 502 | 503 | 504) sleep 2 ;;
        *) return ;;
        esac
    done
    echo "gave up on $url" >&2
    exit 1
}

reply_has() {
    jq --exit-status "$1" "$work/reply" >/dev/null
}

spec='{
  "name": "churn", "target": "Churn",
  "validation": {"time_column": "signed_up", "refit": true},
  "publish": {"name": "churn", "if_better": "auc"}
}'
digest=$(sha256sum <"$1")
key=churn-$(date +%F)-$(printf %.16s "$digest")

# A key that has been used replays its job. If that failed, was cancelled or was deleted, the next key starts another.
try=1
while ask /v1/jobs --header "Idempotency-Key: $key-$try" -F "data=@$1" --form-string "spec=$spec" &&
    grep -qi '^Idempotent-Replayed: true' "$work/headers" &&
    reply_has '.state == "failed" or .state == "cancelled" or .code == "job_not_found"'; do
    try=$((try + 1))
done

while reply_has '.state == "queued" or .state == "running"'; do
    ask "/v1/jobs/$(jq --raw-output .id "$work/reply")?wait=600"
done

case $status in
2??) jq --compact-output '{id, state, error, publish: .result.publish, warnings}' "$work/reply" ;;
*) cat "$work/reply" >&2 ;;
esac
reply_has '.state == "succeeded"'
