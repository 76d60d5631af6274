package kubernetes

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/watchers"
)

const (
	patience = 2 * time.Minute
	// marker is planted in every template, and must never come out.
	marker = "s3cr3t-marker"
)

var (
	running      *kubetest.Cluster
	startCluster = sync.OnceValue(func() (err error) {
		running, err = kubetest.Start(context.Background(), kubetest.Options{})
		return err
	})
)

func TestMain(m *testing.M) {
	code := m.Run()
	if running != nil {
		if err := running.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
	os.Exit(code)
}

// documented returns the rules of a role on the page, so that tests run with the rights that users are told to grant.
func documented(t *testing.T, roles ...string) (rules []rbacv1.PolicyRule) {
	page, err := os.ReadFile("../../docs/kubernetes.md")
	require.NoError(t, err)
	for _, name := range roles {
		_, rest, found := bytes.Cut(page, []byte("metadata: {name: "+name+"}\n"))
		require.True(t, found, "the page has no role %s", name)
		text, _, _ := bytes.Cut(rest, []byte("```"))
		var role rbacv1.ClusterRole
		require.NoError(t, yaml.UnmarshalStrict(text, &role))
		rules = append(rules, role.Rules...)
	}
	return rules
}

// rig is a platform on a namespace of its own. It is also the platform's sink,
// and observes only when signalled, as the tracker does.
type rig struct {
	*testing.T
	*platform
	cluster   *kubetest.Cluster
	namespace string
	logged    lockedBuffer

	mu      sync.Mutex
	due     map[rollout.Workload]time.Time
	sight   []error
	listed  []watchers.Scope
	known   map[rollout.Workload]watchers.Known
	last    map[rollout.Workload]watchers.Observation
	heard   []watchers.Verdict
	stop    func()
	lookErr error
}

type lockedBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.text.String()
}

// newRig has the documented rights in its namespace, or else the given ones.
func newRig(t *testing.T, rules ...rbacv1.PolicyRule) *rig {
	require.NoError(t, startCluster())
	if rules == nil {
		rules = documented(t, "rollcall-watch", "rollcall-act", "rollcall-logs")
	}
	namespace, err := running.Namespace(t.Context())
	require.NoError(t, err)
	kubeconfig, err := running.KubeconfigFor(t.Context(), rules, namespace)
	require.NoError(t, err)
	r := &rig{T: t, cluster: running, namespace: namespace, known: map[rollout.Workload]watchers.Known{}}
	r.open(Settings{Kubeconfig: kubeconfig, Namespaces: []string{namespace}})
	t.Cleanup(func() { assert.NotContains(t, r.logged.String(), marker) })
	return r
}

func options(log *lockedBuffer) watchers.Options {
	return watchers.Options{Cluster: "test", Path: func(p string) string { return p }, Log: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))}
}

func (r *rig) open(s Settings) {
	opened, err := s.Open(options(&r.logged))
	require.NoError(r, err)
	r.platform = opened.(*platform)
}

func (r *rig) Listed(scope watchers.Scope, workloads []rollout.Workload) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listed = append(r.listed, scope)
	for _, w := range workloads {
		r.due[w] = time.Time{}
	}
}

func (r *rig) Changed(w rollout.Workload) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.due[w] = time.Time{}
}

func (r *rig) Sight(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sight = append(r.sight, err)
}

// start watches until stop or the end of the test.
func (r *rig) start() {
	r.due, r.last, r.sight, r.heard = map[rollout.Workload]time.Time{}, map[rollout.Workload]watchers.Observation{}, nil, nil
	ctx, cancel := context.WithCancel(r.Context())
	var work sync.WaitGroup
	work.Go(func() { r.Watch(ctx, r) })
	work.Go(func() {
		for tick := time.Tick(5 * time.Millisecond); ctx.Err() == nil; <-tick {
			for _, w := range r.takeDue() {
				r.look(ctx, w)
			}
		}
	})
	r.stop = func() { cancel(); work.Wait() }
	r.Cleanup(r.stop)
}

func (r *rig) watch() *rig {
	r.start()
	r.awaitSight("")
	return r
}

func (r *rig) takeDue() (due []rollout.Workload) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for w, at := range r.due {
		if !at.After(time.Now()) {
			due = append(due, w)
			delete(r.due, w)
		}
	}
	return due
}

