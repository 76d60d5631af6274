{{- with .Values.networkPolicy }}
{{- if .enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "rollcall.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "rollcall.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  {{- if or .httpFrom .natsFrom }}
  ingress:
    {{- range $port, $peers := dict "http" .httpFrom "nats" .natsFrom }}
    {{- /* A rule with no peers would let everyone in. */}}
    {{- if $peers }}
    - ports: [{port: {{ $port }}}]
      from:
        {{- toYaml $peers | nindent 8 }}
    {{- end }}
    {{- end }}
  {{- end }}
  {{- with .egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
