global:
  scrape_interval: 15s

rule_files:
  - prometheus-rules.yaml

scrape_configs:
  - job_name: span-metrics
    static_configs:
      - targets: ["collector:8889"]
