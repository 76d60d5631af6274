package nomadtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/test/tools"
)

const configFile = "agent.hcl"

// allocDir is short, since the path of a task's API socket may have only 108 bytes.
const allocDir = "a"

// The denied fingerprints would dial cloud metadata addresses, Consul and Vault. The node claims
// plenty of room and the heartbeat has plenty of grace, so that load never moves or loses a task.
const baseConfig = `
name                 = "agent"
region               = %q
bind_addr            = "127.0.0.1"
disable_update_check = true
log_level            = "INFO"

ports {
  http = %d
  rpc  = %d
  serf = %d
}

limits {
  http_max_conns_per_client = 0
  rpc_max_conns_per_client  = 0
}

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}

vault {
  enabled = false
}

client {
  alloc_dir                = %q
  network_interface        = %q
  cpu_total_compute        = 100000
  memory_total_mb          = 65536
  gc_max_allocs            = 10000
  gc_disk_usage_threshold  = 100
  gc_inode_usage_threshold = 100

  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"     = "raw_exec"
  }
}

server {
  heartbeat_grace = "5m"
%s}

acl {
  enabled           = %t
  replication_token = %q
}
`

const joinConfig = `
  server_join {
    retry_join     = [%q]
    retry_interval = "1s"
  }
`

const tlsConfig = `
tls {
  http                   = true
  rpc                    = true
  verify_https_client    = true
  verify_server_hostname = true
  ca_file                = %q
  cert_file              = %q
  key_file               = %q
}
`

// configure picks the agent's addresses and writes its configuration.
func (a *Agent) configure(ctx context.Context, opts Options) error {
	ports, err := tools.FreePorts(3)
	if err != nil {
		return err
	}
	a.Address, a.serfAddress = "http://"+tools.Loopback(ports[0]), tools.Loopback(ports[2])

	var federation string
	if opts.Join != nil {
		federation = fmt.Sprintf(joinConfig, opts.Join.serfAddress)
		if opts.ACL {
			federation += fmt.Sprintf("  authoritative_region = %q\n", opts.Join.Region)
		}
	}
	config := fmt.Sprintf(baseConfig, a.Region, ports[0], ports[1], ports[2], a.path(allocDir), loopbackInterface(), federation, opts.ACL, a.Token)
	if opts.TLS {
		if err := a.createCertificates(ctx, opts.Join); err != nil {
			return err
		}
		a.Address = "https://" + tools.Loopback(ports[0])
		server := a.path(a.Region + "-server-nomad")
		config += fmt.Sprintf(tlsConfig, a.TLS.CACert, server+".pem", server+"-key.pem")
	}
	return os.WriteFile(a.path(configFile), []byte(config), 0o600)
}

// createCertificates uses peer's certificate authority, or a new one if peer is nil.
func (a *Agent) createCertificates(ctx context.Context, peer *Agent) error {
	var commands [][]string
	ca := a.path("nomad-agent-ca.pem")
	if peer == nil {
		commands = append(commands, []string{"tls", "ca", "create"})
	} else {
		ca = peer.TLS.CACert
	}
	caKey := strings.TrimSuffix(ca, ".pem") + "-key.pem"
	for _, role := range []string{"-server", "-cli"} {
		commands = append(commands, []string{"tls", "cert", "create", role, "-region=" + a.Region, "-ca=" + ca, "-key=" + caKey})
	}
	for _, args := range commands {
		cmd := exec.CommandContext(ctx, a.binary, args...)
		cmd.Dir, cmd.Env = a.dir, a.cleanEnv()
		if _, err := tools.Output(cmd); err != nil {
			return err
		}
	}
	client := a.path(a.Region + "-cli-nomad")
	a.TLS = &api.TLSConfig{CACert: ca, ClientCert: client + ".pem", ClientKey: client + "-key.pem"}
	return nil
}

func loopbackInterface() string {
	if runtime.GOOS == "linux" {
		return "lo"
	}
	return "lo0"
}
