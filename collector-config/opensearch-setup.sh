#!/bin/sh
# Prepares OpenSearch for jaeger-opensearch.yaml. Run it before the first Jaeger starts. Running it again is harmless.
# Arguments go to curl, for example: --user admin --cacert ca.pem
set -eu
url=${OPENSEARCH_URL:-http://opensearch:9200}

# Jaeger gives each copy of a span a new document. With this id, a second copy replaces the first, as in Badger.
curl "$@" --silent --show-error --fail-with-body --request PUT \
    --header "Content-Type: application/json" --data-binary @- \
    "$url/_ingest/pipeline/otel-bridge-span-id" <<'JSON'
{
  "description": "Stores a span once, however often it arrives.",
  "processors": [{"set": {"field": "_id", "value": "{{traceID}}{{spanID}}{{startTime}}"}}]
}
JSON

# Jaeger's own template is of this older kind, and OpenSearch merges only templates of the same kind.
curl "$@" --silent --show-error --fail-with-body --request PUT \
    --header "Content-Type: application/json" --data-binary @- \
    "$url/_template/otel-bridge-span-settings" <<'JSON'
{
  "index_patterns": ["otel-bridge-jaeger-span-*"],
  "order": 1,
  "settings": {"index.default_pipeline": "otel-bridge-span-id", "index.codec": "best_compression"}
}
JSON
echo
