namespace "*" {
  capabilities = [
    "list-jobs",
    "read-job",
    "read-logs",          # logs
    "register-job",       # rollback, restart, plans
    "promote-deployment", # promote
    "pause-deployment",   # pause, resume
    "fail-deployment",    # abort
  ]
}
