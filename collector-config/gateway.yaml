# A team's gateway: collector.yaml behind TLS and bearer tokens. Gateways share nothing, so any number can run side by
# side, each with a QUEUE_DIR of its own.
extensions:
  bearertokenauth:
    # The first word of every line is a token, so the file must have no comment lines. Changes apply without a restart.
    filename: ${env:TOKENS_FILE:-/etc/gateway/tokens}
    wait_for_token_file: true  # without the file, fail to start rather than refuse everybody
    retry_on_failure:
      enabled: true
      max_retries: 3
      interval: 1s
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
        tls: &tls
          cert_file: ${env:TLS_CERT_FILE:-/etc/gateway/cert.pem}
          key_file: ${env:TLS_KEY_FILE:-/etc/gateway/key.pem}
          reload_interval: 1h
        auth:
          authenticator: bearertokenauth
      http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:OTLP_HTTP_PORT:-4318}
        tls: *tls
        auth:
          authenticator: bearertokenauth

processors:
  # There is no `batch` processor, since it would answer before anything is on disk.
  memory_limiter:
    check_interval: 1s
    limit_mib: 400
    spike_limit_mib: 100
  # Jaeger answers "try again" to a value above 65,000 bytes. Two such spans, from any sender, would stop the queue.
  transform/cut:
    error_mode: ignore
    trace_statements:
      - truncate_all(resource.attributes, 60000)
      - truncate_all(span.attributes, 60000)
      - truncate_all(spanevent.attributes, 60000)
      - replace_pattern(span.status.message, "(?s)^(.{1000}).*", "$$1") where Len(span.status.message) > 60000

exporters:
  otlp_grpc/jaeger:
    endpoint: ${env:JAEGER_ADDRESS:-jaeger:4317}
    tls:
      insecure: true  # for a private network. Otherwise, set `ca_file` here and `tls` in Jaeger's receiver.
    timeout: 60s
    retry_on_failure:
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 0
    sending_queue:
      storage: file_storage
      num_consumers: 2
      queue_size: ${env:QUEUE_SIZE:-100000}  # requests. When it is full, senders get a 503 and keep their spans.

service:
  extensions: [bearertokenauth, file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, transform/cut]
      exporters: [otlp_grpc/jaeger]
  telemetry:
    metrics:
      level: none
