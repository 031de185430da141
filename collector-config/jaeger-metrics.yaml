# Lets Jaeger's Monitor tab read the Collector's span metrics from Prometheus. Give it after Jaeger's main file.
extensions:
  jaeger_storage:
    metric_backends:
      span_metrics:
        prometheus:
          endpoint: ${env:PROMETHEUS_URL:-http://prometheus:9090}
          normalize_calls: true
          normalize_duration: true
  jaeger_query:
    storage:
      metrics: span_metrics
