{{- with .Values.ingress }}
{{- if .enabled }}
{{- $host := required "the ingress has no host; set ingress.host to the name that Slack will call" .host -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "rollcall.metadata" $ | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tlsSecret }}
  tls:
    - {hosts: [{{ quote $host }}], secretName: {{ quote . }}}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        # Health and metrics stay inside the cluster.
        paths:
          {{- range list "/slack/commands" "/slack/interactions" }}
          - path: {{ . }}
            pathType: Exact
            backend:
              service: {name: {{ include "rollcall.name" $ }}, port: {name: http}}
          {{- end }}
{{- end }}
{{- end }}
