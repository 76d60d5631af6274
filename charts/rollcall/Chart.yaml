apiVersion: v2
name: rollcall
description: One Slack thread for each Kubernetes or Nomad rollout, with a rollback that is safe to press
type: application
# A release replaces both with its tag.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
home: https://github.com/rollcall/rollcall
