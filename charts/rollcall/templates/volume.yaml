{{- with .Values.persistence }}
{{- if and .enabled (not .existingClaim) (include "rollcall.embedded" $) -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "rollcall.metadata" $ | nindent 2 }}
  annotations:
    # It holds the audit record.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .size }}}
{{- end }}
{{- end }}
