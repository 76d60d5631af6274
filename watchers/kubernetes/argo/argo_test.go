package argo

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
	"github.com/rollcall/rollcall/watchers/kubernetes/custom"
)

const (
	secret    = "s3cr3t"
	canary    = "strategy: {canary: {steps: [{setWeight: 20}, {pause: {}}, {analysis: {}}, {pause: {duration: 10m}}]}}"
	blueGreen = "strategy: {blueGreen: {autoPromotionEnabled: false, prePromotionAnalysis: {}, postPromotionAnalysis: {}}}"
	updating  = "currentPodHash: new, stableRS: old, "
	promoted  = "currentPodHash: new, stableRS: new, replicas: 4, updatedReplicas: 4, "
	atPause   = "pauseConditions: [{reason: CanaryPauseStep, startTime: '2027-01-05T10:00:00Z'}], "
	aborted   = updating + "abort: true, conditions: [{reason: RolloutAborted, message: 'Rollout aborted update to revision 2%s'}]"
	late      = `conditions: [{reason: ProgressDeadlineExceeded, message: 'ReplicaSet "web-%s" has timed out progressing.'}]`
	doubtful  = updating + "currentStepIndex: 2, pauseConditions: [{reason: InconclusiveAnalysisRun}], canary: {currentStepAnalysisRunStatus: {status: Inconclusive}}"
)

var crash = &rollout.Cause{Reason: "CrashLoopBackOff", Message: "it crashes"}

func parse(t *testing.T, text string) *unstructured.Unstructured {
	var o unstructured.Unstructured
	require.NoError(t, yaml.Unmarshal([]byte(text), &o.Object))
	return &o
}

func rolloutWith(t *testing.T, spec, status string) *resource {
	if !strings.Contains(status, "observedGeneration") {
		status = "observedGeneration: '5', " + status
	}
	return read(parse(t, fmt.Sprintf("metadata: {name: web, uid: u, generation: 5, annotations: {%srevision: '2', %[1]sworkload-generation: '3'}}\nspec: {replicas: 4, %s}\nstatus: {%s}",
		prefix, cmp.Or(spec, canary), status))).(*resource)
}

func evidence(fault *rollout.Cause) custom.Evidence {
	return custom.Evidence{PodsKnown: true, Revisions: []custom.Revision{
		{Mark: custom.Mark{Number: 1, Hash: "old"}, Name: "web-old", Total: 3, Ready: 3},
		{Mark: custom.Mark{Number: 2, Hash: "new"}, Name: "web-new", Total: 1, Fault: fault, Crash: fault},
	}}
}

