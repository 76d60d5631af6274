package e2e

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rollcall/rollcall/bot"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/slackstub"
)

// newLeastWorld is a world whose credentials have only the rights that the docs list.
func newLeastWorld(t *testing.T) *world {
	w := newWorld(t)
	var rules []rbacv1.PolicyRule
	for _, block := range w.fencedIn("kubernetes.md", "kind: ClusterRole\n") {
		var role rbacv1.ClusterRole
		w.ok(yaml.Unmarshal([]byte(block), &role))
		rules = append(rules, role.Rules...)
	}
	var err error
	w.kubeconfig, err = kube.KubeconfigFor(w.ctx, rules, w.kubeNS)
	w.ok(err)
	token, err := nomad.CreateToken(w.ctx, strings.Replace(w.fencedIn("nomad.md", `"register-job"`)[0], "*", w.nomadNS, 1))
	w.ok(err)
	w.Env[slices.Index(w.Env, "NOMAD_TOKEN="+nomad.Token)] = "NOMAD_TOKEN=" + token.SecretID
	return w
}

// fencedIn returns the code blocks of a page that hold a text.
func (w *world) fencedIn(page, text string) (blocks []string) {
	content, err := os.ReadFile("../../docs/" + page)
	w.ok(err)
	for _, match := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(content), -1) {
		if strings.Contains(match[1], text) {
			blocks = append(blocks, match[1])
		}
	}
	require.NotEmpty(w.t, blocks, "%s has no block with %s", page, text)
	return blocks
}

// sideBySide runs the scenes as subtests, all at once on the one rollcall.
func (w *world) sideBySide(scenes map[string]func(*world)) {
	var running sync.WaitGroup
	for name, scene := range scenes {
		running.Go(func() { w.scene(name, scene) })
	}
	running.Wait()
}

func (w *world) scene(name string, scene func(*world)) {
	w.t.Run(name, func(t *testing.T) {
		own := *w
		own.t = t
		scene(&own)
	})
}

// annotated adds annotations, given as keys and values in turn.
func annotated(object kubetest.Object, pairs ...string) kubetest.Object {
	annotations := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		annotations[pair[0]] = pair[1]
	}
	object.SetAnnotations(annotations)
	return object
}

// deploySeen deploys a workload, and waits until the running rollcall knows it to be good.
func (w *world) deploySeen(object kubetest.Object) *kubetest.Workload {
	w.t.Helper()
	workload := w.deploy(object)
	w.await(workload.Name, "1", rollout.Succeeded)
	return workload
}

// rollTo gives a workload the image NAME:tag, and waits for that revision's state.
func (w *world) rollTo(workload *kubetest.Workload, tag, revision string, state rollout.State) rollout.Rollout {
	w.t.Helper()
	w.ok(workload.SetImage(w.ctx, workload.Name+":"+tag))
	return last(w.await(workload.Name, revision, state))
}

// deployFailing takes workloads, all at once, through a good revision 1 to a failing 2.
func (w *world) deployFailing(objects ...kubetest.Object) map[string]*kubetest.Workload {
	w.t.Helper()
	workloads := map[string]*kubetest.Workload{}
	for _, object := range objects {
		workload, err := kube.Create(w.ctx, w.kubeNS, object)
		w.ok(err)
		workloads[workload.Name] = workload
	}
	for name, workload := range workloads {
		w.await(name, "1", rollout.Succeeded)
		w.ok(workload.SetImage(w.ctx, name+":v2-pull"))
	}
	for name := range workloads {
		w.await(name, "2", rollout.Failing)
	}
	return workloads
}

func (w *world) runsTag(workload *kubetest.Workload, tag string) {
	w.t.Helper()
	image, err := workload.Image(w.ctx)
	w.ok(err)
	require.Equal(w.t, workload.Name+":"+tag, image)
}

// confirmed confirms a preview as the on-call person.
func (w *world) confirmed(preview slackstub.Message, texts ...string) slackstub.Message {
	w.t.Helper()
	return w.press(rig.OnCall, preview, "Confirm", texts...)
}

func (w *world) hides(text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		require.NotContains(w.t, text, part)
	}
}

