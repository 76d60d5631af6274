package kubernetes

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/watchers"
)

func TestSettings(t *testing.T) {
	dir := t.TempDir()
	good, broken, missing := filepath.Join(dir, "good"), filepath.Join(dir, "broken"), filepath.Join(dir, "missing")
	const arn = "arn:aws:eks:eu-west-1:1:cluster/prod"
	require.NoError(t, os.WriteFile(broken, []byte("clusters: ["), 0o600))
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: arn, Contexts: map[string]*clientcmdapi.Context{arn: {Cluster: "prod"}},
		Clusters: map[string]*clientcmdapi.Cluster{"prod": {Server: "https://127.0.0.1"}},
	}, good))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBECONFIG", missing)
	for want, s := range map[string]Settings{
		"does not exist: correct the path":                   {Kubeconfig: missing},
		"cannot read the kubeconfig":                         {Kubeconfig: broken},
		`no context "stage": set context to one that it has`: {Kubeconfig: good, Context: "stage"},
		"is not the name of a namespace":                     {Kubeconfig: good, Namespaces: []string{"shop-*"}},
		"found no kubeconfig":                                {},
	} {
		_, err := s.Open(options(&lockedBuffer{}))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "\n")
	}
	_, found := Driver().Discover()
	assert.Nil(t, found)

	t.Setenv("KUBECONFIG", good)
	name, found := Driver().Discover()
	assert.Equal(t, "prod", name)
	_, err := found.Open(options(&lockedBuffer{}))
	assert.NoError(t, err)
	assert.Equal(t, []string{"deployment", "statefulset", "daemonset"}, []string{Driver().Kinds["deploy"], Driver().Kinds["statefulsets.apps"], Driver().Kinds["ds"]})
}

// reopen opens the platform, for all namespaces, on an edited copy of a kubeconfig.
func (r *rig) reopen(kubeconfig string, edit func(*clientcmdapi.Context, *clientcmdapi.AuthInfo)) {
	config, err := clientcmd.LoadFromFile(kubeconfig)
	r.ok(err)
	context := config.Contexts[kubetest.Context]
	edit(context, config.AuthInfos[context.AuthInfo])
	path := filepath.Join(r.TempDir(), "config")
	r.ok(clientcmd.WriteToFile(*config, path))
	r.open(Settings{Kubeconfig: path})
}

func TestRefusedToken(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.reopen(r.cluster.Kubeconfig, func(_ *clientcmdapi.Context, user *clientcmdapi.AuthInfo) { user.Token = marker })
	r.start()
	r.awaitSight("refused the credentials: log in again")
}

func TestNothingCanBeFollowed(t *testing.T) {
	t.Parallel()
	r := newRig(t, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}})
	r.start()
	r.awaitSight("may not list and watch deployments in namespace " + r.namespace + ": grant that in a Role")
	_, err := r.Observe(t.Context(), rollout.Workload{Kind: "deployment", Namespace: r.namespace, Name: "web"}, watchers.Known{})
	assert.Error(t, err, "what was never listed is not gone")
}

func TestFallsBackToTheContextsNamespace(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	kubeconfig, err := r.cluster.KubeconfigFor(t.Context(), documented(t, "rollcall-watch"), r.namespace)
	r.ok(err)
	r.reopen(kubeconfig, func(context *clientcmdapi.Context, _ *clientcmdapi.AuthInfo) { context.Namespace = r.namespace })
	r.watch().deployed(deployment)
	assert.Contains(t, r.logged.String(), "only in namespace "+r.namespace)
	identity, err := r.Identity(t.Context())
	r.ok(err)
	assert.Empty(t, identity)

	kubeconfig, err = r.cluster.KubeconfigFor(t.Context(), documented(t, "rollcall-watch"))
	r.ok(err)
	r.stop()
	r.open(Settings{Kubeconfig: kubeconfig})
	identity, err = r.Identity(t.Context())
	r.ok(err)
	assert.NotEmpty(t, identity)
}

// relay forwards to the API server, and drops every byte while silent.
func relay(r *rig, silent *atomic.Bool) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.ok(err)
	r.Cleanup(func() { listener.Close() })
	pipe := func(to, from net.Conn) {
		defer to.Close()
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			if !silent.Load() {
				_, _ = to.Write(buffer[:n])
			}
		}
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", r.cluster.Address); err == nil {
				go pipe(server, client)
				go pipe(client, server)
			}
		}
	}()
	kubeconfig, err := r.cluster.KubeconfigVia(listener.Addr().String())
	r.ok(err)
	r.open(Settings{Kubeconfig: kubeconfig, Namespaces: []string{r.namespace}})
	return listener
}

func TestSilentConnection(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var silent atomic.Bool
	relay(r, &silent)
	s := r.watch().deployed(deployment)
	silent.Store(true)
	r.release(s, "web:v2-crash")
	r.awaitSight("cannot reach the API server")
	silent.Store(false)
	r.awaitSight("")
	r.await("2", rollout.Failing)
}

func TestUnreachableServer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.ok(relay(r, new(atomic.Bool)).Close())
	r.start()
	r.awaitSight("connection refused): check the network")
}

// meter counts requests by resource.
type meter struct {
	http.RoundTripper
	mu     sync.Mutex
	counts map[string]int
}

func (m *meter) RoundTrip(request *http.Request) (*http.Response, error) {
	m.mu.Lock()
	m.counts[request.URL.Path[strings.LastIndex(request.URL.Path, "/")+1:]]++
	m.mu.Unlock()
	return m.RoundTripper.RoundTrip(request)
}

func (m *meter) take() map[string]int {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := m.counts
	m.counts = map[string]int{}
	return counts
}

func TestRequestsGrowOnlyWithRollouts(t *testing.T) {
	t.Parallel()
	const n = 4
	r := newRig(t)
	var all []*kubetest.Workload
	for i := range n {
		name := fmt.Sprint("web-", i)
		for _, object := range []kubetest.Object{kubetest.Deployment(name, 1, "web:v1"), kubetest.StatefulSet(name+"-db", 1, "web:v1")} {
			w, err := r.cluster.Create(t.Context(), r.namespace, object)
			r.ok(err)
			r.ok(w.WaitRolledOut(t.Context()))
			all = append(all, w)
		}
	}
	client := r.api.clients[""].Client
	m := &meter{RoundTripper: client.Transport, counts: map[string]int{}}
	client.Transport = m
	allAt := func(revision string, state rollout.State) {
		r.until("all at "+revision, func() bool {
			at := 0
			for _, known := range r.known {
				if known.Revision == revision && known.State == state {
					at++
				}
			}
			return at == len(all)
		})
	}
	r.watch()
	allAt("1", rollout.Succeeded)
	assert.Equal(t, map[string]int{"deployments": 2, "statefulsets": 2, "daemonsets": 2, "controllerrevisions": 1}, m.take())

	for _, w := range all {
		r.ok(w.SetImage(t.Context(), "web:v2-crash"))
	}
	allAt("2", rollout.Failing)
	counts := m.take()
	for _, shared := range []string{"pods", "events"} {
		assert.LessOrEqual(t, counts[shared], 2, "one list and one watch of %s", shared)
		delete(counts, shared)
	}
	assert.Equal(t, map[string]int{"replicasets": n, "controllerrevisions": n}, counts)
}
