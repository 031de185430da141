#!/bin/sh
# Copies the daily indices of the first release into the monthly ones that jaeger-opensearch.yaml reads.
# Run it after opensearch-setup.sh, once the new Jaeger has started. It deletes nothing, and can be run again.
# Arguments go to curl, for example: --user admin --cacert ca.pem
set -eu
url=${OPENSEARCH_URL:-http://opensearch:9200}

# The script cuts the day off the name of each document's index.
curl "$@" --silent --show-error --fail-with-body \
    --header "Content-Type: application/json" --data-binary @- \
    "$url/_reindex?refresh=true" <<'JSON'
{
  "source": {"index": "otel-bridge-jaeger-span-*-*-*,otel-bridge-jaeger-service-*-*-*"},
  "dest": {"index": "otel-bridge-jaeger-span-set-by-the-script"},
  "script": {"source": "ctx._index = ctx._index.substring(0, ctx._index.length() - 3)"}
}
JSON
echo
