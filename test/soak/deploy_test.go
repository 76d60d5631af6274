package soak

import (
	"context"
	"fmt"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/tools"
)

// release is something to run.
type release struct {
	tag       string
	behaviour kubetest.Behaviour
}

// deployed is one rollout, as whoever made it knows it. It owes nothing to rollcall.
type deployed struct {
	revision string
	// course is the states that it must go through. Only a held rollout is sure to be seen progressing.
	course []rollout.State
	// restores is the revision that it returns to, if it undoes the rollout before it.
	restores string
}

func (d deployed) end() rollout.State { return d.course[len(d.course)-1] }

// workload is a Deployment or a job, and the record of what was done to it.
type workload struct {
	*world
	name, place string
	// run starts a rollout and may be repeated. letGo is nil where a rollout cannot be held.
	run   func(context.Context, release) error
	letGo func(release)
	// crashReason is the cause of a release that crashes.
	crashReason string

	revision     int
	good         release
	goodRevision string
	history      []deployed
}

var first = release{"v0", kubetest.Healthy}

func (w *world) newDeployment(name string) (*workload, error) {
	image := func(r release) string { return fmt.Sprintf("shop/%s:%s-%s", name, r.tag, r.behaviour) }
	deployment, err := kube.Create(w.ctx, w.kubeNS, kubetest.Deployment(name, 1, image(first)))
	if err != nil {
		return nil, err
	}
	return &workload{
		world: w, name: name, place: "prod/" + w.kubeNS, revision: 1, good: first, goodRevision: "1", crashReason: "CrashLoopBackOff",
		run:   func(ctx context.Context, r release) error { return deployment.SetImage(ctx, image(r)) },
		letGo: func(r release) { kube.Kubelet.Release(w.kubeNS, image(r)) },
	}, deployment.WaitRolledOut(w.ctx)
}

func (w *world) newJob(name string) (*workload, error) {
	job := nomadtest.Service(w.nomadNS, name, 1, "")
	wl := &workload{world: w, name: name, place: "edge/" + w.nomadNS, good: first, goodRevision: "0", crashReason: "TaskFailed"}
	wl.run = func(ctx context.Context, r release) error {
		script := nomadtest.Healthy(r.tag)
		if r.behaviour == kubetest.Crash {
			script = nomadtest.Crashing(r.tag)
		}
		nomadtest.SetScript(job, script)
		return nomad.Run(ctx, job)
	}
	if err := wl.run(w.ctx, first); err != nil {
		return nil, err
	}
	_, err := nomad.WaitDeployment(w.ctx, job, api.DeploymentStatusSuccessful)
	return wl, err
}

// play takes the workload from one healthy revision to the next, by a way that the dice choose.
func (wl *workload) play(ctx context.Context, d dice) error {
	next := func(b kubetest.Behaviour) release { return release{"v" + strconv.Itoa(wl.revision+1), b} }
	succeeds := deployed{course: []rollout.State{rollout.Succeeded}}
	switch luck := d.IntN(20); {
	case luck < 2:
		if err := wl.deploy(ctx, next(kubetest.Crash), deployed{course: []rollout.State{rollout.Failing, rollout.Failed}}); err != nil {
			return err
		}
		if luck == 0 {
			succeeds.restores = wl.goodRevision
			return wl.deploy(ctx, wl.good, succeeds)
		}
	case wl.letGo == nil:
	case luck < 4:
		if err := wl.deploy(ctx, next(kubetest.Hold), deployed{course: []rollout.State{rollout.Progressing, rollout.Superseded}}); err != nil {
			return err
		}
	case luck < 8:
		held := next(kubetest.Hold)
		if err := wl.deploy(ctx, held, deployed{course: []rollout.State{rollout.Progressing, rollout.Succeeded}}); err != nil {
			return err
		}
		wl.letGo(held)
		wl.good, wl.goodRevision = held, strconv.Itoa(wl.revision)
		return wl.stream.await(ctx, wl.name, wl.goodRevision, rollout.Succeeded)
	}
	return wl.deploy(ctx, next(kubetest.Healthy), succeeds)
}

// deploy starts a rollout, and waits for the first state of its course to be on the stream.
// A platform forgets how a replaced rollout was doing, so only then is its course certain.
func (wl *workload) deploy(ctx context.Context, r release, d deployed) error {
	wl.revision++
	d.revision = strconv.Itoa(wl.revision)
	wl.history = append(wl.history, d)
	if wl.rollouts.add(string(d.end())); d.course[0] == rollout.Succeeded {
		wl.good, wl.goodRevision = r, d.revision
	}
	if err := tools.Poll(ctx, func(ctx context.Context) error { return wl.run(ctx, r) }); err != nil {
		return err
	}
	return wl.stream.await(ctx, wl.name, d.revision, d.course[0])
}