// awaitAttempt waits until the audit record has an attempt on a target with an outcome, and returns all with it.
func (w *world) awaitAttempt(target string, outcome bot.Outcome) (found []bot.AuditEntry) {
	w.t.Helper()
	w.eventually(func() error {
		all := decode[[]bot.AuditEntry](w, "audit --limit 200 "+target)
		if found = slices.DeleteFunc(slices.Clone(all), func(e bot.AuditEntry) bool { return e.Outcome != outcome }); len(found) == 0 {
			return fmt.Errorf("no attempt on %s is %s: %+v", target, outcome, all)
		}
		return nil
	})
	return found
}

// reloaded runs write, which changes the configuration, and waits until that is in force.
func (w *world) reloaded(write func()) {
	w.t.Helper()
	const line = "reloaded routes"
	before := strings.Count(w.Log(), line)
	write()
	w.eventually(func() error {
		if strings.Count(w.Log(), line) == before {
			return fmt.Errorf("the log has no new %q", line)
		}
		return nil
	})
}

// meddler is a proxy before a platform's API, which meddles with the requests that a test picks.
type meddler struct {
	*httptest.Server
	mu    sync.Mutex
	traps []*trap
}

// trap takes the requests with a method whose address holds a text.
type trap struct {
	method, text string
	meddle       meddling
	sprung       atomic.Int32
	lifted       atomic.Bool
}

// meddling handles a request in the platform's place. It calls sprung once it has done its part.
type meddling func(w http.ResponseWriter, r *http.Request, platform http.Handler, sprung func())

func holdRequest(_ http.ResponseWriter, r *http.Request, _ http.Handler, sprung func()) {
	// The server notices that a client has left only once it has read the body.
	_, _ = io.Copy(io.Discard, r.Body)
	sprung()
	<-r.Context().Done()
}

func holdAnswer(_ http.ResponseWriter, r *http.Request, platform http.Handler, sprung func()) {
	platform.ServeHTTP(httptest.NewRecorder(), r)
	sprung()
	<-r.Context().Done()
}

func answerStatus(status int) meddling {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler, sprung func()) {
		w.WriteHeader(status)
		sprung()
	}
}

func (w *world) newMeddler(address string, transport http.RoundTripper) *meddler {
	target, err := url.Parse(address)
	w.ok(err)
	platform := httputil.NewSingleHostReverseProxy(target)
	platform.Transport, platform.FlushInterval, platform.ErrorLog = transport, -1, log.New(io.Discard, "", 0)
	m := &meddler{}
	m.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if t := m.trapFor(r); t != nil {
			t.meddle(out, r, platform, func() { t.sprung.Add(1) })
		} else {
			platform.ServeHTTP(out, r)
		}
	}))
	m.Config.ErrorLog = platform.ErrorLog
	w.t.Cleanup(func() {
		// The server waits for its requests, and rollcall's watches end only with rollcall.
		defer m.Close()
		w.ok(w.Stop())
	})
	return m
}

func (m *meddler) trapFor(r *http.Request) *trap {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, t := range m.traps {
		if !t.lifted.Load() && r.Method == t.method && strings.Contains(r.URL.String(), t.text) {
			return t
		}
	}
	return nil
}

func (m *meddler) set(method, text string, meddle meddling) *trap {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := &trap{method: method, text: text, meddle: meddle}
	m.traps = append(m.traps, t)
	return t
}

func (w *world) awaitSprung(t *trap) {
	w.t.Helper()
	w.eventually(func() error {
		if t.sprung.Load() == 0 {
			return fmt.Errorf("no %s of %s has come", t.method, t.text)
		}
		return nil
	})
}

// meddleWithKubernetes puts a meddler before cluster prod, and keeps its credential.
func (w *world) meddleWithKubernetes() *meddler {
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(kube.Config))
	w.ok(err)
	m := w.newMeddler(kube.Config.Host, transport)
	m.StartTLS()
	config, err := clientcmd.LoadFromFile(w.kubeconfig)
	w.ok(err)
	cluster := config.Clusters[kubetest.Context]
	cluster.Server, cluster.CertificateAuthorityData = m.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: m.Certificate().Raw})
	w.kubeconfig = w.Dir + "/kubeconfig"
	w.ok(clientcmd.WriteToFile(*config, w.kubeconfig))
	return m
}
