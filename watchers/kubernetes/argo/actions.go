package argo

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/watchers"
	"github.com/rollcall/rollcall/watchers/kubernetes/custom"
)

var _ custom.Actor = (*resource)(nil)

// Revisions begins with the template in force, which has no ReplicaSet yet if it was edited during a pause.
func (r *resource) Revisions(e custom.Evidence) (revisions []watchers.Revision, _ error) {
	if err := r.refusal(watchers.Rollback); err != nil {
		return nil, err
	}
	from, err := r.from(e)
	if err != nil {
		return nil, err
	}
	revisions = append(revisions, r.listed(from))
	for _, rev := range slices.Backward(e.Revisions) {
		if rev.Number < from.Number {
			revisions = append(revisions, r.listed(rev.Mark))
		}
	}
	return revisions, nil
}

func (r *resource) listed(m custom.Mark) watchers.Revision {
	listed := watchers.Revision{Number: strconv.FormatInt(m.Number, 10), Content: r.content(m.Hash)}
	for _, n := range m.Formerly {
		listed.Formerly = append(listed.Formerly, strconv.FormatInt(n, 10))
	}
	return listed
}

// from is the revision in force.
func (r *resource) from(e custom.Evidence) (custom.Mark, error) {
	rev, found := r.inForce(e)
	switch n := len(e.Revisions); {
	case r.current() && found:
		return rev.Mark, nil
	case r.current() && r.spec.Paused && n > 0:
		return custom.Mark{Number: e.Revisions[n-1].Number + 1, Hash: r.status.CurrentPodHash}, nil
	}
	return rev.Mark, watchers.Refuse("Argo has not taken up the newest change to %s: try again in a moment, and check its controller if this lasts", r.name)
}

// refusal says why an action does not apply now, if it does not.
func (r *resource) refusal(verb watchers.Verb) error {
	switch verb {
	case watchers.Rollback:
		if ref := r.spec.WorkloadRef; ref != nil {
			return watchers.Refuse("%s takes its template from %s %s: change that back, or use abort to return traffic to the stable revision", r.name, ref.Kind, ref.Name)
		}
	case watchers.Pause:
		if r.spec.Paused {
			return watchers.Refuse("%s is paused already", r.name)
		}
	case watchers.Resume:
		if !r.spec.Paused {
			return watchers.Refuse("nobody has paused %s: use promote if it waits at a step", r.name)
		}
	case watchers.Promote, watchers.Abort:
		switch {
		case r.status.Abort:
			return watchers.Refuse("%s has been aborted: use rollback, or kubectl argo rollouts retry rollout %[1]s", r.name)
		case r.promoted():
			return watchers.Refuse("%s has no update to %s: its newest revision is the stable one", r.name, verb)
		case verb == watchers.Promote && r.spec.Paused:
			return watchers.Refuse("%s is paused: resume it first", r.name)
		case verb == watchers.Promote && r.pause() == "":
			// Argo's own command would skip the step at hand.
			return watchers.Refuse("%s is not waiting for promotion, and rollcall skips no step: wait for its next pause", r.name)
		}
	default:
		return watchers.Refuse("rollcall cannot %s an Argo Rollout: use kubectl argo rollouts", verb)
	}
	return nil
}

// Plan ties a promotion to the very pause that its preview showed, so that two of them never pass two steps.
func (r *resource) Plan(e custom.Evidence, intent watchers.Intent) (p custom.Plan, _ error) {
	if intent.Group != "" {
		return p, watchers.Refuse("an Argo Rollout has no groups: leave out --group")
	}
	if err := r.refusal(intent.Verb); err != nil {
		return p, err
	}
	from, err := r.from(e)
	if err != nil {
		return p, err
	}
	p = custom.Plan{From: r.listed(from).Number, FromContent: r.content(from.Hash)}
	p.Premise = fmt.Sprintf("%s %d %s %t", from.Hash, from.Number, r.status.StableRS, r.spec.Paused)
	switch intent.Verb {
	case watchers.Rollback:
		err = r.planRollback(&p, e, intent.To)
	case watchers.Promote:
		r.planPromotion(&p)
	case watchers.Abort:
		p.Status = map[string]any{"abort": true}
		p.Effects = []string{"Argo sends all traffic back to the stable revision, and scales down revision " + p.From + "."}
		p.Warnings = []string{"The Rollout goes on asking for revision " + p.From + ", and stays degraded until it is rolled back or changed."}
	case watchers.Pause:
		p.Spec, p.Effects = map[string]any{"paused": true}, []string{"Argo takes no further step until it is resumed. Scaling goes on."}
	case watchers.Resume:
		p.Spec, p.Effects = map[string]any{"paused": false}, []string{"Argo goes on with revision " + p.From + ", and still stops at each of its own pauses."}
	}
	return p, err
}

