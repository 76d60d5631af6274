package soak

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/rollcall/rollcall/test/natstest"
)

func TestAgentsAndHubsOnANATSCluster(t *testing.T) {
	deployments, jobs := 6, 2
	if *long {
		deployments, jobs = 60, 4
	}
	w := newWorld(t, deployments, jobs)
	f := startFleet(w)
	lanes := []lane{f.crashesOfAgents(), f.crashesOfHubs(), f.partitions(), w.slackFaults(), f.platformFaults()}
	if !*long {
		w.endure(stage{lanes: lanes, perSecond: 1})
	} else {
		f.timeFailovers()
		w.endure(stage{lanes: slices.Concat(lanes, []lane{w.apiServerCrash()}), rollouts: 500, faults: 60, perSecond: 3})
		// A restart would hide a leak, so growth is measured while nothing is killed.
		checkGrowth := w.watchGrowth()
		w.endure(stage{lanes: lanes[2:], rollouts: 500, faults: 40, perSecond: 3})
		checkGrowth()
	}
	w.verify(f.nats.URL(), f.credential(natstest.Subscriber)...)
}

func TestAllInOneProcess(t *testing.T) {
	w := newWorld(t, 4, 1)
	all := w.newRole("all-in-one", 1, "rollcall_hub_leading")
	r := all.replicas[0]
	r.Env = append(r.Env, w.slack.SocketEnv()...)
	r.start("clusters:", w.prod(kube.Kubeconfig), w.edge(nomad.Address), w.slack.Section())
	w.awaitReady()
	w.follow(r.NATS)

	s := stage{perSecond: 0.5, lanes: []lane{w.slackFaults(), {
		{"kill -9", func(d dice) { r.kill(d.seconds(0, 2)); w.awaitReady() }},
		{"kill -9 at an event", func(d dice) { w.stream.awaitNext(w.ctx, ""); r.kill(d.seconds(0, 2)); w.awaitReady() }},
		{"kill -9 at a post", func(d dice) { w.duringPost(func() { r.kill(d.seconds(0, 2)) }); w.awaitReady() }},
	}}}
	if *long {
		s.rollouts, s.faults = 100, 60
	}
	w.endure(s)
	w.verify(r.NATS)
}

// fleet is two hubs, and two agents for each cluster, that meet on three NATS servers.
type fleet struct {
	*world
	nats             *natstest.Cluster
	hubs, prod, edge *role
	// toNATS is each process's way to every server; the agents share the other two.
	toNATS               map[*replica]network
	toAPIServer, toNomad network
}

func startFleet(w *world) *fleet {
	f := &fleet{
		world:  w,
		nats:   natstest.Start(w.t, natstest.Options{Nodes: 3, TLS: true, Accounts: true, Agents: []string{"prod", "edge"}}),
		toNATS: map[*replica]network{},
	}
	f.toAPIServer, f.toNomad = w.newNetwork(kube.Address), w.newNetwork(strings.TrimPrefix(nomad.Address, "http://"))
	kubeconfig, err := kube.KubeconfigVia(f.toAPIServer.addresses(""))
	w.ok(err)

	f.hubs = w.newRole("hub", 2, "rollcall_hub_leading")
	f.prod, f.edge = w.newRole("prod", 2, "rollcall_watcher_up"), w.newRole("edge", 2, "rollcall_watcher_up")
	f.start(f.hubs, natstest.Hub, w.slack.SocketEnv(), w.slack.Section(), "watch: {report_lost_after: 8s}")
	f.start(f.prod, natstest.Agent("prod"), nil, "agent: true", "clusters:", w.prod(kubeconfig))
	f.start(f.edge, natstest.Agent("edge"), nil, "agent: true", "clusters:", w.edge(f.toNomad.addresses("http://")))
	w.awaitReady()
	w.follow(f.nats.URL(), f.credential(natstest.Hub)...)
	w.background(w.stream.forgetIDs)
	return f
}

func (f *fleet) start(role *role, user string, env []string, sections ...string) {
	for _, r := range role.replicas {
		f.toNATS[r] = f.newNetwork(f.nats.Addr(0), f.nats.Addr(1), f.nats.Addr(2))
		r.Env = slices.Concat(r.Env, env, []string{"NATS_PASSWORD=" + natstest.Password})
		r.start(append(sections, fmt.Sprintf("nats: {url: %q, user: %s, tls: {ca_file: %q}}", f.toNATS[r].addresses("tls://"), user, f.nats.Config(user).TLS.CAFile))...)
	}
}

func (f *fleet) credential(user string) []nats.Option {
	return []nats.Option{nats.UserInfo(user, natstest.Password), nats.RootCAs(f.nats.Config(user).TLS.CAFile)}
}
