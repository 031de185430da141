# The Collector in front of Jaeger. It answers a request only once the spans are on its disk, and never gives up on them.
extensions:
  file_storage:
    directory: ${env:QUEUE_DIR:-/var/lib/otelcol}
    create_directory: true
    fsync: true
    compaction:
      on_start: true
      directory: ${env:QUEUE_DIR:-/var/lib/otelcol}

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:OTLP_GRPC_PORT:-4317}
      http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:OTLP_HTTP_PORT:-4318}

processors:
  # There is no `batch` processor, since it would answer before anything is on disk.
  memory_limiter:
    check_interval: 1s
    limit_mib: 400
    spike_limit_mib: 100

exporters:
  otlp_grpc/jaeger:
    endpoint: ${env:JAEGER_ADDRESS:-jaeger:4317}
    tls:
      insecure: true
    timeout: 60s
    retry_on_failure:
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 0
    sending_queue:
      storage: file_storage
      num_consumers: 2
      queue_size: 100000  # requests. When it is full, senders get a 503 and keep their spans.

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/jaeger]
  telemetry:
    metrics:
      level: none
