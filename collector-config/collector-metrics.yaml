# Counts calls, errors and durations by span name, for Prometheus. Give it after collector.yaml or gateway.yaml.
connectors:
  span_metrics:
    metrics_flush_interval: ${env:METRICS_INTERVAL:-15s}
    aggregation_cardinality_limit: 5000  # tool and step names come from outside
    resource_metrics_key_attributes: [service.name]
    dimensions:
      - name: otel_bridge.kind
      - name: otel_bridge.timing
      - name: gen_ai.tool.name
    histogram:
      unit: ms
      explicit:
        # The default ends at 15 s, which a build or a round easily exceeds.
        buckets: [10ms, 25ms, 50ms, 100ms, 250ms, 500ms, 1s, 2500ms, 5s, 10s, 20s, 40s, 80s, 160s, 320s, 640s, 30m, 1h]

exporters:
  prometheus:
    endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:METRICS_PORT:-8889}
    translation_strategy: UnderscoreEscapingWithSuffixes  # the names that Jaeger asks for

service:
  pipelines:
    traces:
      exporters: [otlp_grpc/jaeger, span_metrics]
    metrics:
      receivers: [span_metrics]
      exporters: [prometheus]
