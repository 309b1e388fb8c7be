apiVersion: 1
providers:
  - name: streamod
    type: file
    options:
      path: /etc/grafana/dashboards
