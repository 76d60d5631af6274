package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/natstest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/slackstub"
	"github.com/rollcall/rollcall/test/tools"
)

// onCallMayAct is the access section that most tests use.
const onCallMayAct = "access:\n  - {users: [" + rig.OnCall + ", " + rig.Second + "], allow: [rollback, promote, pause, resume, restart, abort, freeze, logs]}"

// world is one test's rollcall and Slack, with a namespace in cluster prod
// (Kubernetes) and another in cluster edge (Nomad).
type world struct {
	t   *testing.T
	ctx context.Context
	*rig.Rollcall
	slack           rig.Slack
	kubeNS, nomadNS string
	// kubeconfig and prodSettings go into cluster prod's entry.
	kubeconfig, prodSettings string
}

// newWorld makes the test parallel. Its rollcall is not yet configured or started.
func newWorld(t *testing.T) *world {
	t.Parallel()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	t.Cleanup(cancel)
	w := &world{t: t, ctx: ctx, kubeconfig: kube.Kubeconfig}
	var err error
	w.slack, err = rig.StartSlack(slackstub.Options{AckTimeout: 30 * time.Second})
	w.ok(err)
	t.Cleanup(w.slack.Close)
	w.Rollcall, err = rig.New(binary, t.TempDir())
	w.ok(err)
	w.Env = append(w.Env, "NOMAD_TOKEN="+nomad.Token)
	w.kubeNS, err = kube.Namespace(ctx)
	w.ok(err)
	w.nomadNS, err = nomad.Namespace(ctx)
	w.ok(err)
	t.Cleanup(func() {
		if err := w.Stop(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Logf("rollcall's log:\n%s\nSlack:\n%s", w.Log(), w.slack.Transcript())
		}
		jobs, _, _ := nomad.Client.Jobs().List(&api.QueryOptions{Namespace: w.nomadNS})
		for _, job := range jobs {
			_, _, _ = nomad.Client.Jobs().Deregister(job.ID, true, &api.WriteOptions{Namespace: w.nomadNS})
		}
	})
	return w
}

func (w *world) ok(err error) {
	w.t.Helper()
	require.NoError(w.t, err)
}

// clusters is the configuration's section for the two clusters.
func (w *world) clusters() string {
	return fmt.Sprintf("clusters:\n  - {name: prod, %s kubernetes: {kubeconfig: %q, namespaces: [%s]}}\n  - {name: edge, nomad: {address: %q, namespaces: [%s]}}",
		w.prodSettings, w.kubeconfig, w.kubeNS, nomad.Address, w.nomadNS)
}

// serve starts rollcall with both clusters, Slack over Socket Mode, and the sections.
func (w *world) serve(sections ...string) *world {
	w.t.Helper()
	w.Env = append(w.Env, w.slack.SocketEnv()...)
	w.configure(sections...)
	w.start()
	return w
}

func (w *world) configure(sections ...string) {
	w.t.Helper()
	w.ok(w.Configure(append([]string{w.clusters(), w.slack.Section()}, sections...)...))
}

// start starts, or starts again, what serve configured.
func (w *world) start() {
	w.t.Helper()
	w.ok(w.slack.Wait(w.ctx, func() bool { return w.slack.Sockets() == 0 }))
	w.ok(w.Start(w.ctx))
	w.ok(w.slack.WaitForSocket(w.ctx))
}

// deploy creates a Kubernetes workload and waits until it has rolled out.
func (w *world) deploy(object kubetest.Object) *kubetest.Workload {
	w.t.Helper()
	workload, err := kube.Create(w.ctx, w.kubeNS, object)
	w.ok(err)
	w.ok(workload.WaitRolledOut(w.ctx))
	return workload
}

// runJob registers a Nomad job and waits until its deployment has succeeded.
func (w *world) runJob(job *api.Job) *api.Job {
	w.t.Helper()
	w.ok(nomad.Run(w.ctx, job))
	_, err := nomad.WaitDeployment(w.ctx, job, api.DeploymentStatusSuccessful)
	w.ok(err)
	return job
}

// liveJob reads a job as Nomad has it now.
func (w *world) liveJob(id string) *api.Job {
	w.t.Helper()
	job, _, err := nomad.Client.Jobs().Info(id, &api.QueryOptions{Namespace: w.nomadNS})
	w.ok(err)
	return job
}

