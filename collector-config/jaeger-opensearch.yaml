# Jaeger with its traces in OpenSearch, in place of jaeger.yaml. Any number of these can share one cluster.
# Run opensearch-setup.sh first. Jaeger's answer does not mean that a span is stored: see gateway-two-jaegers.yaml.
extensions:
  jaeger_storage:
    backends:
      main:
        opensearch:
          server_urls: ["${env:OPENSEARCH_URL:-http://opensearch:9200}"]
          # Jaeger finds no trace and no service that is older than this, and its default is three days. Each month
          # is named in the URL of a query, so above nine years OpenSearch refuses the query.
          max_span_age: ${env:MAX_SPAN_AGE:-43800h}
          indices:
            index_prefix: otel-bridge
            # An index a month. The default of an index a day, in five shards, fills a node with one imported history.
            spans:
              date_layout: "2006-01"
              shards: ${env:OPENSEARCH_SHARDS:-1}
              replicas: ${env:OPENSEARCH_REPLICAS:-1}
            services:
              date_layout: "2006-01"
              shards: 1
              replicas: ${env:OPENSEARCH_REPLICAS:-1}
          # Any other attribute becomes a nested document of its own. These are on many spans, and none is a float,
          # which Jaeger would read back as an integer whenever it is whole.
          tags_as_fields:
            include: "\
              span.kind,otel.scope.name,otel.scope.version,telemetry.sdk.name,telemetry.sdk.language,\
              user.name,host.name,gen_ai.agent.name,gen_ai.tool.type,gen_ai.request.stream,\
              session.id,gen_ai.conversation.id,gen_ai.conversation.compacted,gen_ai.operation.name,\
              otel_bridge.kind,otel_bridge.outcome,otel_bridge.timing,otel_bridge.project,otel_bridge.summary,\
              gen_ai.tool.name,gen_ai.tool.call.id,otel_bridge.tool.result_bytes,process.executable.name,\
              gen_ai.provider.name,gen_ai.request.model,gen_ai.response.model,gen_ai.response.id,\
              gen_ai.usage.input_tokens,gen_ai.usage.output_tokens,\
              gen_ai.usage.cache_read.input_tokens,gen_ai.usage.cache_creation.input_tokens,\
              otel_bridge.usage.output_is_lower_bound,otel_bridge.cost_source"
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
