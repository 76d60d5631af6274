package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/rig"
)

const onCallMayPlan = "access:\n  - {users: [" + rig.OnCall + "], allow: [plan, freeze]}"

// planWorld is a world whose rollcall reaches its clusters, prod and staging, and
// its gate through servers of the test's, with the documented rights. They count writes, and choose when it dies.
type planWorld struct {
	*world
	sections []string
	gateURL  string

	mu sync.Mutex
	// health answers the gate.
	health func() string
	writes []string
	// With mortal set, rollcall is killed after each step, before each write is
	// passed on, and after it has landed but before rollcall has heard so.
	mortal        bool
	finished      int
	spared, dying bool
	// dead is closed when the process that is dying has been killed.
	dead chan struct{}
}

func newPlanWorld(t *testing.T) *planWorld {
	w := newLeastWorld(t)
	p := &planWorld{world: w, dead: make(chan struct{}), health: func() string { return "{}" }}
	config, err := clientcmd.BuildConfigFromFlags("", w.kubeconfig)
	w.ok(err)
	transport, err := rest.TransportFor(config)
	w.ok(err)
	w.kubeconfig = filepath.Join(w.Dir, "kubeconfig")
	w.ok(os.WriteFile(w.kubeconfig, fmt.Appendf(nil,
		"{current-context: c, clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}]}", p.proxy(config.Host, transport)), 0o600))
	clusters := strings.NewReplacer("name: edge", "name: staging", nomad.Address, p.proxy(nomad.Address, http.DefaultTransport)).Replace(w.clusters())
	p.sections = []string{clusters, w.slack.Section(), onCallMayPlan}
	p.gateURL = p.listen(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		_, _ = io.WriteString(out, p.health())
	}))
	w.Env = append(w.Env, w.slack.SocketEnv()...)
	return p
}

func (p *planWorld) proxy(address string, transport http.RoundTripper) string {
	target, err := url.Parse(address)
	p.ok(err)
	return p.listen(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, FlushInterval: -1,
		ErrorHandler: func(out http.ResponseWriter, _ *http.Request, _ error) { out.WriteHeader(http.StatusBadGateway) },
		ErrorLog:     log.New(io.Discard, "", 0),
	})
}

func (p *planWorld) listen(next http.Handler) string {
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A broken request fails further on.
		r.Body = io.NopCloser(bytes.NewReader(body))
		// A deletion gives its options, a dry run among them, in its body.
		write := r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && (r.Method != http.MethodDelete || !bytes.Contains(body, []byte("All")))
		if p.diesBefore(write) {
			p.die()
			panic(http.ErrAbortHandler)
		}
		if !write {
			next.ServeHTTP(out, r)
			return
		}
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		if answer.Code == http.StatusOK && p.diesAfter(r.Method+" "+path.Base(r.URL.Path)) {
			p.die()
			panic(http.ErrAbortHandler)
		}
		maps.Copy(out.Header(), answer.Header())
		out.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(out)
	}))
	p.t.Cleanup(func() {
		_ = server.Config.Close() // It ends the watches, for which Close would wait.
		server.Close()
	})
	return server.URL
}

// diesBefore relies on the end of a step being logged before the next one asks anything.
func (p *planWorld) diesBefore(write bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.mortal || p.dying {
		return p.dying
	}
	if finished := strings.Count(p.Log(), "a plan's step is finished"); finished > p.finished {
		p.finished, p.dying = finished, true
	} else if write && !p.spared {
		p.spared, p.dying = true, true
	}
	return p.dying
}

func (p *planWorld) diesAfter(write string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writes, p.spared, p.dying = append(p.writes, write), false, p.mortal
	return p.mortal
}

// die holds a request until rollcall is dead.
func (p *planWorld) die() {
	p.mu.Lock()
	dead, dying := p.dead, p.dying
	p.mu.Unlock()
	if !dying {
		return
	}
	select {
	case <-dead:
	case <-p.ctx.Done():
	}
}

// revive kills rollcall and starts it again, if it is due to die.
func (p *planWorld) revive() (dying bool) {
	if p.set(func() { dying = p.dying }); dying {
		p.Kill()
		p.set(func() { close(p.dead); p.dead, p.dying = make(chan struct{}), false })
		p.ok(p.Launch())
	}
	return dying
}

// through starts rollcall again each time that it is due to die, until the plan's
// first run is in a state. It returns how often that was.
func (p *planWorld) through(name string, state rollout.State) (deaths int) {
	p.t.Helper()
	p.eventually(func() error {
		if p.revive() {
			deaths++
		}
		events, err := rig.Replay(p.ctx, p.NATS)
		for _, e := range events {
			if e.Data.Workload == rollout.Plan(name) && e.Data.State == state {
				return nil
			}
			require.NotEqual(p.t, rollout.Failed, e.Data.State, "%s: %s", e.Subject, e.Data.Cause)
		}
		return errors.Join(err, fmt.Errorf("plan %s is not yet %s", name, state))
	})
	return deaths
}

// set changes what the servers share with the test.
func (p *planWorld) set(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *planWorld) written() (writes []string) {
	p.set(func() { writes = slices.Clone(p.writes) })
	return writes
}

// servePlans starts rollcall with plans whose gates all lead to the test's own, and are asked often.
func (p *planWorld) servePlans(plans string) {
	p.t.Helper()
	plans = regexp.MustCompile(`http://[\w.:-]+`).ReplaceAllString(plans, p.gateURL)
	p.ok(p.Configure(append(p.sections, strings.ReplaceAll(plans, "every: 5s", "every: 50ms"))...))
	p.start()
}

func (p *planWorld) serveExample(file string) {
	p.t.Helper()
	plans, err := os.ReadFile(filepath.Join("..", "..", "examples", "plans", file))
	p.ok(err)
	p.servePlans(string(plans))
}

// runs checks a deployment's image and count.
func (p *planWorld) runs(name, image string, count int32) *appsv1.Deployment {
	p.t.Helper()
	d, err := kube.Apps.Deployments(p.kubeNS).Get(p.ctx, name, metav1.GetOptions{})
	p.ok(err)
	require.Equal(p.t, []any{image, count, count}, []any{d.Spec.Template.Spec.Containers[0].Image, *d.Spec.Replicas, d.Status.ReadyReplicas}, name)
	return d
}
