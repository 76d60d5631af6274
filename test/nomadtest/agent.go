// Package nomadtest runs a real Nomad dev agent on loopback, with real raw_exec tasks.
package nomadtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/prometheus/procfs"

	"github.com/rollcall/rollcall/test/tools"
)

// stopGrace is how long the agent gets to stop its tasks and unmount their folders.
const stopGrace = 2 * time.Minute

// Options adjusts an agent. The zero value suits most tests.
type Options struct {
	// Region defaults to "global".
	Region string
	// ACL turns access control on.
	ACL bool
	// TLS makes the agent demand a client certificate.
	TLS bool
	// Join federates the agent with another, which must be in a different Region.
	// The two then share that agent's ACL and TLS settings, tokens and certificate authority.
	Join *Agent
}

// Agent is a running server and client in one process. It is safe for concurrent use.
type Agent struct {
	// Address is the URL of the HTTP API.
	Address string
	Region  string
	// Token is the management token, or empty without ACLs.
	Token string
	// TLS holds the paths of the CA certificate and of a client's certificate and key, or is nil without TLS.
	TLS *api.TLSConfig
	// Client may do everything.
	Client *api.Client

	dir         string
	binary      string
	serfAddress string
	process     *tools.Process
}

// Start returns once the agent can run jobs. ctx bounds only the start: the agent runs until Stop.
func Start(ctx context.Context, opts Options) (*Agent, error) {
	binary, err := tools.Binary(ctx, "nomad")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "rollcall-nomad-")
	if err != nil {
		return nil, err
	}
	a := &Agent{Region: cmp.Or(opts.Region, "global"), dir: dir, binary: binary}
	if err := a.start(ctx, opts); err != nil {
		return nil, errors.Join(fmt.Errorf("start Nomad: %w", err), a.Stop())
	}
	return a, nil
}

func (a *Agent) start(ctx context.Context, opts Options) error {
	if opts.Join != nil {
		opts.ACL, opts.TLS, a.Token = opts.Join.Token != "", opts.Join.TLS != nil, opts.Join.Token
	}
	if err := a.configure(ctx, opts); err != nil {
		return err
	}
	var err error
	if a.Client, err = api.NewClient(a.Config()); err != nil {
		return err
	}
	// A dev agent stops its tasks when it is told to stop. Killed outright, it would orphan them.
	cmd := exec.Command(a.binary, "agent", "-dev", "-config="+a.path(configFile))
	cmd.Env = a.cleanEnv()
	if a.process, err = tools.StartSupervisor(cmd, a.path("nomad.log")); err != nil {
		return err
	}
	if opts.ACL && opts.Join == nil {
		if err := a.process.WaitReady(ctx, a.bootstrapACL); err != nil {
			return err
		}
	}
	if err := a.process.WaitReady(ctx, func(ctx context.Context) error { return a.nodeReady(ctx, a.Region) }); err != nil {
		return err
	}
	if opts.Join == nil {
		return nil
	}
	return a.process.WaitReady(ctx, func(ctx context.Context) error {
		return errors.Join(a.nodeReady(ctx, opts.Join.Region), opts.Join.nodeReady(ctx, a.Region))
	})
}

func (a *Agent) bootstrapACL(ctx context.Context) error {
	token, _, err := a.Client.ACLTokens().Bootstrap(write(ctx, ""))
	if err != nil {
		return err
	}
	a.Token = token.SecretID
	a.Client.SetSecretID(a.Token)
	return nil
}

func (a *Agent) nodeReady(ctx context.Context, region string) error {
	nodes, _, err := a.Client.Nodes().List((&api.QueryOptions{Region: region}).WithContext(ctx))
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(nodes, func(n *api.NodeListStub) bool {
		return n.Status == api.NodeStatusReady && n.Drivers[driver] != nil && n.Drivers[driver].Healthy
	}) {
		return fmt.Errorf("no node in region %s can run tasks yet", region)
	}
	return nil
}