func TestJudge(t *testing.T) {
	was := func(state rollout.State, cause *rollout.Cause) watchers.Known {
		return watchers.Known{Key: "2-new", Revision: "2", State: state, Cause: cause}
	}
	going := was(rollout.Progressing, nil)
	for _, c := range []struct {
		name, spec, status string
		known              watchers.Known
		fault              *rollout.Cause
		// want is each verdict's key, state, cause and verbs, and steps the last one's checklist.
		want, steps, held string
	}{
		{name: "a stale status", status: promoted + "observedGeneration: '4', phase: Healthy", known: going},
		{name: "a stale workloadRef", spec: "workloadRef: {kind: Deployment, name: web}", status: promoted + "workloadObservedGeneration: '2', phase: Healthy", known: going},
		{name: "a status behind its ReplicaSets", status: "currentPodHash: old, stableRS: old, phase: Healthy", known: going},
		{name: "first sight in flight", status: updating, want: "1-old succeeded; 2-new progressing pause abort", steps: "running pending pending pending"},
		{name: "first sight while scaling", status: promoted + "phase: Progressing", want: "2-new succeeded"},
		{name: "promoted but short of pods", status: promoted + "phase: Progressing", known: going, want: "2-new progressing pause"},
		{name: "a pause", status: updating + atPause + "currentStepIndex: 1", known: going, want: "2-new awaiting_promotion promote abort", steps: "done waiting pending pending"},
		{name: "a timed pause", status: updating + atPause + "currentStepIndex: 3", known: going, want: "2-new progressing promote pause abort", steps: "done done done running"},
		{name: "a fault outranks a pause", status: updating + atPause + "currentStepIndex: 1", known: going, fault: crash, want: "2-new failing CrashLoopBackOff: it crashes pause abort"},
		{name: "paused by a person", spec: "paused: true, " + canary, status: updating + atPause, known: going, want: "2-new paused resume abort"},
		{name: "edited while paused", spec: "paused: true, " + canary, status: "currentPodHash: next, stableRS: new", known: going, held: "is paused"},
		{name: "inconclusive", status: doubtful, known: going, want: "2-new paused promote abort", steps: "done done waiting pending"},
		{name: "aborted", status: fmt.Sprintf(aborted, ""), known: going, want: "2-new cancelled Aborted: someone aborted it"},
		{name: "aborted while failing", status: fmt.Sprintf(aborted, ""), known: was(rollout.Failing, crash), want: "2-new failed CrashLoopBackOff: it crashes"},
		{
			name: "a failed analysis", known: going,
			status: fmt.Sprintf(aborted, `: Metric "errors" assessed Failed due to failed (2) > failureLimit (1): "Error Message: `+secret+`"`),
			want:   `2-new failed AnalysisFailed: Metric "errors" assessed Failed due to failed (2) > failureLimit (1)`,
		},
		{name: "an abort in unknown words", status: fmt.Sprintf(aborted, ": plugin said "+secret), known: going, want: "2-new failed RolloutAborted: Argo aborted it: kubectl argo rollouts status says why"},
		{name: "retried", status: updating, known: was(rollout.Cancelled, nil), want: "2-new+ progressing pause abort"},
		{name: "a missed deadline", status: updating + fmt.Sprintf(late, "new"), known: going, want: "2-new failed " + missedDeadline.String()},
		{name: "another revision's deadline", status: updating + fmt.Sprintf(late, "old"), known: going, want: "2-new progressing pause abort"},
		{name: "finished after all", status: promoted + "phase: Healthy", known: was(rollout.Failed, missedDeadline), want: "2-new succeeded"},
		{name: "ready between crashes", status: promoted + "phase: Healthy", known: was(rollout.Failing, crash), fault: crash, want: "2-new failing CrashLoopBackOff: it crashes pause"},
		{
			name: "invalid from the start", status: `conditions: [{type: InvalidSpec, status: "True", message: 'The Rollout "web" is invalid: spec.selector: Invalid value: ` + secret + `'}]`,
			want: "invalid failing InvalidSpec: Argo rejects its specification at spec.selector",
		},
		{name: "made invalid", status: promoted + `conditions: [{type: InvalidSpec, status: "True"}]`, known: was(rollout.Succeeded, nil), want: "2-new succeeded", held: "Argo rejects"},
		{
			name: "the known one finished unseen", status: updating, known: watchers.Known{Key: "1-old", Revision: "1", State: rollout.Progressing},
			want: "1-old succeeded; 2-new progressing pause abort",
		},
		{
			name: "a blue-green preview", spec: blueGreen, known: going,
			status: updating + "pauseConditions: [{reason: BlueGreenPause}], blueGreen: {activeSelector: old, prePromotionAnalysisRunStatus: {status: Successful}}",
			want:   "2-new awaiting_promotion promote abort", steps: "done done waiting pending",
		},
		{
			name: "blue-green fails after the switch", spec: blueGreen, known: going,
			status: updating + "blueGreen: {activeSelector: new, postPromotionAnalysisRunStatus: {name: post, status: Error, message: " + secret + "}}",
			want:   "2-new failing AnalysisFailed: analysis post failed pause abort", steps: "done done done failed",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			found := rolloutWith(t, c.spec, c.status).Judge(evidence(c.fault), c.known, time.Time{})
			var verdicts, steps []string
			for _, v := range found.Verdicts {
				words := []string{v.Key, string(v.State)}
				if v.Cause != nil {
					words = append(words, v.Cause.String())
				}
				for _, verb := range v.Verbs {
					words = append(words, string(verb))
				}
				verdicts, steps = append(verdicts, strings.Join(words, " ")), nil
				for _, step := range v.Progress.Steps {
					steps = append(steps, string(step.State))
				}
			}
			assert.Equal(t, c.want, strings.Join(verdicts, "; "))
			assert.Equal(t, c.want != "" || c.held != "", found.Current)
			assert.Contains(t, found.Held, c.held)
			if c.steps != "" {
				assert.Equal(t, c.steps, strings.Join(steps, " "))
			}
		})
	}
}

