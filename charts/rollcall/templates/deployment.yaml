{{- $name := include "rollcall.name" . }}
{{- $embedded := include "rollcall.embedded" . }}
{{- $secret := include "rollcall.secret" . }}
{{- /* rollcall reloads these four by itself, so they restart nothing. */}}
{{- $readAtStart := omit (include "rollcall.config" . | fromYaml) "routes" "access" "freezes" "auto_rollback" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "rollcall.metadata" . | nindent 2 }}
spec:
  replicas: {{ include "rollcall.replicas" . }}
  {{- if $embedded }}
  # One process at a time may use the volume.
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels:
      {{- include "rollcall.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "rollcall.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/settings: {{ list $readAtStart .Values.secrets | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "rollcall.serviceAccount" . }}
      automountServiceAccountToken: {{ ne .Values.mode "hub" }}
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not $embedded }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "rollcall.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: rollcall
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env:
            # A variable and not a flag, so that the CLI finds it under `kubectl exec`.
            - {name: ROLLCALL_CONFIG, value: /etc/rollcall/rollcall.yaml}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with $secret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            {{- if .Values.nats.exposeTo }}
            - {name: nats, containerPort: 4222}
            {{- end }}
          # Recovering a large store may take five minutes.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # /readyz fails while any one cluster is out of view, which must not stop commands for the others.
          # An agent takes no commands over HTTP.
          readinessProbe:
            httpGet: {path: {{ eq .Values.mode "agent" | ternary "/readyz" "/healthz" }}, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/rollcall, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $embedded }}
            - {name: data, mountPath: /var/lib/rollcall}
            {{- end }}
            {{- range .Values.nats.exposeTo }}
            - {name: passwords, mountPath: /var/lib/rollcall/{{ . }}.password, subPath: {{ . }}, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: tmp, emptyDir: {}}
        {{- if and $embedded .Values.persistence.enabled }}
        - {name: data, persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default $name | quote }}}}
        {{- else if $embedded }}
        - {name: data, emptyDir: {}}
        {{- end }}
        {{- with .Values.nats.exposeTo }}
        - name: passwords
          secret:
            secretName: {{ quote $secret }}
            items:
              {{- range . }}
              - {key: NATS_{{ upper . }}_PASSWORD, path: {{ . }}}
              {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if gt (include "rollcall.replicas" . | int) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "rollcall.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "rollcall.selector" . | nindent 6 }}
{{- end }}
