route:
  receiver: on-call
  group_by: [alertname, key]
  group_wait: 10s
  group_interval: 1m

receivers:
  # With no integration, alerts show only on Alertmanager's own page. Add yours here.
  - name: on-call
