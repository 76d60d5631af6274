package soak

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/test/tools"
)

// network is proxies that fail together.
type network struct {
	world   *world
	proxies []*toxiproxy.Proxy
}

// The directions of a connection, by toxiproxy's names.
const (
	requests = "upstream"
	replies  = "downstream"
)

func (w *world) newNetwork(servers ...string) network {
	ports, err := tools.FreePorts(len(servers))
	w.ok(err)
	n, owner := network{world: w}, toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	for i, server := range servers {
		proxy := toxiproxy.NewProxy(owner, server, tools.Loopback(ports[i]), server)
		w.ok(proxy.Start())
		w.t.Cleanup(proxy.Stop)
		n.proxies = append(n.proxies, proxy)
	}
	return n
}

func (n network) addresses(scheme string) string {
	var all []string
	for _, proxy := range n.proxies {
		all = append(all, scheme+proxy.Listen)
	}
	return strings.Join(all, ",")
}

// cut closes every connection, and refuses new ones for a time.
func (n network) cut(d time.Duration) {
	for _, proxy := range n.proxies {
		proxy.Stop()
	}
	time.Sleep(d)
	for _, proxy := range n.proxies {
		assert.NoError(n.world.t, proxy.Start())
	}
}

// silence keeps connections open for a time, and drops all that is sent in the given directions.
func (n network) silence(d time.Duration, directions ...string) {
	for _, direction := range directions {
		defer n.poison("timeout", direction, `{"timeout": 0}`)()
	}
	time.Sleep(d)
}

// delay holds back all that is sent in one direction, until mend is called.
func (n network) delay(direction string, by time.Duration) (mend func()) {
	return n.poison("latency", direction, fmt.Sprintf(`{"latency": %d}`, by.Milliseconds()))
}

func (n network) poison(kind, direction, attributes string) (mend func()) {
	name := fmt.Sprint(kind, direction, attributes)
	for _, proxy := range n.proxies {
		_, err := proxy.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"name": %q, "type": %q, "stream": %q, "attributes": %s}`, name, kind, direction, attributes)))
		assert.NoError(n.world.t, err)
	}
	return func() {
		for _, proxy := range n.proxies {
			assert.NoError(n.world.t, proxy.Toxics.RemoveToxic(context.Background(), name))
		}
	}
}
