package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
)

var sequenceSeed = flag.Uint64("sequence.seed", 1, "chooses the random sequences of changes to workloads")

// The steps follow each other as fast as the API server takes them, so rollcall
// sees some revisions for a moment and others not at all.
func TestRandomSequencesEndInTheTruth(t *testing.T) {
	w := newWorld(t)
	w.ok(w.Configure(w.clusters()))
	w.ok(w.Start(w.ctx))
	stories := map[string]func(scene){}
	for i, kind := range []string{"deployment", "deployment", "deployment", "deployment", "statefulset", "statefulset", "daemonset", "daemonset"} {
		stories[fmt.Sprint(kind, i)] = func(s scene) {
			p := &randomPlayer{scene: s, kind: kind, dice: rand.New(rand.NewPCG(*sequenceSeed, uint64(i)))}
			p.create()
			for range 3 {
				for range 6 {
					p.step()
				}
				p.settle()
			}
			p.checkHistory()
		}
	}
	w.playScenes(stories)
}

// randomPlayer changes one workload at random.
type randomPlayer struct {
	scene
	kind     string
	dice     *rand.Rand
	workload *kubetest.Workload
	// images are those that have been deployed.
	images []string
}

func (p *randomPlayer) create() {
	p.images = []string{p.image("v1")}
	set := kubetest.StatefulSet(p.name, 2, p.images[0])
	set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	p.workload = p.begin(map[string]kubetest.Object{
		"deployment": kubetest.Deployment(p.name, 2, p.images[0]), "statefulset": set, "daemonset": kubetest.DaemonSet(p.name, p.images[0]),
	}[p.kind])
}

func (p *randomPlayer) step() {
	switch move := p.dice.IntN(7); {
	case move <= 2:
		p.images = append(p.images, p.image(fmt.Sprint("v", len(p.images)+1, []string{"", "", "-oom"}[move])))
		p.t.Log("deploy", last(p.images))
		p.ok(p.workload.SetImage(p.ctx, last(p.images)))
	case move == 3:
		image := p.images[p.dice.IntN(len(p.images))]
		p.t.Log("return to", image)
		p.ok(p.workload.SetImage(p.ctx, image))
	case move == 4 && p.kind != "daemonset":
		replicas := 1 + p.dice.Int32N(3)
		p.t.Log("scale to", replicas)
		p.ok(p.workload.Scale(p.ctx, replicas))
	case move == 5 && p.kind == "deployment":
		p.pause(p.dice.IntN(3) > 0)
	default:
		p.t.Log("kill every pod")
		p.ok(kube.Core.Pods(p.kubeNS).DeleteCollection(p.ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "app=" + p.name}))
	}
}

func (p *randomPlayer) pause(paused bool) {
	p.t.Log("paused:", paused)
	p.ok(p.workload.Patch(p.ctx, fmt.Sprintf(`{"spec":{"paused":%t}}`, paused)))
}

func runsOutOfMemory(image string) bool { return strings.HasSuffix(image, "-oom") }

// settle lets the last change take its course, and waits for the verdict that the cluster calls for.
func (p *randomPlayer) settle() {
	if p.kind == "deployment" {
		p.pause(false)
	}
	image, err := p.workload.Image(p.ctx)
	p.ok(err)
	want := rollout.Succeeded
	if runsOutOfMemory(image) {
		want = rollout.Failing
	}
	p.eventsUntil(func(events []rollout.Rollout) bool {
		// A controller may wait for ever for an earlier revision's broken pod, until someone deletes it.
		pods, err := p.workload.Pods(p.ctx)
		p.ok(err)
		for _, pod := range pods {
			if runs := pod.Spec.Containers[0].Image; p.kind != "deployment" && runs != image && runsOutOfMemory(runs) {
				_ = kube.Core.Pods(p.kubeNS).Delete(p.ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID))) // It may have gone.
			}
		}
		return last(events).State == want && slices.Equal(last(events).Images, []string{image})
	})
	if want == rollout.Succeeded {
		p.ok(p.workload.WaitRolledOut(p.ctx))
	}
}

// checkHistory requires that rollouts never overlap, and that no verdict contradicts its image.
func (p *randomPlayer) checkHistory() {
	events := p.eventsUntil(func([]rollout.Rollout) bool { return true })
	p.t.Log(course(events))
	seen := map[rollout.ID]bool{}
	for i, r := range events {
		if i > 0 && r.ID != events[i-1].ID {
			require.True(p.t, events[i-1].State.Final(), "revision %s began before the one before had ended", r.Revision)
			require.False(p.t, seen[r.ID], "revision %s came back", r.Revision)
		}
		if r.RollbackOf != "" {
			require.True(p.t, seen[r.RollbackOf], "revision %s undoes an unknown rollout", r.Revision)
		}
		seen[r.ID] = true
		if slices.ContainsFunc(r.Images, runsOutOfMemory) {
			require.NotEqual(p.t, rollout.Succeeded, r.State, "revision %s cannot run", r.Revision)
		} else {
			require.False(p.t, r.State.Bad(), "revision %s is healthy, but %v", r.Revision, r.Cause)
		}
	}
}
