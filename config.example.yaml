# Every key of rollcall's configuration. All are optional, and docs/configuration.md
# has the defaults. Paths may begin with ~, or be relative to this file.
# Secrets never go in here: they come from the environment or from files.

# The embedded NATS server's data, and the CLI's credentials.
data_dir: ~/.local/state/rollcall

# An agent only watches its clusters, and leaves Slack to a hub. It needs nats.url.
agent: false

http:
  listen: 127.0.0.1:8080 # /healthz /readyz /metrics /slack/commands /slack/interactions

nats:
  # The embedded server. Beyond loopback, every client needs a password.
  listen: 127.0.0.1:4222
  # Or, in place of listen, an external server or cluster:
  # url: tls://nats-1.example.com:4222,tls://nats-2.example.com:4222
  # replicas: 3
  # credentials_file: rollcall.creds
  # user: rollcall                 # in place of credentials_file
  # password_file: nats.password   # or NATS_PASSWORD
  # tls:
  #   ca_file: ca.pem              # who signed the external server's certificate
  #   cert_file: cert.pem          # this client's certificate, or the embedded server's
  #   key_file: key.pem
  retention: # of the events on ROLLOUTS; the oldest go first
    max_age: 90d
    max_bytes: 1GiB

log:
  level: info # debug, info, warn or error
  format: text # or json

# Each cluster has a name, and one key that names its platform.
clusters:
  - name: prod
    kubernetes:
      kubeconfig: ~/.kube/config
      context: prod
      namespaces: [shop, payments] # leave out for all
      resources: # kinds to follow besides the built-in ones; see docs/platforms.md
        - group: helm.toolkit.fluxcd.io
          kind: HelmRelease
          # name: helmrelease      # what rollcall calls the kind
          # revision: self.metadata.generation
          # done: self.status.phase == "Ready"
          # failed: self.status.phase == "Failed"
          # message: self.status.message
  - name: edge
    read_only: true # watch it, and refuse every action
    nomad:
      address: https://nomad.example.com:4646
      region: eu
      namespaces: [default] # leave out for all
      # token_file: nomad.token    # or NOMAD_TOKEN
      # ca_file: nomad-ca.pem
      # cert_file: nomad-client.pem
      # key_file: nomad-client-key.pem
      # tls_server_name: server.eu.nomad
      labels: [team] # the keys of a job's meta that count as its labels
  # - name: infra
  #   inframanager:                  # Google Infrastructure Manager
  #     project: acme-prod
  #     locations: [us-central1]
  #     credentials_file: google.json
  #     default_credentials: false   # true, in place of credentials_file, for application default credentials
  #     endpoint: config.googleapis.com:443
  #     poll: "@every 30s"           # or five cron fields
  #     poll_in_flight: 5s           # while something is being applied

watch:
  relist: "@every 5m" # read everything again, as a safety net; or five cron fields
  stall_after: 10m # for a rollout with no deadline of its own
  remind_after: 30m # for one that waits for a decision
  report_lost_after: 15s # for a cluster that is out of view

# Slack is on once there is a bot token. Commands also need an app-level token
# (Socket Mode) or a signing secret (HTTP).
slack:
  channel: C0123456789 # takes what no route matches; quote a name: "#deploys"
  api_url: https://slack.com/api/
  team_channels: ["#team-*"] # those that a workload may choose for itself
  # bot_token_file: slack-bot.token             # or SLACK_BOT_TOKEN
  # app_token_file: slack-app.token             # or SLACK_APP_TOKEN
  # signing_secret_file: slack-signing.secret   # or SLACK_SIGNING_SECRET

# Endpoints for routes. Each gets CloudEvents, signed as Standard Webhooks.
webhooks:
  - name: changelog
    url: https://changelog.example.com/rollouts
    secret_env: CHANGELOG_WEBHOOK_SECRET
    # secret_file: changelog.secret   # in place of secret_env

# The sections from here on are reloaded without a restart.

# A match selects workloads. Each field is a pattern or a list of them, and all
# the fields must fit. With no match, everything is selected.
routes:
  - match:
      cluster: prod
      namespace: [shop, "shop-*"]
      kind: deployment
      name: "*"
      labels: {team: checkout}
    channels: ["#team-checkout"]
  - match: {cluster: prod}
    failures_only: true
    channels: ["#incidents"]
    mention: [S0123456789] # users or user groups to call on a failure
  - states: [succeeded, failed]
    webhooks: [changelog]

# Who may act from Slack, by id. With no rule, nobody.
# Rights: rollback, promote, pause, resume, restart, abort, freeze, plan, logs, audit,
# and read, which everyone has until some rule names it.
access:
  - users: [U0123456789]
    allow: [rollback, promote, pause, resume, logs]
    match: {cluster: prod, namespace: "shop*"}
  - groups: [S0123456789]
    channels: [C0123456789] # only when asked in one of these
    allow: [rollback, restart, abort, freeze, audit]
    approval: true # a second person, who has the same right, must agree

# Recurring change freezes.
freezes:
  - start: "0 16 * * FRI" # five cron fields
    for: 2d16h
    time_zone: Europe/Berlin
    reason: No deploys over the weekend
    match: {cluster: prod}

# Delivery statistics, posted on a schedule.
digests:
  - schedule: "0 9 * * MON" # five cron fields
    time_zone: Europe/Berlin
    channel: "#deploys"
    since: 7d
    match: {cluster: prod}

# Roll back without being asked, once a rollout has been failing for this long.
auto_rollback:
  - match: {cluster: prod, labels: {auto-rollback: "true"}}
    after: 2m

# Staged upgrades, started with /rollout plan run; see docs/plans.md and examples/plans.
plans:
  - name: search
    description: Upgrade the search cluster one node at a time
    params:
      version: {pattern: '\d+\.\d+\.\d+', default: 2.19.1}
    steps:
      - targets: [data-0, data-1]
        check: {from: 2.18.0, to: "${version}", label: app.kubernetes.io/version}
      - name: data nodes
        targets: [data-0, data-1]
        part: search # the container or task
        image: registry.example/search:${version}
        gate:
          url: http://search:9200/_cluster/health
          expect: body.status == "green"
          every: 5s
          cluster: prod # whose agent asks
        bypass_if_down: true # a target with nothing ready passes a closed gate
        at_once_if_down: true # if all are down, change them together
        timeout: 30m
      - targets: [data-0]
        object: service/search
        patch: {metadata: {labels: {version: "${version}"}}}
      - go_ahead: The surplus nodes may go
      - targets: [dashboards]
        scale: 3 # or 0, or restore
      - match: {cluster: prod, labels: {surplus: "true"}}
        remove: true
      # - targets: [infra/us-central1/deployment/network]
      #   apply: {terraformBlueprint: {gcsSource: "gs://blueprints/network.zip#17"}}
