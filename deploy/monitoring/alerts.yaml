# Prometheus rules. They expect the job "rollcall", which the chart's ServiceMonitor sets.
groups:
  - name: rollcall
    rules:
      - alert: RollcallDown
        expr: absent(up{job="rollcall"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No rollcall process is answering.
          description: Rollouts are not being reported. Its log names the cause.

      - alert: RollcallCannotSeeCluster
        expr: max by (cluster) (rollcall_watcher_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: rollcall cannot see cluster {{ $labels.cluster }}.
          description: Its rollouts are reported once it is back in view. /readyz and the log name the cause.

      - alert: RollcallWatcherErrors
        expr: sum by (cluster) (rate(rollcall_watcher_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: rollcall keeps failing to read workloads in cluster {{ $labels.cluster }}.
          description: What it shows of them may be stale. The log names them.

      - alert: RollcallSlackFailing
        expr: sum by (outcome) (rate(rollcall_slack_calls_total{outcome=~"unavailable|bad_token|bad_channel"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Calls to Slack keep failing as {{ $labels.outcome }}.
          description: What waits is delivered once the fault is fixed. The log gives the fix.

      - alert: RollcallSlackSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(rollcall_slack_delivery_lag_seconds_bucket[10m]))) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One post in twenty reaches Slack over a minute late.
          description: Slack's rate limits are holding posts back. Route busy workloads to channels of their own, or mute them.

      - alert: RollcallWebhookDropped
        # A counter first appears at 1, which increase does not count.
        expr: |
          increase(rollcall_webhook_deliveries_total{outcome="dropped"}[15m]) > 0
          or (rollcall_webhook_deliveries_total{outcome="dropped"} unless rollcall_webhook_deliveries_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: Webhook {{ $labels.webhook }} has missed events.
          description: It refused them, or was away for a day. They are still on the stream ROLLOUTS.

      - alert: RolloutFailing
        # Each hub counts every workload, so their figures are not added up.
        expr: max by (cluster) (rollcall_rollouts{state="failing"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Rollouts have been failing in cluster {{ $labels.cluster }} for half an hour.
          description: "`/rollout list` shows which, and why."
