package nomad

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/watchers"
)

// idle builds a job that Nomad accepts and runs nothing for.
func idle(namespace, id string) *api.Job {
	return nomadtest.Service(namespace, id, 0, nomadtest.Healthy("v1"))
}

// proxy stands between the platform and an agent. It counts requests, and can play dead.
type proxy struct {
	*httptest.Server
	down  atomic.Bool
	mu    sync.Mutex
	paths []string
}

func newProxy(t *testing.T, agent *nomadtest.Agent) *proxy {
	target, err := url.Parse(agent.Address)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = log.New(io.Discard, "", 0)
	p := &proxy{}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.down.Load() {
			panic(http.ErrAbortHandler)
		}
		p.mu.Lock()
		p.paths = append(p.paths, r.URL.Path)
		p.mu.Unlock()
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(p.Close)
	return p
}

// takeJobRequests returns the requests about jobs since the last call, leaving out the stream and the probe.
func (p *proxy) takeJobRequests() (paths []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	paths, p.paths = p.paths, nil
	return slices.DeleteFunc(paths, func(path string) bool { return path == "/v1/namespaces" || path == "/v1/event/stream" })
}

// awaitList runs cause, and waits for a list and for every look that follows from it.
func (f *follower) awaitList(cause func()) {
	f.t.Helper()
	var before int
	f.locked(func() { before = f.lists })
	cause()
	f.await("a list", func() bool { return f.lists > before && len(f.due) == 0 && !f.looking })
}

func TestSettledJobsCostNoRequests(t *testing.T) {
	s := newScene(t)
	for i := range 2 {
		s.deploy(s.service("web"+strconv.Itoa(i), 1, nomadtest.Healthy("v1")), "0", rollout.Succeeded)
	}
	s.stop()
	for _, h := range s.records {
		h.known.Probation = false
	}
	counter := newProxy(t, s.agent)
	s.platform = open(t, Settings{Address: counter.URL, Namespaces: s.namespaces, TokenFile: s.tokenFile})
	defer func() { s.stop() }()

	s.awaitList(s.start)
	for _, path := range counter.takeJobRequests() {
		assert.NotContains(t, path, "/v1/job/", "after a restart")
	}
	assert.Equal(t, map[string]string{"team": "shop"}, s.history("web0").last.Labels)
	s.awaitList(s.Relist)
	assert.Equal(t, []string{"/v1/jobs", "/v1/deployments"}, counter.takeJobRequests())

	counter.down.Store(true)
	counter.CloseClientConnections()
	s.awaitSight("cannot reach Nomad at " + counter.URL)
	s.run(s.service("web0", 1, nomadtest.Healthy("v2")))
	counter.down.Store(false)
	s.awaitSight("")
	s.awaitState("web0", "1", rollout.Succeeded)
}

func TestSilentStreamIsLost(t *testing.T) {
	s := newScene(t)
	p := open(t, Settings{Address: s.agent.Address, Namespaces: s.namespaces, TokenFile: s.tokenFile})
	p.pace.silence = 200 * time.Millisecond
	f := follow(t, p)
	f.await("silence, and a return", func() bool {
		return f.lists > 1 && slices.ContainsFunc(f.sights, func(err error) bool { return err != nil && strings.Contains(err.Error(), "silent for") })
	})
}

func TestLimitedTokenFollowsNewNamespaces(t *testing.T) {
	t.Parallel()
	agent := sharedAgent(t)
	prefix, err := agent.Namespace(t.Context())
	require.NoError(t, err)
	require.NoError(t, agent.CreateNamespace(t.Context(), "other-"+prefix))
	require.NoError(t, agent.Run(t.Context(), idle(prefix, "first")))
	require.NoError(t, agent.Run(t.Context(), idle("other-"+prefix, "unreadable")))
	rules := policy(t, watchPolicy, prefix+"*") + `namespace "other-` + prefix + `" { capabilities = ["list-jobs"] }`
	f := follow(t, open(t, Settings{Address: agent.Address, TokenFile: tokenFile(t, agent, rules)}))
	f.awaitState("first", "0", rollout.Succeeded)
	f.locked(func() { assert.Equal(t, []rollout.Workload{f.workload(jobName{prefix, "first"})}, f.listed) })

	f.awaitList(func() { require.NoError(t, agent.CreateNamespace(t.Context(), prefix+"-new")) })
	require.NoError(t, agent.Run(t.Context(), idle(prefix+"-new", "second")))
	f.awaitState("second", "0", rollout.Succeeded)
}