// position tells each pause of a revision from every other, and changes if its steps are edited.
func (r *resource) position() string {
	names, at := r.stages()
	position := fmt.Sprint(" ", at, names)
	for _, pause := range r.status.PauseConditions {
		position += fmt.Sprint(" ", pause.Reason, pause.StartTime.Unix())
	}
	return position
}

func (r *resource) planPromotion(p *custom.Plan) {
	p.Premise, p.Status = p.Premise+r.position(), map[string]any{"pauseConditions": nil}
	if r.inconclusive() {
		p.Warnings = []string{"An analysis was inconclusive, and this goes on in spite of it."}
	}
	if r.spec.Strategy.BlueGreen != nil {
		p.Effects = []string{"Argo goes on to give all traffic to revision " + p.From + "."}
		return
	}
	names, at := r.stages()
	if r.status.Canary.CurrentStepAnalysisRunStatus.Status == "Inconclusive" {
		// Argo would otherwise take the next pause for one that has been lifted already.
		p.Status["controllerPause"], p.Status["currentStepIndex"] = false, at+1
	}
	next := at + 1
	for next < len(names) && (r.steps()[next].Pause == nil || r.steps()[next].Pause.Duration != nil) {
		next++
	}
	p.Effects = []string{fmt.Sprintf("Ends the pause at step %d of %d, at a weight of %d%%.", min(at+1, len(names)), len(names), r.weight(at+1))}
	if next < len(names) {
		p.Effects = append(p.Effects, fmt.Sprintf("It next waits for promotion at step %d, at %d%%.", next+1, r.weight(next)))
	} else {
		p.Effects = append(p.Effects, "No later step waits for promotion, so it goes on to 100%.")
	}
}

func (r *resource) planRollback(p *custom.Plan, e custom.Evidence, to string) error {
	i := slices.IndexFunc(e.Revisions, func(rev custom.Revision) bool {
		return rev.Number == number(to) || slices.Contains(rev.Formerly, number(to))
	})
	if i < 0 {
		return watchers.Refuse("Argo has no revision %s of %s: kubectl argo rollouts get rollout %[2]s lists those that it keeps", to, r.name)
	}
	target := e.Revisions[i]
	if target.Hash == r.status.CurrentPodHash {
		return watchers.Refuse("revision %s is what %s is set to run already", to, r.name)
	}
	p.Restore, p.ToContent = target.Name, r.content(target.Hash)
	if names, _ := r.stages(); target.Hash == r.status.StableRS {
		p.Effects = []string{"Revision " + to + " is Argo's stable one, so it takes no steps."}
	} else if len(names) > 0 {
		p.Warnings = []string{"Revision " + to + " is not Argo's stable one. Unless a rollbackWindow covers it, it goes through every step, and may wait for promotion."}
	}
	if r.spec.Paused {
		p.Spec = map[string]any{"paused": false}
		p.Warnings = append(p.Warnings, "The Rollout is paused, and would not roll back. This resumes it too.")
	}
	return nil
}

func (r *resource) Shows(verb watchers.Verb, premise string) bool {
	if !strings.HasPrefix(premise, r.status.CurrentPodHash+" ") {
		return false
	}
	if verb == watchers.Abort {
		return r.status.Abort
	}
	return !r.status.Abort && !strings.HasSuffix(premise, r.position())
}
