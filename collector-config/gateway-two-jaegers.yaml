# Sends every span to two Jaegers that share one OpenSearch. Give it after gateway.yaml.
#
# With OpenSearch, Jaeger answers while the spans are still in its memory, so a Jaeger that is killed loses some. The
# other Jaeger then stores them. opensearch-setup.sh makes the two copies of a span one document.
exporters:
  otlp_grpc/jaeger:
    # Jaeger holds a request for as long as OpenSearch is down. Each one that timed out would stay in its memory.
    timeout: 30m
  otlp_grpc/second_jaeger:
    endpoint: ${env:SECOND_JAEGER_ADDRESS:-jaeger-2:4317}
    tls:
      insecure: true
    timeout: 30m
    retry_on_failure:
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 0
    sending_queue:
      storage: file_storage
      num_consumers: 2
      queue_size: ${env:QUEUE_SIZE:-100000}

service:
  pipelines:
    traces:
      exporters: [otlp_grpc/jaeger, otlp_grpc/second_jaeger]