// thread waits for a thread whose root shows all the texts.
func (w *world) thread(texts ...string) slackstub.Thread {
	w.t.Helper()
	thread, err := w.slack.AwaitThread(w.ctx, texts...)
	w.ok(err)
	return thread
}

// inThread waits for a thread that shows all the texts anywhere.
func (w *world) inThread(texts ...string) slackstub.Thread {
	w.t.Helper()
	thread, err := w.slack.AwaitInThread(w.ctx, texts...)
	w.ok(err)
	return thread
}

// ask gives a slash command, and requires the answer to show all the texts.
func (w *world) ask(user, line string, texts ...string) slackstub.Message {
	w.t.Helper()
	answer, err := w.slack.Ask(w.ctx, user, line)
	w.ok(err)
	w.shows(answer.Visible(), texts...)
	return answer
}

// press presses a button, and requires the answer to show all the texts.
func (w *world) press(user string, m slackstub.Message, label string, texts ...string) slackstub.Message {
	w.t.Helper()
	answer, err := w.slack.Press(w.ctx, user, m, label)
	w.ok(err)
	w.shows(answer.Visible(), texts...)
	return answer
}

func (w *world) shows(text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		require.Contains(w.t, text, part)
	}
}

// cli runs a terminal command line, and requires its exit status and its output to show all the texts.
func (w *world) cli(status int, line string, texts ...string) rig.Result {
	w.t.Helper()
	result := w.Run(w.ctx, strings.Fields(line)...)
	require.Equal(w.t, status, result.Status, "rollcall %s:\n%s", line, result)
	w.shows(result.String(), texts...)
	return result
}

// decode runs a terminal command with --json.
func decode[T any](w *world, line string) (value T) {
	w.t.Helper()
	w.ok(json.Unmarshal([]byte(w.cli(0, line+" --json").Stdout), &value))
	return value
}

// eventually waits until check returns nil.
func (w *world) eventually(check func() error) {
	w.t.Helper()
	w.ok(tools.Poll(w.ctx, func(context.Context) error { return check() }))
}

// await waits until a workload's latest event has the given revision and state, and
// returns all its events. Each is checked against the schema and the legal changes.
func (w *world) await(name, revision string, state rollout.State) (rollouts []rollout.Rollout) {
	w.t.Helper()
	var events []rig.Published
	w.eventually(func() (err error) {
		events, err = rig.Replay(w.ctx, w.NATS)
		events = slices.DeleteFunc(events, func(e rig.Published) bool { return e.Data.Workload.Name != name })
		rollouts = nil
		for _, e := range events {
			rollouts = append(rollouts, e.Data)
		}
		if n := len(rollouts); err == nil && (n == 0 || rollouts[n-1].Revision != revision || rollouts[n-1].State != state) {
			err = fmt.Errorf("want %s at %s:%s, have %v", name, revision, state, course(rollouts))
		}
		return err
	})
	checkEvents(w.t, events)
	return rollouts
}

func checkEvents(t *testing.T, events []rig.Published) {
	t.Helper()
	conforms := natstest.EventChecker(t)
	last := map[rollout.ID]rollout.Rollout{}
	for _, e := range events {
		r, before := e.Data, last[e.Data.ID]
		require.NoError(t, conforms(e.Payload))
		require.Equal(t, rollout.Subject(r.Workload, r.State), e.NATSSubject)
		require.Equal(t, before.Transition+1, r.Transition, "an event is missing or repeated")
		require.True(t, before.State.CanBecome(r.State), "%s became %s", before.State, r.State)
		require.Equal(t, r.State.Final(), !r.EndedAt.IsZero())
		last[r.ID] = r
	}
}

// course writes events as revision:state.
func course(rollouts []rollout.Rollout) (steps []string) {
	for _, r := range rollouts {
		steps = append(steps, r.Revision+":"+string(r.State))
	}
	return steps
}

// endings is the course without its progressing steps, which a quick rollout may skip.
func endings(rollouts []rollout.Rollout) []string {
	return slices.DeleteFunc(course(rollouts), func(step string) bool { return strings.HasSuffix(step, ":progressing") })
}

func last[T any](list []T) T { return list[len(list)-1] }

func broadcasts(thread slackstub.Thread) []slackstub.Message {
	return slices.DeleteFunc(slices.Clone(thread.Replies), func(m slackstub.Message) bool { return !m.Broadcast })
}
