# For when streamod cannot reach Alertmanager itself. Together with --alertmanager, this would
# tell of each incident twice.
groups:
  - name: streamod-incidents
    rules:
      # The series outlasts its incident by 6 minutes, so a brief one is still notified.
      - alert: StreamodIncident
        expr: max by (job, key, field) (streamod_incident_score)
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ if $labels.key }}{{ $labels.key }}: {{ end }}{{ $labels.field }} is unusual,
            with a score of {{ $value | printf "%.3g" }}.
