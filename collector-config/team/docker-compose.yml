# A team's stack on one server: a load balancer, two gateways, two Jaegers and OpenSearch. docs/team.md sets it up.
# OTLP with TLS and tokens is open to the network, on 4317 (gRPC) and 4318 (HTTP). The pages are on localhost only.
# `--profile metrics` adds Prometheus and Grafana.
name: otel-bridge-team

x-gateway: &gateway
  image: otel/opentelemetry-collector-contrib:0.165.0
  command:
    - --config=/etc/otel-bridge/gateway.yaml
    - --config=/etc/otel-bridge/gateway-two-jaegers.yaml
    - --config=/etc/otel-bridge/collector-metrics.yaml
  environment:
    LISTEN_HOST: 0.0.0.0
    JAEGER_ADDRESS: jaeger-1:4317
    SECOND_JAEGER_ADDRESS: jaeger-2:4317
  mem_limit: 512m
  depends_on:
    volume-owner:
      condition: service_completed_successfully
  restart: unless-stopped

x-gateway-files: &gateway-files ${GATEWAY_FILES:?name the folder that holds tokens, cert.pem and key.pem}:/etc/gateway:ro,z

x-jaeger: &jaeger
  # This version waits while OpenSearch is down. 2.20.0 accepts the spans and drops them.
  image: jaegertracing/jaeger:2.12.0
  command: ["--config=/etc/otel-bridge/jaeger-opensearch.yaml", "--config=/etc/otel-bridge/jaeger-metrics.yaml"]
  environment:
    LISTEN_HOST: 0.0.0.0
    OPENSEARCH_REPLICAS: "0"  # there is one node
  volumes:
    - ..:/etc/otel-bridge:ro,z
  # Compose stops services in the opposite order, so Jaeger can still store what it holds.
  depends_on:
    opensearch:
      condition: service_healthy
    opensearch-setup:
      condition: service_completed_successfully
  restart: unless-stopped

services:
  # A new volume belongs to root, and the gateways run as user 10001.
  volume-owner:
    image: busybox:1.37.0
    command: ["chown", "10001:10001", "/queue-1", "/queue-2"]
    network_mode: none
    volumes:
      - gateway-1-queue:/queue-1
      - gateway-2-queue:/queue-2

  load-balancer:
    image: nginx:1.31.1
    command: ["nginx", "-c", "/etc/otel-bridge/team/nginx.conf", "-g", "daemon off;"]
    ports:
      - 4317:4317
      - 4318:4318
      - 127.0.0.1:16686:16686
    volumes:
      - ..:/etc/otel-bridge:ro,z
    restart: unless-stopped

  gateway-1:
    <<: *gateway
    volumes:
      - ..:/etc/otel-bridge:ro,z
      - *gateway-files
      - gateway-1-queue:/var/lib/otelcol

  gateway-2:
    <<: *gateway
    volumes:
      - ..:/etc/otel-bridge:ro,z
      - *gateway-files
      - gateway-2-queue:/var/lib/otelcol

  jaeger-1: *jaeger

  jaeger-2: *jaeger

  opensearch:
    image: opensearchproject/opensearch:3.5.0
    environment:
      discovery.type: single-node
      OPENSEARCH_JAVA_OPTS: -Xms${OPENSEARCH_HEAP:-2g} -Xmx${OPENSEARCH_HEAP:-2g}
      # It publishes no port, so only this stack's containers are meant to reach it.
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      DISABLE_SECURITY_PLUGIN: "true"
    volumes:
      - ..:/etc/otel-bridge:ro,z
      - opensearch-data:/usr/share/opensearch/data
    healthcheck:
      test: ["CMD", "curl", "--silent", "--fail", "http://localhost:9200/_cluster/health?wait_for_status=yellow"]
      interval: 10s
      start_period: 5m
    restart: unless-stopped

  opensearch-setup:
    image: opensearchproject/opensearch:3.5.0
    entrypoint: ["sh", "/etc/otel-bridge/opensearch-setup.sh"]
    command: []
    volumes:
      - ..:/etc/otel-bridge:ro,z
    depends_on:
      opensearch:
        condition: service_healthy

  prometheus:
    profiles: [metrics]
    image: prom/prometheus:v3.6.0
    command:
      - --config.file=/etc/otel-bridge/team/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ..:/etc/otel-bridge:ro,z
      - prometheus-data:/prometheus
    restart: unless-stopped

  grafana:
    extends:
      file: ../../docker-compose.yml
      service: grafana

volumes:
  gateway-1-queue:
  gateway-2-queue:
  opensearch-data:
  prometheus-data:
