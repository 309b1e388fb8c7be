global:
  scrape_interval: 5s
  evaluation_interval: 15s

# incidents.rules.yml is left out: here streamod sends its incidents to Alertmanager itself.
rule_files:
  - health.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: streamod
    static_configs:
      - targets: ["streamod:9753"]
