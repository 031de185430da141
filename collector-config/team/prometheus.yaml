global:
  scrape_interval: 15s

rule_files:
  - ../prometheus-rules.yaml

scrape_configs:
  - job_name: span-metrics
    static_configs:
      # Each gateway counts only its own spans, so list them all, and not their load balancer.
      - targets: ["gateway-1:8889", "gateway-2:8889"]