func TestRefusalsNameTheRemedy(t *testing.T) {
	t.Parallel()
	agent := sharedAgent(t)
	only := func(capability string) string {
		return tokenFile(t, agent, `namespace "default" { capabilities = ["`+capability+`"] }`)
	}
	closed := httptest.NewServer(nil)
	closed.Close()
	other := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(other.Close)
	wanted := map[string]Settings{
		"does not grant list-jobs and read-job in any namespace": {Address: agent.Address},
		"unknown or has expired":                                 {Address: agent.Address, TokenFile: fileWith(t, "11111111-1111-1111-1111-111111111111")},
		"set token_file or NOMAD_TOKEN to the secret ID":         {Address: agent.Address, TokenFile: fileWith(t, "nonsense")},
		"does not grant read-job in namespace default":           {Address: agent.Address, TokenFile: only("list-jobs")},
		"does not grant list-jobs in namespace default":          {Address: agent.Address, TokenFile: only("read-job"), Namespaces: []string{"default"}},
		"has no path to the region":                              {Address: agent.Address, Region: "moon"},
		"does not use TLS":                                       {Address: strings.Replace(agent.Address, "http:", "https:", 1)},
		"check that address is a Nomad agent":                    {Address: other.URL},
		"cannot reach Nomad at http://user:xxxxx@":               {Address: strings.Replace(closed.URL, "//", "//user:"+marker+"@", 1)},
	}
	for phrase, settings := range wanted {
		f := follow(t, open(t, settings))
		f.awaitSight(phrase)
		f.stop()
		assert.NotContains(t, f.sights[0].Error(), marker)
	}
}

func TestRevokedTokenIsNoticedAndReplaced(t *testing.T) {
	t.Parallel()
	agent := sharedAgent(t)
	rules := policy(t, watchPolicy, "default")
	token, err := agent.CreateToken(t.Context(), rules)
	require.NoError(t, err)
	file := fileWith(t, token.SecretID)
	f := follow(t, open(t, Settings{Address: agent.Address, Namespaces: []string{"default"}, TokenFile: file}))
	f.awaitSight("")
	_, err = agent.Client.ACLTokens().Delete(token.AccessorID, nil)
	require.NoError(t, err)
	f.awaitSight("unknown or has expired")
	require.NoError(t, os.Rename(tokenFile(t, agent, rules), file))
	f.awaitSight("")
}

func TestMutualTLSRegionsAndAllNamespaces(t *testing.T) {
	t.Parallel()
	start := func(options nomadtest.Options) *nomadtest.Agent {
		agent, err := nomadtest.Start(context.Background(), options)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, agent.Stop()) })
		return agent
	}
	east := start(nomadtest.Options{Region: "east", TLS: true})
	west := start(nomadtest.Options{Region: "west", Join: east})
	require.NoError(t, east.Run(t.Context(), idle("default", "eastern")))
	require.NoError(t, west.Run(t.Context(), idle("default", "western")))

	settings := Settings{Address: east.Address, Region: "west", CAFile: east.TLS.CACert, CertFile: east.TLS.ClientCert, KeyFile: east.TLS.ClientKey}
	f := follow(t, open(t, settings))
	f.awaitState("western", "0", rollout.Succeeded)
	assert.Empty(t, f.history("eastern").story)
	f.awaitList(func() { require.NoError(t, west.CreateNamespace(t.Context(), "later")) })
	require.NoError(t, west.Run(t.Context(), idle("later", "newcomer")))
	f.awaitState("newcomer", "0", rollout.Succeeded)

	for phrase, spoil := range map[string]func(*Settings){
		"set ca_file":                 func(s *Settings) { s.CAFile = "" },
		"set cert_file and key_file":  func(s *Settings) { s.CertFile, s.KeyFile = "", "" },
		"set tls_server_name":         func(s *Settings) { s.TLSServerName = "elsewhere.example" },
		"begin address with https://": func(s *Settings) { s.Address = strings.Replace(s.Address, "https:", "http:", 1) },
	} {
		spoilt := settings
		spoil(&spoilt)
		f := follow(t, open(t, spoilt))
		f.awaitSight(phrase)
		f.stop()
	}
}

func TestSettings(t *testing.T) {
	for phrase, settings := range map[string]Settings{
		"not a URL":                   {Address: "nomad.example.com:4646"},
		"list exact names":            {Namespaces: []string{"shop-*"}},
		"check token_file":            {TokenFile: t.TempDir() + "/absent"},
		"does not hold a Nomad token": {TokenFile: fileWith(t, "Secret ID = "+marker)},
		"check ca_file":               {CAFile: fileWith(t, "no certificate")},
		"cert_file and key_file":      {CertFile: fileWith(t, "no key")},
	} {
		_, err := settings.Open(watchers.Options{})
		require.ErrorContains(t, err, phrase)
		assert.NotContains(t, err.Error(), marker)
	}

	var example struct {
		Clusters []struct{ Nomad yaml.RawMessage }
	}
	require.NoError(t, yaml.Unmarshal([]byte(documented(t, "yaml")[0]), &example))
	var settings Settings
	require.NoError(t, yaml.UnmarshalWithOptions(example.Clusters[0].Nomad, &settings, yaml.Strict()))
	for only, want := range map[string][]string{"": {"billing", "shop"}, "shop": {"shop"}, "elsewhere": {"billing", "shop"}} {
		followed, err := settings.followed(only)
		require.NoError(t, err)
		assert.Equal(t, want, followed)
	}
}

func TestDiscover(t *testing.T) {
	_, settings := Driver.Discover()
	assert.Nil(t, settings)
	t.Setenv("NOMAD_ADDR", "http://127.0.0.1:1")
	name, settings := Driver.Discover()
	assert.Equal(t, "nomad", name)
	assert.NotNil(t, settings)
	t.Setenv("NOMAD_REGION", "east")
	name, _ = Driver.Discover()
	assert.Equal(t, "east", name)
}
