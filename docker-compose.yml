# OTLP on localhost:4317 (gRPC) and :4318 (HTTP); Jaeger's page on http://localhost:16686.
# `docker compose --profile metrics up -d` adds Prometheus, and Grafana on http://localhost:3000.
name: otel-bridge

services:
  # A new volume belongs to root, and both images run as user 10001.
  volume-owner:
    image: busybox:1.37.0
    command: ["chown", "10001:10001", "/jaeger", "/otelcol"]
    network_mode: none
    volumes:
      - jaeger-data:/jaeger
      - collector-queue:/otelcol

  jaeger:
    image: jaegertracing/jaeger:2.20.0
    command: ["--config=/etc/otel-bridge/jaeger.yaml", "--config=/etc/otel-bridge/jaeger-metrics.yaml"]
    environment:
      LISTEN_HOST: 0.0.0.0
    ports:
      - 127.0.0.1:16686:16686
    volumes:
      - ./collector-config:/etc/otel-bridge:ro,z
      - jaeger-data:/var/lib/jaeger
    depends_on:
      volume-owner:
        condition: service_completed_successfully
    restart: unless-stopped

  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    # A profile cannot change a service, so the Collector always counts spans. Only Prometheus reads the counts.
    command: ["--config=/etc/otel-bridge/collector.yaml", "--config=/etc/otel-bridge/collector-metrics.yaml"]
    environment:
      LISTEN_HOST: 0.0.0.0
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    volumes:
      - ./collector-config:/etc/otel-bridge:ro,z
      - collector-queue:/var/lib/otelcol
    mem_limit: 512m
    depends_on:
      volume-owner:
        condition: service_completed_successfully
    restart: unless-stopped

  prometheus:
    profiles: [metrics]
    image: prom/prometheus:v3.6.0
    command:
      - --config.file=/etc/otel-bridge/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./collector-config:/etc/otel-bridge:ro,z
      - prometheus-data:/prometheus
    restart: unless-stopped

  grafana:
    profiles: [metrics]
    image: grafana/grafana:12.2.0
    environment:
      GF_PATHS_PROVISIONING: /etc/otel-bridge/grafana/provisioning
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/otel-bridge/grafana/dashboards/otel-bridge.json
      # Like Jaeger's page, it can be read without a login. There is no administrator with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./collector-config:/etc/otel-bridge:ro,z
    restart: unless-stopped

volumes:
  jaeger-data:
  collector-queue:
  prometheus-data:
