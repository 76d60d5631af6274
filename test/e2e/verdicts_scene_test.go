package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/rig"
)

// scene is one of several stories that share a world, each with a workload of its own.
type scene struct {
	*world
	// name is the story's, and its workload's.
	name   string
	stream *sharedReplay
}

// playScenes runs the stories at once. They take none of the package's parallel slots.
func (w *world) playScenes(stories map[string]func(scene)) {
	stream := &sharedReplay{}
	var playing sync.WaitGroup
	for name, story := range stories {
		playing.Go(func() {
			w.t.Run(name, func(t *testing.T) {
				own := *w
				own.t = t
				story(scene{&own, name, stream})
			})
		})
	}
	playing.Wait()
}

// sharedReplay lets many stories poll the stream at the cost of one.
type sharedReplay struct {
	mu     sync.Mutex
	at     time.Time
	events []rig.Published
}

func (s scene) published() (events []rig.Published, err error) {
	r := s.stream
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.at) > 200*time.Millisecond {
		if r.events, err = rig.Replay(s.ctx, s.NATS); err != nil {
			return nil, err
		}
		r.at = time.Now()
	}
	return slices.DeleteFunc(slices.Clone(r.events), func(e rig.Published) bool { return e.Data.Workload.Name != s.name }), nil
}

// follows waits until the workload's events end with the last of the steps, written as
// revision:state, and requires them to be all the steps but for progressing ones. It returns the last event.
func (s scene) follows(steps ...string) rollout.Rollout {
	s.t.Helper()
	wanted := slices.DeleteFunc(slices.Clone(steps), func(step string) bool { return strings.HasSuffix(step, ":progressing") })
	events := s.eventsUntil(func(events []rollout.Rollout) bool {
		return len(endings(events)) > len(wanted) || len(endings(events)) == len(wanted) && last(course(events)) == last(steps)
	})
	require.Equal(s.t, fmt.Sprint(wanted), fmt.Sprint(endings(events)))
	return last(events)
}

func showsAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// eventsUntil waits until the workload has events that satisfy done, and checks each as await does.
func (s scene) eventsUntil(done func([]rollout.Rollout) bool) (rollouts []rollout.Rollout) {
	s.t.Helper()
	var events []rig.Published
	s.eventually(func() (err error) {
		events, err = s.published()
		rollouts = nil
		for _, e := range events {
			rollouts = append(rollouts, e.Data)
		}
		if err == nil && (len(rollouts) == 0 || !done(rollouts)) {
			err = fmt.Errorf("the events of %s are %v", s.name, course(rollouts))
		}
		return err
	})
	checkEvents(s.t, events)
	return rollouts
}

// statusShows waits until Slack's status of the workload shows all the texts.
func (s scene) statusShows(texts ...string) string {
	s.t.Helper()
	var shown string
	s.eventually(func() error {
		answer, err := s.slack.Ask(s.ctx, rig.Viewer, "status "+s.name)
		if shown = answer.Visible(); err == nil && !showsAll(shown, texts...) {
			err = fmt.Errorf("want %q in:\n%s", texts, shown)
		}
		return err
	})
	return shown
}

// image names a version of the story's own image, so that no other story shares its behaviour.
func (s scene) image(tag string) string { return "shop/" + s.name + ":" + tag }

// begin creates a Kubernetes workload, and waits until rollcall has seen it succeed.
func (s scene) begin(object kubetest.Object) *kubetest.Workload {
	s.t.Helper()
	workload := s.deploy(object)
	s.follows("1:succeeded")
	return workload
}

// beginJob is begin for Nomad.
func (s scene) beginJob(job *api.Job) *api.Job {
	s.t.Helper()
	s.ok(nomad.Run(s.ctx, job))
	s.follows("0:succeeded")
	return job
}

// release registers a job with another script, and returns at once.
func (s scene) release(job *api.Job, script nomadtest.Script) {
	s.t.Helper()
	nomadtest.SetScript(job, script)
	s.ok(nomad.Run(s.ctx, job))
}

func (s scene) kubectl(args ...string) {
	s.t.Helper()
	_, err := kube.Kubectl(s.ctx, append(args, "--namespace", s.kubeNS)...)
	s.ok(err)
}

// unthreaded keeps a workload out of Slack's channel, which takes one message a second.
func unthreaded[T kubetest.Object](object T) T {
	annotated(object, "rollcall/mute", "true")
	return object
}

func unthreadedJob(job *api.Job) *api.Job {
	job.SetMeta("rollcall_mute", "true")
	return job
}

// selfReverting makes Nomad fail a job's deployment at the first crash, and restore the version before.
func selfReverting(job *api.Job) *api.Job {
	job.TaskGroups[0].Update.AutoRevert = new(true)
	return nomadtest.FailFast(job)
}

func requireCause(t *testing.T, cause *rollout.Cause, reason, message string) {
	t.Helper()
	require.NotNil(t, cause)
	require.Regexp(t, "^("+reason+")$", cause.Reason, cause.Message)
	require.Regexp(t, message, cause.Message)
}
