#!/bin/sh
# Retrains the model "churn" on tonight's export, and publishes it if it is better: nightly.sh FILE
# It may be run again after any failure, and then picks up the same job.
set -eu

reply=$(mktemp) # in a file, a retry replaces the reply before it
trap 'rm -f "$reply"' EXIT

ask() {
    route=$1
    shift
    curl --silent --show-error --fail-with-body --retry 10 --retry-connrefused --output "$reply" \
        --header "Authorization: Bearer ${TRAIND_TOKEN:-}" "$@" "${TRAIND_URL:-http://localhost:8080}$route" ||
        { cat "$reply" >&2 && return 1; }
    cat "$reply"
}

spec='{
  "name": "churn", "target": "Churn",
  "validation": {"time_column": "signed_up"},
  "publish": {"name": "churn", "if_better": "auc"}
}'
key=churn-$(date +%F)-$(sha256sum <"$1" | cut -c 1-16)

job=$(ask /v1/jobs --header "Idempotency-Key: $key" -F "data=@$1" --form-string "spec=$spec")
while printf %s "$job" | jq --exit-status '.state == "queued" or .state == "running"' >/dev/null; do
    job=$(ask "/v1/jobs/$(printf %s "$job" | jq --raw-output .id)?wait=600")
done

printf %s "$job" | jq --compact-output '{id, state, error, publish: .result.publish, warnings}'
printf %s "$job" | jq --exit-status '.state == "succeeded"' >/dev/null
