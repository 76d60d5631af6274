{{- with .Values.serviceMonitor }}
{{- if .enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "rollcall.metadata" $ | nindent 2 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # Makes the job "rollcall", which the dashboard and the alert rules select.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "rollcall.selector" $ | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: {{ .interval }}}
{{- end }}
{{- end }}
