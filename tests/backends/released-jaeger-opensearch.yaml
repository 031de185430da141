# Jaeger with its traces in OpenSearch, in place of jaeger.yaml. Any number of these can share one cluster.
extensions:
  jaeger_storage:
    backends:
      main:
        opensearch:
          server_urls: ["${env:OPENSEARCH_URL:-http://opensearch:9200}"]
          indices:
            index_prefix: otel-bridge
  jaeger_query:
    storage:
      traces: main
    http:
      endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:QUERY_HTTP_PORT:-16686}
    grpc:
      endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:QUERY_GRPC_PORT:-16685}

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:OTLP_GRPC_PORT:-4317}
        max_recv_msg_size_mib: 32  # above the 20 MiB that the Collector takes over HTTP
      http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:OTLP_HTTP_PORT:-4318}

exporters:
  jaeger_storage_exporter:
    trace_storage: main

service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none
