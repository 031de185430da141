apiVersion: 1

datasources:
  - name: Prometheus
    uid: otel-bridge-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 1m  # how often the rules run
