package nomad

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/watchers"
)

// marker is planted wherever a job can hold a secret, and must never come out.
const marker = "hunter2marker"

const patience = 2 * time.Minute

var (
	shared      *nomadtest.Agent
	startShared = sync.OnceValue(func() (err error) {
		shared, err = nomadtest.Start(context.Background(), nomadtest.Options{ACL: true})
		return err
	})
)

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "NOMAD_") {
			_ = os.Unsetenv(name)
		}
	}
	// The tests mostly wait for Nomad, so more of them can run at once than there are cores.
	os.Args = slices.Insert(os.Args, 1, "-test.parallel=6")
	code := m.Run()
	if shared != nil {
		if code != 0 {
			fmt.Fprintf(os.Stderr, "Nomad's log ends:\n%s\n", shared.LogTail())
		}
		if err := shared.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

func sharedAgent(t *testing.T) *nomadtest.Agent {
	t.Helper()
	require.NoError(t, startShared())
	return shared
}

// documented returns the page's code blocks in one language.
func documented(t *testing.T, language string) (blocks []string) {
	t.Helper()
	page, err := os.ReadFile("../../docs/nomad.md")
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// The policies on the page, in order.
const (
	watchPolicy = iota
	actPolicy
)

func policy(t *testing.T, which int, namespace string) string {
	t.Helper()
	return strings.Replace(documented(t, "hcl")[which], `"*"`, `"`+namespace+`"`, 1)
}

func fileWith(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content+"\n"), 0o600))
	return path
}

func tokenFile(t *testing.T, agent *nomadtest.Agent, rules string) string {
	t.Helper()
	token, err := agent.CreateToken(t.Context(), rules)
	require.NoError(t, err)
	return fileWith(t, token.SecretID)
}

func open(t *testing.T, settings Settings) *platform {
	t.Helper()
	p, err := settings.Open(watchers.Options{Cluster: "edge"})
	require.NoError(t, err)
	return p.(*platform)
}

func assertNoSecret(t *testing.T, v any) {
	t.Helper()
	encoded, err := json.Marshal(v)
	assert.NoError(t, err)
	assert.NotContains(t, string(encoded), marker)
}

// follower plays the tracker's part: it observes on every signal, and keeps what it is told.
type follower struct {
	t *testing.T
	*platform
	stop func()

	mu      sync.Mutex
	due     map[rollout.Workload]bool
	wake    chan struct{}
	looking bool
	lists   int
	listed  []rollout.Workload
	sights  []error
	records map[string]*history
}

// history is what has been seen of one job.
type history struct {
	known watchers.Known
	last  watchers.Observation
	// verdicts are the latest by revision, and story is each change as "revision state".
	verdicts map[string]watchers.Verdict
	story    []string
}

func follow(t *testing.T, p *platform) *follower {
	f := &follower{t: t, platform: p, due: map[rollout.Workload]bool{}, wake: make(chan struct{}, 1), records: map[string]*history{}}
	f.start()
	t.Cleanup(func() { f.stop() })
	return f
}