// Stop ends the agent and its tasks, and removes its files. It is harmless to repeat.
func (a *Agent) Stop() error {
	if a.process != nil {
		a.Client.Close()
		a.process.Stop(stopGrace)
	}
	a.killOrphans()
	// Nomad leaves these mounted if it is stopped as a task starts, or while it answers a blocking query on the task's socket.
	for _, name := range []string{"secrets", "private"} {
		mounts, _ := filepath.Glob(a.path(allocDir + "/*/*/" + name))
		for _, mount := range mounts {
			_ = syscall.Unmount(mount, 0) // Only an agent that is root mounts anything.
		}
	}
	return os.RemoveAll(a.dir)
}

// killOrphans ends the helpers of a task that was starting as the agent stopped. They
// are known by the agent's folder in their environment, which only Linux shows.
func (a *Agent) killOrphans() {
	all, _ := procfs.AllProcs()
	for _, p := range all {
		if env, _ := p.Environ(); slices.Contains(env, "TMPDIR="+a.dir) {
			_ = syscall.Kill(p.PID, syscall.SIGKILL) // It fails only if that has ended.
		}
	}
}

// LogTail returns the last lines of the agent's log, which show why if it has died.
func (a *Agent) LogTail() string { return a.process.LogTail() }

// Config returns a new configuration for a client that may do everything. It owes nothing to the environment.
func (a *Agent) Config() *api.Config {
	return &api.Config{Address: a.Address, SecretID: a.Token, TLSConfig: a.TLS.Copy()}
}

// Env returns the NOMAD_* variables, as NAME=value, with which a program may do everything.
func (a *Agent) Env() []string {
	env := []string{"NOMAD_ADDR=" + a.Address}
	if a.Token != "" {
		env = append(env, "NOMAD_TOKEN="+a.Token)
	}
	if a.TLS != nil {
		env = append(env, "NOMAD_CACERT="+a.TLS.CACert, "NOMAD_CLIENT_CERT="+a.TLS.ClientCert, "NOMAD_CLIENT_KEY="+a.TLS.ClientKey)
	}
	return env
}

// CLI runs the nomad command against the agent and returns its standard output.
func (a *Agent) CLI(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, a.binary, args...)
	cmd.Env = append(a.cleanEnv(), a.Env()...)
	return tools.Output(cmd)
}

// cleanEnv keeps ambient Nomad, Consul, Vault and proxy settings out, and temporary files in.
func (a *Agent) cleanEnv() []string {
	return []string{"PATH=" + os.Getenv("PATH"), "HOME=" + a.dir, "TMPDIR=" + a.dir, "CHECKPOINT_DISABLE=1"}
}

// Namespace creates a namespace that nobody else uses and returns its name.
func (a *Agent) Namespace(ctx context.Context) (string, error) {
	name := uniqueName()
	return name, a.CreateNamespace(ctx, name)
}

// CreateNamespace creates a namespace with the given name.
func (a *Agent) CreateNamespace(ctx context.Context, name string) error {
	if _, err := a.Client.Namespaces().Register(&api.Namespace{Name: name}, write(ctx, "")); err != nil {
		return err
	}
	// With ACLs, a joined region gets its namespaces by replication.
	return tools.Poll(ctx, func(ctx context.Context) error {
		_, _, err := a.Client.Namespaces().Info(name, query(ctx, ""))
		return err
	})
}

// CreateToken returns a token, valid in all regions, that has only the given policy, written in HCL.
func (a *Agent) CreateToken(ctx context.Context, policy string) (*api.ACLToken, error) {
	name := uniqueName()
	if _, err := a.Client.ACLPolicies().Upsert(&api.ACLPolicy{Name: name, Rules: policy}, write(ctx, "")); err != nil {
		return nil, err
	}
	token, _, err := a.Client.ACLTokens().Create(
		&api.ACLToken{Name: name, Type: "client", Policies: []string{name}, Global: true}, write(ctx, ""))
	return token, err
}

func (a *Agent) path(name string) string { return filepath.Join(a.dir, name) }

func uniqueName() string { return "test-" + strings.ToLower(rand.Text()[:8]) }

func query(ctx context.Context, namespace string) *api.QueryOptions {
	return (&api.QueryOptions{Namespace: namespace}).WithContext(ctx)
}

func write(ctx context.Context, namespace string) *api.WriteOptions {
	return (&api.WriteOptions{Namespace: namespace}).WithContext(ctx)
}