func TestAPromotionIsOfOnePause(t *testing.T) {
	plan := func(status string) (custom.Plan, error) {
		return rolloutWith(t, "", status).Plan(evidence(nil), watchers.Intent{Verb: watchers.Promote})
	}
	const first, between, second = updating + atPause + "currentStepIndex: 1", updating + "currentStepIndex: 2", updating + atPause + "currentStepIndex: 3"
	shown, err := plan(first)
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"pauseConditions": nil}, shown.Status)
	assert.False(t, rolloutWith(t, "", first).Shows(watchers.Promote, shown.Premise))
	assert.True(t, rolloutWith(t, "", between).Shows(watchers.Promote, shown.Premise))

	_, err = plan(between)
	assert.ErrorContains(t, err, "skips no step")
	for _, later := range []string{second, strings.Replace(first, "10:00", "11:00", 1)} {
		other, err := plan(later)
		require.NoError(t, err)
		assert.NotEqual(t, shown.Premise, other.Premise)
	}
	doubt, err := plan(doubtful)
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"pauseConditions": nil, "controllerPause": false, "currentStepIndex": 3}, doubt.Status)
}

func TestRollback(t *testing.T) {
	plan := func(spec, status, to string) (custom.Plan, error) {
		return rolloutWith(t, spec, status).Plan(evidence(nil), watchers.Intent{Verb: watchers.Rollback, To: to})
	}
	p, err := plan("paused: true, "+canary, promoted, "1")
	require.NoError(t, err)
	assert.Equal(t, "web-old", p.Restore)
	assert.Equal(t, map[string]any{"paused": false}, p.Spec)
	assert.Contains(t, p.Warnings[0], "goes through every step")
	_, err = plan("", promoted, "7")
	assert.ErrorContains(t, err, "no revision 7")
	_, err = plan("", promoted+"observedGeneration: '4'", "1")
	assert.ErrorContains(t, err, "has not taken up")
	_, err = plan("workloadRef: {kind: Deployment, name: base}", promoted, "1")
	assert.ErrorContains(t, err, "Deployment base")
}

func TestATemplateLosesWhatArgoAdded(t *testing.T) {
	set := parse(t, `
metadata:
  labels: {rollouts-pod-template-hash: abc}
  annotations:
    rollout.argoproj.io/revision: "5"
    rollout.argoproj.io/revision-history: "1,3"
    rollout.argoproj.io/ephemeral-metadata: '{"labels": {"role": "stable"}, "annotations": {"note": "x"}}'
spec:
  template:
    metadata: {labels: {app: web, role: stable, rollouts-pod-template-hash: abc}, annotations: {note: x}}
    spec:
      hostname: web
      affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchExpressions: [{key: rollouts-pod-template-hash}]}}]}}`)
	assert.Equal(t, custom.Mark{Number: 5, Formerly: []int64{1, 3}, Hash: "abc"}, readReplicaSet(set))
	assert.Equal(t, parse(t, "template: {metadata: {labels: {app: web}}, spec: {hostname: web}}").Object, set.Object["spec"])
}
