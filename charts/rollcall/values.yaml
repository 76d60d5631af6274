# all-in-one: watches this cluster, and talks to Slack.
# agent:      only watches this cluster. Needs config.nats.url.
# hub:        talks to Slack for the agents, and has no rights in this cluster. Needs config.nats.url.
mode: all-in-one

# The default is 2 for a hub, and otherwise 1. More than 1 needs config.nats.url.
replicas: null

# The cluster that the chart is installed in.
cluster:
  # As it shows in Slack and in subjects. An agent must be given its own.
  name: default
  # Watch only these, with a Role in each and no cluster-wide right. Empty is all.
  namespaces: []
  # Further kinds to follow, as in docs/platforms.md. The chart grants list and watch on each.
  # Add `plural` where that is not the kind with an s.
  resources: []
  #  - {group: helm.toolkit.fluxcd.io, kind: HelmRelease}
  # Allow rollback and the other actions. Who may ask from Slack is up to config.access.
  actions: false
  # Allow showing a pod's log on request.
  logs: false
  # With actions, also allow plans to remove workloads, and to patch Services and ConfigMaps.
  plans: false

# rollcall's configuration, as in config.example.yaml. The chart sets data_dir, agent, http and
# nats.listen, and puts this cluster ahead of any in `clusters`.
config: {}
#  slack:
#    channel: "#deploys"
#  access:
#    - {users: [U0123456789], allow: [rollback]}

# A Secret whose keys become environment variables: SLACK_BOT_TOKEN, SLACK_APP_TOKEN,
# SLACK_SIGNING_SECRET, NATS_PASSWORD, NOMAD_TOKEN, or a webhook's secret_env.
existingSecret: ""
# Or those keys and their values, from which the chart makes the Secret.
secrets: {}

# The embedded NATS server, which runs unless config.nats.url is set.
nats:
  # Open port 4222 to other pods, as these users: subscriber, reader or operator.
  # Their passwords are the Secret's NATS_SUBSCRIBER_PASSWORD, NATS_READER_PASSWORD and so on.
  exposeTo: []

# The embedded server's volume. It outlives `helm uninstall`.
persistence:
  # Without it, each new pod forgets the history, the threads, the freezes and the audit record.
  enabled: true
  # At the default retention the streams take up to 1.5 GiB.
  size: 4Gi
  storageClass: ""
  existingClaim: ""

image:
  repository: ghcr.io/rollcall/rollcall
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# For up to about 5,000 workloads. The limit leaves room for a storm, and for the CLI under `kubectl exec`.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 256Mi}

rbac:
  create: true
  # Include Argo Rollouts and OpenEBS upgrades. Turn this off if whoever installs may not grant that.
  customKinds: true

serviceAccount:
  create: true
  # The default is the name of the Deployment.
  name: ""
  annotations: {}

# For Slack's signed requests. It routes nothing else, and Socket Mode does not need it.
ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# Refuses every connection to rollcall but those from the listed NetworkPolicy peers.
networkPolicy:
  enabled: false
  # Prometheus, and the ingress controller.
  httpFrom: []
  # The clients of nats.exposeTo.
  natsFrom: []
  # If there are any rules, they must allow DNS, the API server, Slack, NATS, the webhooks and the gates of plans.
  egress: []

podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

# For a proxy's variables, and for the files that config names, such as certificates.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
