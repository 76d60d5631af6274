namespace "*" {
  capabilities = ["list-jobs", "read-job"]
}
