apiVersion: 1

providers:
  - name: otel-bridge
    type: file
    options:
      path: /etc/otel-bridge/grafana/dashboards
