global:
  scrape_interval: 15s

scrape_configs:
  - job_name: span-metrics
    static_configs:
      - targets: ["collector:8889"]  # with gateways, list each of them
