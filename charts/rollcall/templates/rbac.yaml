{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "rollcall.serviceAccount" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "rollcall.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- if and .Values.rbac.create (ne .Values.mode "hub") }}
{{- $roles := .Files.Get "roles.yaml" | fromYaml }}
{{- $rules := $roles.watch }}
{{- if .Values.cluster.actions }}{{ $rules = concat $rules $roles.act }}{{ end }}
{{- if .Values.cluster.logs }}{{ $rules = concat $rules $roles.logs }}{{ end }}
{{- if .Values.cluster.plans }}{{ $rules = concat $rules $roles.plans }}{{ end }}
{{- if .Values.rbac.customKinds }}
  {{- $rules = concat $rules (get $roles "watch-custom") }}
  {{- if .Values.cluster.actions }}{{ $rules = concat $rules (get $roles "act-custom") }}{{ end }}
{{- end }}
{{- range .Values.cluster.resources }}
  {{- $plural := .plural | default (printf "%ss" (lower .kind)) }}
  {{- $rules = append $rules (dict "apiGroups" (list .group) "resources" (list $plural) "verbs" (list "list" "watch")) }}
{{- end }}

{{- /* These live outside the release's namespace, so their name includes it. */}}
{{- $name := printf "%s:%s" (include "rollcall.name" .) .Release.Namespace }}
{{- range $namespace := .Values.cluster.namespaces | default (list "") }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" $name "labels" (include "rollcall.labels" $ | fromYaml) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "rollcall.serviceAccount" $ }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
