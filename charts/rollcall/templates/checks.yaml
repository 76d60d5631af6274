{{- /* Values that are each well formed, but would not work together. This renders nothing. */}}
{{- $embedded := include "rollcall.embedded" . }}
{{- with .Values }}

{{- if and $embedded (ne .mode "all-in-one") }}
  {{- fail "a hub and its agents meet on an external NATS server; set config.nats.url" }}
{{- end }}
{{- if and $embedded (gt (include "rollcall.replicas" $ | int) 1) }}
  {{- fail "replicas cannot share the embedded NATS server; set config.nats.url, or leave replicas out" }}
{{- end }}
{{- if and (eq .mode "agent") (eq .cluster.name "default") }}
  {{- fail "each agent's cluster needs a name of its own; set cluster.name" }}
{{- end }}
{{- if or (hasKey .config "data_dir") (hasKey .config "agent") (hasKey .config "http") (dig "nats" "listen" "" .config) }}
  {{- fail "the chart sets data_dir, agent, http and nats.listen; remove them from config" }}
{{- end }}

{{- if and .secrets .existingSecret }}
  {{- fail "both secrets and existingSecret are set; remove one of them" }}
{{- end }}
{{- if and (not .serviceAccount.create) (not .serviceAccount.name) }}
  {{- fail "serviceAccount.create is off; set serviceAccount.name to the account to use" }}
{{- end }}

{{- if and .nats.exposeTo (not $embedded) }}
  {{- fail "nats.exposeTo is for the embedded server, which config.nats.url replaces; remove one of them" }}
{{- end }}
{{- range .nats.exposeTo }}
  {{- $key := printf "NATS_%s_PASSWORD" (upper .) }}
  {{- if not (or $.Values.existingSecret (get $.Values.secrets $key)) }}
    {{- fail (printf "the NATS user %s has no password; put %s in secrets, or in an existingSecret" . $key) }}
  {{- end }}
{{- end }}

{{- if and .ingress.enabled (eq .mode "agent") }}
  {{- fail "an agent takes no requests from Slack; enable the ingress on the hub instead" }}
{{- end }}
{{- if and .networkPolicy.enabled (or .ingress.enabled .serviceMonitor.enabled) (not .networkPolicy.httpFrom) }}
  {{- fail "the network policy would shut out the ingress controller and Prometheus; list them in networkPolicy.httpFrom" }}
{{- end }}
{{- if and .networkPolicy.enabled .nats.exposeTo (not .networkPolicy.natsFrom) }}
  {{- fail "the network policy would shut out the clients of nats.exposeTo; list them in networkPolicy.natsFrom" }}
{{- end }}

{{- end }}
