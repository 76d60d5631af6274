apiVersion: v1
kind: Service
metadata:
  {{- include "rollcall.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "rollcall.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
    {{- if .Values.nats.exposeTo }}
    - {name: nats, port: 4222, targetPort: nats}
    {{- end }}
