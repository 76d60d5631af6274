package argo

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers/kubernetes/custom"
)

func (r *resource) progress(e custom.Evidence, rev custom.Revision, state rollout.State) rollout.Progress {
	s := r.status
	// The status does not say whose pods are available, so assume that old ones are.
	ready := max(s.AvailableReplicas-(s.Replicas-s.UpdatedReplicas), 0)
	if e.PodsKnown && !r.healthy() {
		ready = min(rev.Ready, s.AvailableReplicas)
	}
	p := rollout.Progress{Unit: unit, Desired: r.replicas(), Updated: s.UpdatedReplicas, Ready: min(ready, s.UpdatedReplicas)}
	if state == rollout.Succeeded {
		return p // Old pods may linger, but they serve nothing.
	}
	p.Old = max(min(s.AvailableReplicas-p.Ready, s.Replicas-s.UpdatedReplicas), 0)
	switch {
	case s.Abort:
		p.Note = "traffic goes back to the stable revision, but the Rollout still asks for this one"
		return p // Argo has gone back to the first step.
	case r.spec.Paused:
		p.Note = "paused until it is resumed"
	case r.inconclusive():
		p.Note = "an analysis was inconclusive: promote or abort"
	case !r.promoted() && len(r.steps()) > 0:
		p.Note = fmt.Sprintf("canary weight %d%%", r.weight(s.CurrentStepIndex+1))
	}
	// A first revision, and a return to the stable one, take no steps.
	if !r.promoted() {
		p.Steps = r.checklist(state)
	}
	return p
}

func (r *resource) steps() []step { return r.spec.Strategy.Canary.Steps }

// weight is the share of traffic that the first n steps leave the canary with.
func (r *resource) weight(n int) (weight int) {
	if n > len(r.steps()) {
		return 100
	}
	for _, s := range r.steps()[:max(n, 0)] {
		weight = ptr.Deref(s.SetWeight, weight)
	}
	return weight
}

// timed reports whether Argo's pause ends by itself.
func (r *resource) timed() bool {
	if blueGreen := r.spec.Strategy.BlueGreen; blueGreen != nil {
		return ptr.Deref(blueGreen.AutoPromotionEnabled, true) && blueGreen.AutoPromotionSeconds > 0
	}
	i := r.status.CurrentStepIndex
	return i >= 0 && i < len(r.steps()) && r.steps()[i].Pause != nil && r.steps()[i].Pause.Duration != nil
}

func (s step) title() string {
	switch {
	case s.SetWeight != nil:
		return fmt.Sprintf("set weight to %d%%", *s.SetWeight)
	case s.Pause != nil && s.Pause.Duration == nil:
		return "wait for promotion"
	case s.Pause != nil && s.Pause.Duration.Type == intstr.Int:
		return "wait " + s.Pause.Duration.String() + "s"
	case s.Pause != nil:
		return "wait " + s.Pause.Duration.String()
	case s.Analysis != nil:
		return "analysis"
	case s.Experiment != nil:
		return "experiment"
	case s.SetCanaryScale != nil:
		return "scale the canary"
	case s.SetHeaderRoute != nil:
		return "route by header"
	case s.SetMirrorRoute != nil:
		return "mirror traffic"
	}
	return "plugin"
}

// stages returns the names of the steps, and the index of the one at hand.
func (r *resource) stages() (names []string, at int) {
	blueGreen, s := r.spec.Strategy.BlueGreen, r.status
	if blueGreen == nil {
		for _, step := range r.steps() {
			names = append(names, step.title())
		}
		return names, max(s.CurrentStepIndex, 0)
	}
	add := func(name string, reached bool) {
		if names = append(names, name); reached {
			at = len(names) - 1
		}
	}
	switched, before := s.BlueGreen.ActiveSelector == s.CurrentPodHash, s.BlueGreen.PrePromotionAnalysisRunStatus.Status
	add("start the preview", true)
	if blueGreen.PrePromotionAnalysis != nil {
		add("analysis before promotion", before != "")
	}
	add("switch the active service", switched || before == "Successful" || before == "" && r.pause() != "")
	if blueGreen.PostPromotionAnalysis != nil {
		add("analysis after promotion", switched)
	}
	return names, at
}

func (r *resource) checklist(state rollout.State) (steps []rollout.Step) {
	names, at := r.stages()
	for i, name := range names {
		step := rollout.Step{Name: name, State: rollout.StepRunning}
		switch {
		case i < at:
			step.State = rollout.StepDone
		case i > at:
			step.State = rollout.StepPending
		case state.Bad():
			step.State = rollout.StepFailed
		case state.Waiting():
			step.State = rollout.StepWaiting
		}
		steps = append(steps, step)
	}
	return steps
}
