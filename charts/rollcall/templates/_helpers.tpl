{{- define "rollcall.name" -}}
{{- contains "rollcall" .Release.Name | ternary .Release.Name (print .Release.Name "-rollcall") -}}
{{- end }}

{{- define "rollcall.selector" -}}
app.kubernetes.io/name: rollcall
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "rollcall.labels" -}}
{{ include "rollcall.selector" . }}
app.kubernetes.io/component: {{ .Values.mode }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Ends with the labels, so that a caller may add to them. */}}
{{- define "rollcall.metadata" -}}
name: {{ include "rollcall.name" . }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "rollcall.labels" . | nindent 2 }}
{{- end }}

{{- define "rollcall.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "rollcall.name" .) -}}
{{- end }}

{{/* Empty if there is no Secret. */}}
{{- define "rollcall.secret" -}}
{{- if .Values.secrets }}{{ include "rollcall.name" . }}{{ else }}{{ .Values.existingSecret }}{{ end -}}
{{- end }}

{{/* Empty if NATS is external. */}}
{{- define "rollcall.embedded" -}}
{{- if not (dig "nats" "url" "" .Values.config) }}true{{ end -}}
{{- end }}

{{- define "rollcall.replicas" -}}
{{- kindIs "invalid" .Values.replicas | ternary (eq .Values.mode "hub" | ternary 2 1) .Values.replicas -}}
{{- end }}

{{- define "rollcall.config" -}}
{{- $config := deepCopy .Values.config }}
{{- $_ := set $config "data_dir" "/var/lib/rollcall" }}
{{- $_ = set $config "agent" (eq .Values.mode "agent") }}
{{- $_ = set $config "http" (dict "listen" ":8080") }}
{{- if include "rollcall.embedded" . }}
  {{- $_ = merge $config (dict "nats" (dict "listen" (empty .Values.nats.exposeTo | ternary "127.0.0.1:4222" "0.0.0.0:4222"))) }}
{{- end }}
{{- if ne .Values.mode "hub" }}
  {{- $kubernetes := dict }}
  {{- with .Values.cluster.namespaces }}{{ $_ = set $kubernetes "namespaces" . }}{{ end }}
  {{- range .Values.cluster.resources }}
    {{- $_ = set $kubernetes "resources" (append ($kubernetes.resources | default list) (omit . "plural")) }}
  {{- end }}
  {{- $own := dict "name" .Values.cluster.name "read_only" (not .Values.cluster.actions) "kubernetes" $kubernetes }}
  {{- $_ = set $config "clusters" (prepend ($config.clusters | default list) $own) }}
{{- end }}
{{- toYaml $config }}
{{- end }}
