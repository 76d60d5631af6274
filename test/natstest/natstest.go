// Package natstest runs real NATS servers with JetStream, on loopback and in the
// test's own process, and checks events against their published schema.
package natstest

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/test/tools"
)

const (
	host     = "127.0.0.1"
	patience = 2 * time.Minute
)

// Options says what to start. The zero value is one server, open to anyone.
type Options struct {
	// Nodes is the number of servers. More than one form a cluster.
	Nodes int
	// TLS makes clients use TLS, with a certificate made for the test.
	TLS bool
	// Accounts sets up the accounts and permissions of docs/events.md, with the
	// users Hub, Reader and Subscriber, and Agent(cluster) for each of Agents.
	Accounts bool
	Agents   []string
}

// Cluster is one or more running servers. They stop when the test ends.
type Cluster struct {
	t       testing.TB
	options Options
	tls     config.TLS

	mu    sync.Mutex
	nodes []*node
}

// node keeps its ports and its store through a restart.
type node struct {
	port, routePort int
	dir             string
	server          *server.Server
}

// Start returns once JetStream is ready.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := &Cluster{t: t, options: options}
	if options.TLS {
		c.tls = Certificate(t)
	}
	for range max(options.Nodes, 1) {
		ports, err := tools.FreePorts(2)
		require.NoError(t, err)
		c.nodes = append(c.nodes, &node{port: ports[0], routePort: ports[1], dir: t.TempDir()})
	}
	t.Cleanup(func() {
		for i := range c.nodes {
			c.Stop(i)
		}
	})
	for i := range c.nodes {
		c.Restart(i)
	}
	if len(c.nodes) > 1 {
		require.Eventually(t, func() bool {
			return slices.ContainsFunc(c.nodes, func(n *node) bool { return len(n.server.JetStreamClusterPeers()) == len(c.nodes) })
		}, patience, 20*time.Millisecond, "the cluster elected no leader")
	}
	return c
}

func address(port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// Addr returns the host and port at which a node takes clients.
func (c *Cluster) Addr(i int) string { return address(c.nodes[i].port) }

// URL lists every node, as nats.url takes them. The servers advertise no other
// address, so a client that is given a proxy's address stays behind the proxy.
func (c *Cluster) URL() string {
	urls := make([]string, len(c.nodes))
	for i := range urls {
		urls[i] = "nats://" + c.Addr(i)
	}
	return strings.Join(urls, ",")
}

// Config returns the settings by which rollcall connects as a user, or as nobody.
func (c *Cluster) Config(user string) config.NATS {
	cfg := config.NATS{URL: c.URL(), User: user, TLS: config.TLS{CAFile: c.tls.CAFile}}
	if user != "" {
		cfg.Password = Password
	}
	return cfg
}

// Server returns a node's server, or nil while it is stopped.
func (c *Cluster) Server(i int) *server.Server {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes[i].server
}

// Leader returns the node that leads a stream, or -1 while none does.
func (c *Cluster) Leader(stream string) int {
	account := server.DEFAULT_GLOBAL_ACCOUNT
	if c.options.Accounts {
		account = "ROLLCALL"
	}
	for i := range c.nodes {
		if s := c.Server(i); s != nil && s.JetStreamIsStreamLeader(account, stream) {
			return i
		}
	}
	return -1
}

// Stop shuts a node down, if it runs.
func (c *Cluster) Stop(i int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := c.nodes[i]; n.server != nil {
		n.server.Shutdown()
		n.server.WaitForShutdown()
		n.server = nil
	}
}

// Restart stops a node if it runs, and returns once it takes clients again.
func (c *Cluster) Restart(i int) {
	c.t.Helper()
	c.Stop(i)
	s, err := server.NewServer(c.serverOptions(i))
	require.NoError(c.t, err)
	c.mu.Lock()
	c.nodes[i].server = s
	c.mu.Unlock()
	s.Start()
	require.True(c.t, s.ReadyForConnections(patience), "node %d did not start on %s", i, c.Addr(i))
}

func (c *Cluster) serverOptions(i int) *server.Options {
	n := c.nodes[i]
	options := &server.Options{
		ServerName: fmt.Sprintf("node-%d", i), Host: host, Port: n.port, NoSigs: true, NoLog: true,
		JetStream: true, StoreDir: n.dir, JetStreamMaxStore: 8 << 30, JetStreamMaxMemory: 256 << 20,
		AuthTimeout: patience.Seconds(), TLSTimeout: patience.Seconds(),
	}
	if c.options.Accounts {
		documentedAccounts(c.t, options, c.options.Agents)
	}
	if c.options.TLS {
		var err error
		options.TLSConfig, err = server.GenTLSConfig(&server.TLSConfigOpts{CertFile: c.tls.CertFile, KeyFile: c.tls.KeyFile})
		require.NoError(c.t, err)
	}
	if len(c.nodes) > 1 {
		options.Cluster = server.ClusterOpts{Name: "test", Host: host, Port: n.routePort, NoAdvertise: true}
		for _, peer := range c.nodes {
			options.Routes = append(options.Routes, server.RoutesFromStr("nats://"+address(peer.routePort))...)
		}
	}
	return options
}
