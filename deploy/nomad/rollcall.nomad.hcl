# Runs rollcall in the region that it watches. See docs/install.md.
#
# It reads the Nomad variable nomad/jobs/rollcall, if there is one. The item "config" is added to
# the configuration below, and every other item, such as SLACK_BOT_TOKEN, is an environment variable.

variable "cluster" {
  description = "The region's name in Slack and in subjects."
  default     = "nomad"
}

variable "actions" {
  description = "Allow rollbacks and the other actions. They need act.policy.hcl."
  type        = bool
  default     = false
}

variable "release" {
  description = "The URL under which a release's archives are."
  default     = "https://github.com/rollcall/rollcall/releases/download/v0.1.0"
}

variable "sha256" {
  description = "The archive's sum, from the release's checksums.txt. If given, no other archive is run."
  default     = ""
}

variable "driver" {
  description = "exec, or raw_exec."
  default     = "exec"
}

variable "memory" {
  description = "In MiB."
  type        = number
  default     = 256
}

job "rollcall" {
  # No canary: one process at a time owns the data.
  update {
    min_healthy_time = "5s"
    healthy_deadline = "6m"
    auto_revert      = true
  }

  group "rollcall" {
    # The embedded NATS server's data follows the job through updates and drains.
    ephemeral_disk {
      sticky  = true
      migrate = true
      size    = 4096
    }

    network {
      port "http" {}
    }

    service {
      name     = "rollcall"
      provider = "nomad"
      port     = "http"

      # Not /readyz, which fails while any one cluster is out of view.
      check {
        type     = "http"
        path     = "/healthz"
        interval = "5s"
        timeout  = "3s"
      }
    }

    task "serve" {
      driver       = var.driver
      kill_timeout = "30s"

      artifact {
        source = "${var.release}/rollcall_${attr.kernel.name}_${attr.cpu.arch}.tar.gz"

        dynamic "options" {
          for_each = compact([var.sha256])
          content {
            checksum = "sha256:${options.value}"
          }
        }
      }

      config {
        command = "local/rollcall"
        args    = ["serve"]
      }

      # The task's own identity is its NOMAD_TOKEN, with the rights of the policy that names this job.
      identity {
        env = true
      }

      env {
        ROLLCALL_CONFIG = "${NOMAD_TASK_DIR}/rollcall.yaml"
      }

      template {
        destination = "local/rollcall.yaml"
        data        = <<-EOT
          data_dir: {{ env "NOMAD_ALLOC_DIR" }}/data/rollcall
          http:
            listen: "{{ env "NOMAD_ADDR_http" }}"
          clusters:
            - name: ${jsonencode(var.cluster)}
              read_only: ${!var.actions}
              nomad:
                address: unix://{{ env "NOMAD_SECRETS_DIR" }}/api.sock
          {{ if nomadVarExists "nomad/jobs/rollcall" }}{{ with nomadVar "nomad/jobs/rollcall" }}{{ range .Tuples }}
          {{- if eq .K "config" }}{{ .V }}{{ end }}
          {{- end }}{{ end }}{{ end }}
        EOT
      }

      template {
        destination = "secrets/rollcall.env"
        env         = true
        data        = <<-EOT
          {{ if nomadVarExists "nomad/jobs/rollcall" }}{{ with nomadVar "nomad/jobs/rollcall" }}{{ range .Tuples }}
          {{ if ne .K "config" }}{{ .K }}={{ .V | toJSON }}{{ end }}
          {{ end }}{{ end }}{{ end }}
        EOT
      }

      resources {
        cpu    = 100
        memory = var.memory
      }
    }
  }
}
