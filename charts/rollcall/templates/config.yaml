apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "rollcall.metadata" . | nindent 2 }}
data:
  rollcall.yaml: |
    {{- include "rollcall.config" . | nindent 4 }}
{{- with .Values.secrets }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "rollcall.metadata" $ | nindent 2 }}
data:
  {{- range $key, $value := . }}
  {{ quote $key }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
