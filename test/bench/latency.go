package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/slackstub"
	"github.com/rollcall/rollcall/test/tools"
)

const (
	// Changes go round so many channels at such a pace that none waits for Slack's rate limits.
	teams = 10
	pace  = 250 * time.Millisecond
)

func teamChannel(i int) string { return fmt.Sprintf("C0TEAM%05d", i%teams) }

// heldImage is one whose pods wait for the kubelet stand-in's word.
func heldImage(i int) string { return fmt.Sprintf("registry.example.com/shop/app:v2-%d-hold", i) }

// shownAt returns when a channel first showed all the texts in one thread, whose root must have the first.
func shownAt(ctx context.Context, slack rig.Slack, channel string, name, text string) (at time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err = slack.Wait(ctx, func() bool {
		// Only the latest threads are read, to take little time from what is measured.
		threads := slack.Threads(channel)
		for _, thread := range threads[max(0, len(threads)-2*teams):] {
			if !strings.Contains(thread.Root.Text, name) {
				continue
			}
			for _, m := range append([]slackstub.Message{thread.Root}, thread.Replies...) {
				if shown := slices.MaxFunc([]time.Time{m.PostedAt, m.EditedAt}, time.Time.Compare); strings.Contains(m.Visible(), text) && (at.IsZero() || shown.Before(at)) {
					at = shown
				}
			}
		}
		return !at.IsZero()
	})
	if err != nil {
		err = fmt.Errorf("Slack never showed %q of %s: %w", text, name, err) //nolint:staticcheck // Slack is a name.
	}
	return at, err
}

func measureLatency(t *trial) error {
	const changes, crashes = 100, 20
	routes := "routes:"
	for i := range teams {
		routes += fmt.Sprintf("\n  - {match: {namespace: 'team-*%d'}, channels: [%s]}", i, teamChannel(i))
	}
	baseline, err := t.startStock(t.fleet)
	if err != nil {
		return err
	}
	s, err := t.serve(watching("prod", t.fleet), routes)
	if err != nil {
		return err
	}
	var news, causes race
	for i := range changes {
		t.sleep(pace)
		began := time.Now()
		if err := fleet.setImage(t.ctx, t.fleet, i, heldImage(i)); err != nil {
			return err
		}
		ours, err := shownAt(t.ctx, s.slack, teamChannel(i), fleet.name(i), "revision 2")
		if err != nil {
			return err
		}
		theirs, err := shownAt(t.ctx, baseline.slack, rig.Channel, fleet.name(i), "revision 2")
		if err != nil {
			return err
		}
		news.add(began, ours, theirs)
	}
	t.table.add(news.row("Change → Slack", "informer", 50, 5*time.Millisecond))
	t.table.add(news.row("Change → Slack", "informer", 99, 25*time.Millisecond))

	baseline.Kill()
	for i := range crashes {
		if err := t.crash(s, i, &causes); err != nil {
			return err
		}
	}
	t.table.add(causes.row("OOM kill → cause in Slack", "pod watch", 50, 20*time.Millisecond))
	t.table.add(causes.row("OOM kill → cause in Slack", "pod watch", 99, 20*time.Millisecond))
	return nil
}

// crash has the held pod of a rollout run out of memory.
func (t *trial) crash(s *subject, i int, causes *race) error {
	pods, err := t.fleet.Core.Pods(fleet.namespace(i)).Watch(t.ctx, metav1.ListOptions{LabelSelector: "app=" + fleet.name(i), ResourceVersion: "0"})
	if err != nil {
		return err
	}
	defer pods.Stop()
	t.sleep(2 * pace)
	began := time.Now()
	t.fleet.Kubelet.SetBehaviour(fleet.namespace(i), heldImage(i), kubetest.OOM)
	for event := range pods.ResultChan() {
		if theirs := time.Now(); wasKilled(event) {
			ours, err := shownAt(t.ctx, s.slack, teamChannel(i), fleet.name(i), "OOMKilled")
			causes.add(began, ours, theirs)
			return err
		}
	}
	return fmt.Errorf("no pod of %s was killed", fleet.name(i))
}

func wasKilled(event watch.Event) bool {
	pod, ok := event.Object.(*corev1.Pod)
	return ok && slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.State.Terminated != nil || c.LastTerminationState.Terminated != nil
	})
}

func measureWait(t *trial) error {
	kubectl, err := tools.Binary(t.ctx, "kubectl")
	if err != nil {
		return err
	}
	s, err := t.serve(watching("prod", t.fleet))
	if err != nil {
		return err
	}
	var ends race
	for i := 1000; i < 1015; i++ {
		if err := fleet.setImage(t.ctx, t.fleet, i, heldImage(i)); err != nil {
			return err
		}
		theirs := exec.CommandContext(t.ctx, kubectl, "rollout", "status", "-n", fleet.namespace(i), "deployment/"+fleet.name(i))
		theirs.Env = []string{"KUBECONFIG=" + t.fleet.Kubeconfig, "HOME=" + t.dir}
		err := raceToExit(&ends, s.Command(t.ctx, "wait", fleet.target(i)), theirs, func() { t.fleet.Kubelet.Release(fleet.namespace(i), heldImage(i)) })
		if err != nil {
			return err
		}
	}
	t.table.add(ends.row("Pods released → `wait` exits", "`kubectl rollout status`", 50, 0))
	return nil
}

// raceToExit starts two commands, calls release once both have printed something, and times their exits from then.
func raceToExit(ends *race, ours, theirs *exec.Cmd, release func()) error {
	var (
		waiting sync.WaitGroup
		running errgroup.Group
		exited  [2]time.Time
	)
	for i, cmd := range []*exec.Cmd{ours, theirs} {
		waiting.Add(1)
		output := &firstWrite{heard: sync.OnceFunc(waiting.Done)}
		cmd.Stdout, cmd.Stderr = output, output
		running.Go(func() error {
			defer output.heard()
			err := cmd.Run()
			if exited[i] = time.Now(); err != nil {
				return fmt.Errorf("%s: %w: %s", cmd, err, output.text)
			}
			return nil
		})
	}
	waiting.Wait()
	began := time.Now()
	release()
	err := running.Wait()
	ends.add(began, exited[0], exited[1])
	return err
}

type firstWrite struct {
	heard func()
	text  []byte
}

func (w *firstWrite) Write(p []byte) (int, error) {
	w.text = append(w.text, p...)
	w.heard()
	return len(p), nil
}