func (f *follower) start() {
	ctx, cancel := context.WithCancel(context.Background())
	f.locked(func() { clear(f.due) })
	var wg sync.WaitGroup
	f.stop = func() {
		cancel()
		wg.Wait()
	}
	wg.Go(func() { f.Watch(ctx, f) })
	wg.Go(func() {
		for {
			select {
			case <-f.wake:
				f.drain(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
}

func (f *follower) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *follower) Listed(_ watchers.Scope, workloads []rollout.Workload) {
	f.locked(func() { f.listed = workloads })
	for _, w := range workloads {
		f.Changed(w)
	}
}

func (f *follower) Changed(w rollout.Workload) {
	f.locked(func() { f.due[w] = true })
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

func (f *follower) Sight(err error) {
	f.locked(func() {
		f.sights = append(f.sights, err)
		if err == nil {
			f.lists++
		}
	})
}

func (f *follower) drain(ctx context.Context) {
	var due map[rollout.Workload]bool
	f.locked(func() { due, f.due, f.looking = f.due, map[rollout.Workload]bool{}, true })
	defer f.locked(func() { f.looking = false })
	for w := range due {
		var known watchers.Known
		f.locked(func() { known = f.record(w.Name).known })
		o, err := f.Observe(ctx, w, known)
		if err != nil {
			o.LookAgain = time.Now().Add(100 * time.Millisecond)
		} else {
			assertNoSecret(f.t, o)
			f.locked(func() { f.record(w.Name).take(o) })
		}
		if !o.LookAgain.IsZero() {
			time.AfterFunc(time.Until(o.LookAgain), func() {
				if ctx.Err() == nil {
					f.Changed(w)
				}
			})
		}
	}
}

func (f *follower) record(name string) *history {
	if f.records[name] == nil {
		f.records[name] = &history{verdicts: map[string]watchers.Verdict{}}
	}
	return f.records[name]
}

func (h *history) take(o watchers.Observation) {
	h.last = o
	for _, v := range o.Verdicts {
		same := h.known.Life == o.Version.Life && h.known.Key == v.Key
		if same && !h.known.State.CanBecome(v.State) {
			v.State = h.known.State
		} else {
			h.story = append(h.story, v.Revision+" "+string(v.State))
		}
		if same {
			v.Description = h.verdicts[v.Revision].Description
		}
		h.verdicts[v.Revision] = v
		h.known = watchers.Known{
			Life: o.Version.Life, Key: v.Key, Revision: v.Revision, Content: v.Content, State: v.State, StartedAt: v.StartedAt,
			Described: true, Cause: v.Cause, Probation: v.State == rollout.Succeeded && (!same || h.known.Probation || !h.known.State.Final()),
		}
	}
}

// await returns once done, which runs under the lock, is true.
func (f *follower) await(what string, done func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		var ok bool
		var state strings.Builder
		f.locked(func() {
			if ok = done(); ok || time.Now().Before(deadline) {
				return
			}
			for name, h := range f.records {
				last, _ := json.Marshal(h.last)
				fmt.Fprintf(&state, "%s: %v\n%s\n", name, h.story, last)
			}
			fmt.Fprintln(&state, "sights:", f.sights)
		})
		if ok {
			return
		}
		if state.Len() > 0 {
			f.t.Fatalf("gave up waiting for %s\n%s", what, &state)
		}
	}
}

func (f *follower) awaitVerdict(name, revision string, done func(watchers.Verdict) bool) (v watchers.Verdict) {
	f.t.Helper()
	f.await("a verdict on "+name+" "+revision, func() bool {
		v = f.record(name).verdicts[revision]
		return done(v)
	})
	return v
}

func (f *follower) awaitState(name, revision string, state rollout.State) watchers.Verdict {
	f.t.Helper()
	v := f.awaitVerdict(name, revision, func(v watchers.Verdict) bool { return v.State == state || v.State.Final() })
	require.Equal(f.t, state, v.State, "%s %s: %v", name, revision, v.Cause)
	return v
}

// awaitSight waits for the latest report to be nil, or an error that holds phrase.
func (f *follower) awaitSight(phrase string) {
	f.t.Helper()
	f.await("sight: "+phrase, func() bool {
		if len(f.sights) == 0 {
			return false
		}
		err := f.sights[len(f.sights)-1]
		if err == nil {
			return phrase == ""
		}
		assert.NotContains(f.t, err.Error(), "\n")
		return phrase != "" && strings.Contains(err.Error(), phrase)
	})
}

func (f *follower) history(name string) (h history) {
	f.locked(func() {
		h = *f.record(name)
		h.story = slices.Clone(h.story)
	})
	return h
}

// scene is a namespace of the shared agent, followed with the documented policy for that namespace alone.
type scene struct {
	*follower
	agent     *nomadtest.Agent
	namespace string
}

func newScene(t *testing.T) *scene {
	t.Helper()
	t.Parallel()
	agent := sharedAgent(t)
	namespace, err := agent.Namespace(t.Context())
	require.NoError(t, err)
	p := open(t, Settings{Address: agent.Address, Namespaces: []string{namespace}, TokenFile: tokenFile(t, agent, policy(t, actPolicy, namespace))})
	s := &scene{follower: follow(t, p), agent: agent, namespace: namespace}
	s.awaitSight("")
	return s
}

// service builds a job with the marker in its arguments, variables, meta and template.
func (s *scene) service(id string, count int, script nomadtest.Script) *api.Job {
	job := nomadtest.Service(s.namespace, id, count, ": "+marker+"; "+script)
	job.Meta = map[string]string{"team": "shop", "password": marker}
	job.TaskGroups[0].Update.MinHealthyTime, job.TaskGroups[0].Update.MaxParallel = new(500*time.Millisecond), new(3)
	if strings.HasSuffix(string(script), "exit 1") {
		// However late the exit is reported, the task must not pass for healthy.
		job.TaskGroups[0].Update.MinHealthyTime = new(time.Minute)
	}
	task := job.TaskGroups[0].Tasks[0]
	task.Env = map[string]string{"TOKEN": marker}
	task.Templates = []*api.Template{{DestPath: new("local/config"), EmbeddedTmpl: new(marker)}}
	return job
}

func (s *scene) run(job *api.Job) {
	s.t.Helper()
	require.NoError(s.t, s.agent.Run(s.t.Context(), job))
}

func (s *scene) deploy(job *api.Job, revision string, state rollout.State) watchers.Verdict {
	s.t.Helper()
	s.run(job)
	return s.awaitState(*job.ID, revision, state)
}

func (s *scene) job(id string) rollout.Workload { return s.workload(jobName{s.namespace, id}) }

func (s *scene) admin() *api.WriteOptions { return &api.WriteOptions{Namespace: s.namespace} }

func (s *scene) current(id string) *api.Job {
	s.t.Helper()
	job, _, err := s.agent.Client.Jobs().Info(id, &api.QueryOptions{Namespace: s.namespace})
	require.NoError(s.t, err)
	return job
}

// awaitVersion waits until the job's latest version has been observed.
func (s *scene) awaitVersion(id string) {
	s.t.Helper()
	head, err := s.Head(s.t.Context(), s.job(id))
	require.NoError(s.t, err)
	s.await("the latest version", func() bool { return s.record(id).last.Version == head })
}

func (s *scene) prepare(intent watchers.Intent, id string) watchers.Action {
	s.t.Helper()
	intent.Workload = s.job(id)
	action, err := s.Prepare(s.t.Context(), intent)
	require.NoError(s.t, err)
	assertNoSecret(s.t, action)
	return action
}

func (s *scene) refused(intent watchers.Intent, id, phrase string) {
	s.t.Helper()
	intent.Workload = s.job(id)
	_, err := s.Prepare(s.t.Context(), intent)
	require.ErrorAs(s.t, err, new(watchers.Refusal))
	assert.ErrorContains(s.t, err, phrase)
}

// apply carries out an action, and checks that it shows as applied and acts only once.
func (s *scene) apply(action watchers.Action) {
	s.t.Helper()
	assert.False(s.t, s.applied(action))
	require.NoError(s.t, s.Apply(s.t.Context(), action, "oncall"))
	assert.True(s.t, s.applied(action))
	require.ErrorIs(s.t, s.Apply(s.t.Context(), action, "oncall"), watchers.ErrMoved)
}

func (s *scene) applied(action watchers.Action) bool {
	s.t.Helper()
	applied, err := s.Applied(s.t.Context(), action)
	require.NoError(s.t, err)
	return applied
}
