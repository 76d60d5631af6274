package inframanager

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/config/apiv1/configpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/contract"
	"github.com/rollcall/rollcall/test/infrastub"
	"github.com/rollcall/rollcall/test/tools"
	"github.com/rollcall/rollcall/watchers"
)

const (
	here, there = "us-central1", "europe-west1"
	secret      = contract.Secret
)

var (
	name    = infrastub.Name(here, "network")
	network = rollout.Workload{Cluster: "infra", Platform: platformName, Namespace: here, Kind: kindDeployment, Name: "network"}
	leaky   = &configpb.TerraformError{
		ResourceAddress: `google_sql_user.app["` + secret + `"]`, HttpResponseCode: 400,
		ErrorDescription: "Error creating user: password " + secret + "-1 is too weak",
	}
)

// pinned returns the nth version of a blueprint.
func pinned(n int) *configpb.TerraformBlueprint {
	return infrastub.Blueprint(fmt.Sprintf("gs://blueprints/network.zip#%d", 100+n), "password", fmt.Sprintf("%s-%d", secret, n))
}

// harness is a platform on a stand-in of its own, and that platform's sink.
type harness struct {
	*testing.T
	*platform
	stub *infrastub.Server

	mu      sync.Mutex
	lists   map[string][]rollout.Workload
	changes []rollout.Workload
	sights  []error
}

func newHarness(t *testing.T) *harness {
	t.Parallel()
	stub, err := infrastub.Start()
	require.NoError(t, err)
	t.Cleanup(stub.Close)
	h := &harness{T: t, stub: stub}
	h.reopen()
	return h
}

// reopen replaces the platform, as a restart does.
func (h *harness) reopen() {
	conn, err := h.stub.Dial()
	require.NoError(h, err)
	h.Cleanup(func() { _ = conn.Close() })
	settings := Settings{Project: infrastub.Project, Locations: []string{here, there}, Poll: "@yearly"}
	h.platform, err = settings.open(watchers.Options{Cluster: network.Cluster}, func() (grpc.ClientConnInterface, error) { return conn, nil })
	require.NoError(h, err)
	h.inFlightEvery = 50 * time.Millisecond
}

// often is a schedule that is faster than cron's.
type often struct{}

func (often) Next(now time.Time) time.Time { return now.Add(100 * time.Millisecond) }

func (h *harness) Listed(scope watchers.Scope, workloads []rollout.Workload) {
	h.locked(func() { h.lists[scope.Namespace] = workloads })
}
func (h *harness) Changed(w rollout.Workload) { h.locked(func() { h.changes = append(h.changes, w) }) }
func (h *harness) Sight(err error)            { h.locked(func() { h.sights = append(h.sights, err) }) }

func (h *harness) locked(do func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	do()
}

// watch returns once the platform has said whether it can see.
func (h *harness) watch() (stop func()) {
	h.lists, h.changes, h.sights = map[string][]rollout.Workload{}, nil, nil
	ctx, cancel := context.WithCancel(h.Context())
	var watching sync.WaitGroup
	p := h.platform
	watching.Go(func() { p.Watch(ctx, h) })
	stop = func() { cancel(); watching.Wait() }
	h.Cleanup(stop)
	h.until(func() bool { return len(h.sights) > 0 })
	return stop
}

// until waits for a condition on what the sink has heard.
func (h *harness) until(holds func() bool) {
	h.Helper()
	require.NoError(h, tools.Poll(h.Context(), func(context.Context) (err error) {
		h.locked(func() {
			if !holds() {
				err = fmt.Errorf("%d changes, sights %v", len(h.changes), slices.Compact(slices.Clone(h.sights)))
			}
		})
		return err
	}))
}

func (h *harness) applied(blueprints ...*configpb.TerraformBlueprint) {
	for _, b := range blueprints {
		h.stub.Deploy(name, b)
		h.stub.Succeed(name)
	}
}

// broken leaves revision 0 applied and revision 1 failed.
func (h *harness) broken() {
	h.applied(pinned(0))
	h.stub.Deploy(name, pinned(1))
	h.stub.Fail(name, leaky)
}

func (h *harness) observe(known watchers.Known) watchers.Observation {
	h.Helper()
	o, err := h.Observe(h.Context(), network, known)
	require.NoError(h, err)
	h.keepsSecret(o)
	return o
}

func (h *harness) keepsSecret(value any) {
	h.Helper()
	text, err := json.Marshal(value)
	require.NoError(h, err)
	require.NotContains(h, string(text), secret)
}

func (h *harness) prepare(to string) watchers.Action {
	h.Helper()
	action, err := h.Prepare(h.Context(), watchers.Intent{Verb: watchers.Rollback, Workload: network, To: to})
	require.NoError(h, err)
	h.keepsSecret(action)
	return action
}

func (h *harness) refused(err error, text string) {
	h.Helper()
	require.ErrorAs(h, err, new(watchers.Refusal))
	require.ErrorContains(h, err, text)
	h.keepsSecret(err.Error())
}

func head(o watchers.Observation) watchers.Verdict { return o.Verdicts[len(o.Verdicts)-1] }

func knownFrom(o watchers.Observation) watchers.Known {
	v := head(o)
	return watchers.Known{Life: o.Version.Life, Key: v.Key, Revision: v.Revision, Content: v.Content, State: v.State, Cause: v.Cause, Described: true}
}

func course(o watchers.Observation) (steps []string) {
	for _, v := range o.Verdicts {
		steps = append(steps, v.Revision+":"+string(v.State))
	}
	return steps
}