func (r *rig) look(ctx context.Context, w rollout.Workload) {
	r.mu.Lock()
	known := r.known[w]
	r.mu.Unlock()
	o, err := r.Observe(ctx, w, known)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.lookErr, o.LookAgain = err, time.Now().Add(100*time.Millisecond)
	} else {
		r.last[w] = o
	}
	if _, signalled := r.due[w]; !signalled && !o.LookAgain.IsZero() {
		r.due[w] = o.LookAgain
	}
	r.tellsNothing(o)
	for _, v := range o.Verdicts {
		if v.Key != known.Key || known.Life != o.Version.Life {
			known = watchers.Known{Life: o.Version.Life, Key: v.Key, Revision: v.Revision, Content: v.Content, StartedAt: v.StartedAt}
		}
		assert.True(r, known.State == v.State || known.State.CanBecome(v.State), "revision %s went from %s to %s", v.Revision, known.State, v.State)
		known.Probation = v.State == rollout.Succeeded && (known.Probation || known.State != "" && known.State != v.State)
		known.State, known.Cause, known.Described = v.State, v.Cause, known.Described || v.Description != nil
		r.heard = append(r.heard, v)
	}
	r.known[w] = known
}

func (r *rig) tellsNothing(v any) {
	text, err := json.Marshal(v)
	assert.NoError(r, err)
	assert.NotContains(r, string(text), marker)
}

// until waits for a condition on what the rig has heard.
func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		r.mu.Lock()
		done := holds()
		var heard string
		if !done && time.Now().After(deadline) {
			heard = fmt.Sprintf("last %s, sight %v, error %v", encode(r.heard[max(len(r.heard)-3, 0):]), r.sight, r.lookErr)
		}
		r.mu.Unlock()
		if done {
			return
		}
		require.Empty(r, heard, "never saw %s", what)
	}
}

// awaitSight waits until the latest report is a fault with the text, or with "" no fault.
func (r *rig) awaitSight(text string) {
	r.Helper()
	r.until("sight "+text, func() bool {
		if len(r.sight) == 0 {
			return false
		}
		err := r.sight[len(r.sight)-1]
		return err == nil && text == "" || err != nil && text != "" && bytes.Contains([]byte(err.Error()), []byte(text))
	})
}

// await returns the first verdict that fits, with its rollout's description.
func (r *rig) await(revision string, state rollout.State, more ...func(watchers.Verdict) bool) (found watchers.Verdict) {
	r.Helper()
	r.until(fmt.Sprintf("revision %s %s", revision, state), func() bool {
		i := slices.IndexFunc(r.heard, func(v watchers.Verdict) bool {
			return v.Revision == revision && v.State == state && (more == nil || more[0](v))
		})
		if i >= 0 {
			found = r.heard[i]
			found.Description = r.heard[slices.IndexFunc(r.heard, func(v watchers.Verdict) bool { return v.Key == found.Key })].Description
		}
		return i >= 0
	})
	return found
}

// states returns the states that a revision went through.
func (r *rig) states(revision string) (states []rollout.State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, v := range r.heard {
		if v.Revision == revision {
			states = append(states, v.State)
		}
	}
	return slices.Compact(states)
}

// subject is a workload named web, of three pods, whose template holds the marker.
type subject struct {
	*kubetest.Workload
	name rollout.Workload
}

func (r *rig) create(k kind, edits ...func(kubetest.Object)) subject {
	var object kubetest.Object
	var spec *corev1.PodSpec
	switch k {
	case deployment:
		o := kubetest.Deployment("web", 3, "web:v1")
		object, spec = o, &o.Spec.Template.Spec
	case statefulSet:
		o := kubetest.StatefulSet("web", 3, "web:v1")
		object, spec = o, &o.Spec.Template.Spec
	case daemonSet:
		o := kubetest.DaemonSet("web", "web:v1")
		object, spec = o, &o.Spec.Template.Spec
	}
	spec.Containers[0].Env, spec.Containers[0].Args = []corev1.EnvVar{{Name: "TOKEN", Value: marker}}, []string{"--password", marker}
	for _, edit := range edits {
		edit(object)
	}
	w, err := r.cluster.Create(r.Context(), r.namespace, object)
	require.NoError(r, err)
	return subject{w, rollout.Workload{Cluster: "test", Platform: platformName, Namespace: r.namespace, Kind: string(k), Name: "web"}}
}

func onDeployment(edit func(*appsv1.Deployment)) func(kubetest.Object) {
	return func(o kubetest.Object) { edit(o.(*appsv1.Deployment)) }
}

// deployed creates a workload and sees it succeed.
func (r *rig) deployed(k kind, edits ...func(kubetest.Object)) subject {
	r.Helper()
	s := r.create(k, edits...)
	r.await("1", rollout.Succeeded)
	return s
}

// release sets an image and changes the secrets with it.
func (r *rig) release(s subject, image string) {
	r.Helper()
	r.ok(s.EditTemplate(r.Context(), func(t *corev1.PodTemplateSpec) {
		c := &t.Spec.Containers[0]
		c.Image, c.Env[0].Value, c.Args[1] = image, marker+image, marker+image
	}))
}

func (r *rig) ok(err error) {
	r.Helper()
	require.NoError(r, err)
}

func eachKind(t *testing.T, test func(*rig, kind)) {
	t.Parallel()
	for k := range kinds {
		t.Run(string(k), func(t *testing.T) {
			t.Parallel()
			test(newRig(t), k)
		})
	}
}
