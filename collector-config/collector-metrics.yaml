# Counts tokens, cost, calls and durations for Prometheus. Give it after collector.yaml or gateway.yaml.
processors:
  # This works on a copy of the spans, so Jaeger gets none of these changes.
  transform/labels:
    error_mode: ignore
    trace_statements:
      - set(span.attributes["service.name"], resource.attributes["service.name"])
      - set(span.attributes["user.name"], resource.attributes["user.name"]) where resource.attributes["user.name"] != nil
      - set(span.attributes["model"], span.attributes["gen_ai.request.model"]) where span.attributes["gen_ai.request.model"] != nil
      - set(span.attributes["model"], span.attributes["gen_ai.response.model"]) where span.attributes["gen_ai.response.model"] != nil
      # The setting `cache_write_name` chooses between these two names.
      - >-
        set(span.attributes["gen_ai.usage.cache_write.input_tokens"], span.attributes["gen_ai.usage.cache_creation.input_tokens"])
        where span.attributes["gen_ai.usage.cache_creation.input_tokens"] != nil
      # A span is counted when it arrives. Without this label, an imported year would look like today's spending.
      - set(span.attributes["late"], false)
      - set(span.attributes["late"], true) where Now() - span.end_time > Duration("${env:METRICS_LATE_AFTER:-24h}")
      - truncate_all(span.attributes, 200)
  # This passes on one batch at a time. delta_to_cumulative drops sums that overtake each other.
  batch/metrics:
    send_batch_size: 1000
  delta_to_cumulative:
    # prometheus-rules.yaml needs counters that never start again while the Collector runs.
    max_stale: 87600h
    # This many take about 130 MB. At 50,000, memory_limiter would be close to refusing spans.
    max_streams: ${env:METRICS_MAX_SERIES:-20000}

connectors:
  span_metrics:
    metrics_flush_interval: ${env:METRICS_INTERVAL:-15s}
    aggregation_cardinality_limit: 5000  # tool and step names come from outside
    resource_metrics_key_attributes: [service.name]
    dimensions:
      - name: otel_bridge.kind
      - name: otel_bridge.timing
      - name: gen_ai.tool.name
      - name: late
    histogram:
      unit: ms
      explicit:
        # The default ends at 15 s, which a build or a round easily exceeds.
        buckets: [10ms, 25ms, 50ms, 100ms, 250ms, 500ms, 1s, 2500ms, 5s, 10s, 20s, 40s, 80s, 160s, 320s, 640s, 30m, 1h]

  # Only spans with otel_bridge.kind count, since another tracer may report the same calls to this Collector.
  signal_to_metrics:
    error_mode: ignore
    spans:
      - name: otel_bridge.cost_usd
        description: The cost of the model calls that have a price, in US dollars.
        conditions:
          - span.attributes["otel_bridge.kind"] != nil and span.attributes["otel_bridge.cost_usd"] != nil
        sum:
          value: Double(span.attributes["otel_bridge.cost_usd"])
          monotonic: true
        include_resource_attributes: &resource
          - key: service.name
        attributes: &labels
          - {key: service.name, default_value: unknown}
          - {key: model, default_value: unknown}
          - {key: otel_bridge.project, default_value: unknown}
          - {key: user.name, default_value: unknown}
          - {key: late}
      - name: otel_bridge.input_tokens
        description: Input tokens, including cache reads and writes.
        conditions:
          - span.attributes["otel_bridge.kind"] != nil and span.attributes["gen_ai.usage.input_tokens"] != nil
        sum:
          value: Int(span.attributes["gen_ai.usage.input_tokens"])
          monotonic: true
        include_resource_attributes: *resource
        attributes: *labels
      - name: otel_bridge.output_tokens
        description: Output tokens, including reasoning.
        conditions:
          - span.attributes["otel_bridge.kind"] != nil and span.attributes["gen_ai.usage.output_tokens"] != nil
        sum:
          value: Int(span.attributes["gen_ai.usage.output_tokens"])
          monotonic: true
        include_resource_attributes: *resource
        attributes: *labels
      - name: otel_bridge.cache_read_tokens
        description: Input tokens that were read from the cache.
        conditions:
          - span.attributes["otel_bridge.kind"] != nil and span.attributes["gen_ai.usage.cache_read.input_tokens"] != nil
        sum:
          value: Int(span.attributes["gen_ai.usage.cache_read.input_tokens"])
          monotonic: true
        include_resource_attributes: *resource
        attributes: *labels
      - name: otel_bridge.cache_write_tokens
        description: Input tokens that were written to the cache.
        conditions:
          - span.attributes["otel_bridge.kind"] != nil and span.attributes["gen_ai.usage.cache_write.input_tokens"] != nil
        sum:
          value: Int(span.attributes["gen_ai.usage.cache_write.input_tokens"])
          monotonic: true
        include_resource_attributes: *resource
        attributes: *labels
      - name: otel_bridge.model_calls
        description: Model calls. The remainder of a session's cost is not a call.
        conditions:
          - span.attributes["otel_bridge.kind"] == "model" and span.attributes["otel_bridge.purpose"] != "remainder"
        sum:
          value: "1"
          monotonic: true
        include_resource_attributes: *resource
        attributes: *labels
      - name: otel_bridge.unpriced_calls
        description: Calls that have tokens and no price.
        conditions:
          - >-
            span.attributes["otel_bridge.kind"] != nil and span.attributes["otel_bridge.cost_usd"] == nil
            and (span.attributes["gen_ai.usage.input_tokens"] != nil or span.attributes["gen_ai.usage.output_tokens"] != nil)
        sum:
          value: "1"
          monotonic: true
        include_resource_attributes: *resource
        attributes: *labels

exporters:
  prometheus:
    endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:METRICS_PORT:-8889}
    translation_strategy: UnderscoreEscapingWithSuffixes  # the names that Jaeger asks for
    metric_expiration: 87600h
    resource_constant_labels:
      included: [signal_to_metrics.service.instance.id]  # a restarted Collector gives new series

service:
  pipelines:
    traces/metrics:
      receivers: [otlp]
      processors: [memory_limiter, transform/labels, batch/metrics]
      exporters: [span_metrics, signal_to_metrics]
    metrics:
      receivers: [span_metrics]
      exporters: [prometheus]
    metrics/usage:
      receivers: [signal_to_metrics]
      processors: [delta_to_cumulative]
      exporters: [prometheus]
