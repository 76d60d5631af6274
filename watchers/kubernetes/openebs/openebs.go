// Package openebs judges OpenEBS UpgradeTasks. A task is one rollout, and its steps are a checklist.
package openebs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
	"github.com/rollcall/rollcall/watchers/kubernetes/custom"
)

// Kind wires UpgradeTasks into Kubernetes.
var Kind = &custom.Kind{
	Group: "openebs.io", Title: "UpgradeTask", Name: "upgradetask", Aliases: []string{"upgradetasks", "utask"},
	Read:      read,
	NoActions: "an OpenEBS upgrade has no rollback, and cannot be paused or aborted: fix the cause, and run its Job again",
}

// stage is a step, by its name in the status.
type stage string

const (
	preUpgrade     stage = "PRE_UPGRADE"
	replicaUpgrade stage = "REPLICA_UPGRADE"
	targetUpgrade  stage = "TARGET_UPGRADE"
	poolUpgrade    stage = "POOL_INSTANCE_UPGRADE"
	verify         stage = "VERIFY"
)

func (s stage) title() string {
	if s == preUpgrade {
		return "pre-upgrade"
	}
	return strings.ToLower(strings.ReplaceAll(string(s), "_", " "))
}

// reason is ReplicaUpgradeFailed for REPLICA_UPGRADE.
func (s stage) reason() (reason string) {
	for word := range strings.FieldsFuncSeq(string(s), func(r rune) bool { return r < 'A' || r > 'Z' }) {
		reason += word[:1] + strings.ToLower(word[1:])
	}
	return reason + "Failed"
}

// subjects are what a task can upgrade, with the steps that each takes.
var subjects = []struct {
	field, nameField, title string
	stages                  []stage
}{
	{"jivaVolume", "pvName", "Jiva volume", []stage{preUpgrade, replicaUpgrade, targetUpgrade, verify}},
	{"cstorVolume", "pvName", "cStor volume", []stage{preUpgrade, targetUpgrade}},
	{"cstorPool", "poolName", "cStor pool", []stage{preUpgrade, poolUpgrade}},
	{"cstorPoolInstance", "cspiName", "cStor pool instance", []stage{preUpgrade, poolUpgrade}},
	{"storagePoolClaim", "spcName", "storage pool claim", nil},
	{"cstorPoolCluster", "cspcName", "cStor pool cluster", nil},
}

// task is what is kept of an UpgradeTask.
type task struct {
	generation        int64
	from, to, subject string
	stages            []stage
	status
}

type status struct {
	Phase                    string
	StartTime, CompletedTime time.Time
	Retries                  int
	// Entries are the steps of the latest attempt that have begun.
	Entries []entry `json:"upgradeDetailedStatuses"`
}

type entry struct {
	Step                   stage
	Phase, Message, Reason string
	LastUpdatedAt          time.Time
}

func read(o *unstructured.Unstructured) custom.Resource {
	t := &task{generation: o.GetGeneration(), status: custom.Decode[status](o.Object, "status")}
	t.from, t.to = custom.Decode[string](o.Object, "spec", "fromVersion"), custom.Decode[string](o.Object, "spec", "toVersion")
	for _, s := range subjects {
		if name, _, _ := unstructured.NestedString(o.Object, "spec", s.field, s.nameField); name != "" {
			t.subject, t.stages = s.title+" "+name, s.stages
		}
	}
	for i, e := range t.Entries {
		t.Entries[i].Reason = custom.Excerpt(e.Reason)
	}
	return t
}

func (t *task) Generation() int64 { return t.generation }

// Judge has no verdict on a task until its Job takes it up.
func (t *task) Judge(_ custom.Evidence, known watchers.Known, _ time.Time) custom.Finding {
	if t.Phase == "" && len(t.Entries) == 0 {
		return custom.Finding{}
	}
	v := watchers.Verdict{
		Key: "to-" + t.to, Revision: cmp.Or(t.to, "unknown"), State: rollout.Progressing, Progress: rollout.Progress{Steps: t.checklist()},
		// Nothing ends a task whose Job is killed or hangs.
		StartedAt: t.StartTime, MovedAt: t.StartTime, NoDeadline: true,
		Description: &watchers.Description{Changes: []rollout.Change{{Part: t.subject, Field: "version", Op: rollout.Modified, From: t.from, To: t.to}}},
	}
	for _, e := range t.Entries {
		if e.LastUpdatedAt.After(v.MovedAt) {
			v.MovedAt = e.LastUpdatedAt
		}
	}
	if len(t.Entries) == 0 && known.Key != "" {
		v.MovedAt = time.Time{} // An attempt has just wiped the times of the one before.
	}
	cause := t.fault(known.Cause)
	switch {
	case t.Phase == "Success":
		v.State, v.EndedAt = rollout.Succeeded, t.CompletedTime
	case t.Phase == "Error":
		v.State, v.EndedAt = rollout.Failed, t.CompletedTime
		v.Cause = cmp.Or(cause, &rollout.Cause{Reason: "UpgradeFailed", Message: "the upgrade's Job gave up: see its log"})
		v.Progress.Note = "OpenEBS has no rollback: fix the cause, and run the upgrade's Job again"
	case cause != nil:
		v.State, v.Cause = rollout.Failing, cause
		v.Progress.Note = "OpenEBS has no rollback"
		if t.Retries > 0 {
			v.Progress.Note = fmt.Sprintf("attempt %d has failed, and OpenEBS has no rollback", t.Retries)
		}
	}
	return custom.Finding{Current: true, Verdicts: []watchers.Verdict{v}}
}

// fault names the step that has errored. Each attempt begins with an empty
// list, so the fault last reported holds until its step has been passed.
func (t *task) fault(reported *rollout.Cause) *rollout.Cause {
	for _, e := range slices.Backward(t.Entries) {
		switch {
		case e.Phase == "Errored":
			detail := strings.Trim(e.Message+": "+e.Reason, ": ")
			return &rollout.Cause{Reason: e.Step.reason(), Message: cmp.Or(detail, e.Step.title()+" failed")}
		case e.Phase == "Completed" && reported != nil && reported.Reason == e.Step.reason():
			reported = nil
		}
	}
	if reported == nil || !strings.HasSuffix(reported.Reason, "Failed") {
		return nil // A stall is the tracker's finding.
	}
	return reported
}

var stepStates = map[string]rollout.StepState{"Completed": rollout.StepDone, "Errored": rollout.StepFailed}

// checklist lists the steps that have begun, and then those to come. Not every upgrader takes them all.
func (t *task) checklist() (steps []rollout.Step) {
	ahead := t.stages
	for _, e := range t.Entries {
		step := rollout.Step{Name: e.Step.title(), State: cmp.Or(stepStates[e.Phase], rollout.StepRunning)}
		if step.State == rollout.StepFailed {
			step.Detail = e.Message
		}
		steps, ahead = append(steps, step), ahead[slices.Index(ahead, e.Step)+1:]
	}
	if t.Phase != "Success" {
		for _, s := range ahead {
			steps = append(steps, rollout.Step{Name: s.title(), State: rollout.StepPending})
		}
	}
	return steps
}
