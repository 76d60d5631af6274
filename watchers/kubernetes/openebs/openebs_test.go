package openebs

import (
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

func judge(t *testing.T, subject, phase, steps string, reported *rollout.Cause) []watchers.Verdict {
	var o unstructured.Unstructured
	require.NoError(t, yaml.Unmarshal([]byte("spec: {fromVersion: 1.12.0, toVersion: 2.0.0, "+subject+"}\n"+
		"status: {phase: '"+phase+"', startTime: null, completedTime: null, upgradeDetailedStatuses: ["+steps+"]}"), &o.Object))
	return read(&o).Judge(custom.Evidence{}, watchers.Known{Cause: reported}, time.Now()).Verdicts
}

const (
	jiva   = "jivaVolume: {pvName: pvc-1}"
	passed = "{step: PRE_UPGRADE, phase: Completed, lastUpdatedAt: '2027-01-05T10:00:00Z'}, "
)

func TestJudge(t *testing.T) {
	const errored = passed + `{step: REPLICA_UPGRADE, phase: Errored, message: failed to patch, reason: 'bad patch {"env": "s3cr3t"}'}`
	fault := &rollout.Cause{Reason: "ReplicaUpgradeFailed", Message: "failed to patch: bad patch …"}
	for name, c := range map[string]struct {
		subject, phase, steps string
		reported, cause       *rollout.Cause
		state                 rollout.State
		checklist             string
	}{
		"begun":                 {jiva, "Started", "", nil, nil, rollout.Progressing, "pending pending pending pending"},
		"a pool":                {"cstorPool: {poolName: p}", "Started", passed + "{step: POOL_INSTANCE_UPGRADE, phase: Waiting}", nil, nil, rollout.Progressing, "done running"},
		"an unknown step":       {jiva, "Started", passed + "{step: NEW, phase: Odd}", nil, nil, rollout.Progressing, "done running pending pending pending"},
		"an errored step":       {jiva, "Started", errored, nil, fault, rollout.Failing, "done failed pending pending"},
		"another attempt":       {jiva, "Started", passed, fault, fault, rollout.Failing, "done pending pending pending"},
		"past the fault":        {jiva, "Started", passed + "{step: REPLICA_UPGRADE, phase: Completed}", fault, nil, rollout.Progressing, "done done pending pending"},
		"moving after a stall":  {jiva, "Started", passed, &rollout.Cause{Reason: "Stalled"}, nil, rollout.Progressing, "done pending pending pending"},
		"given up":              {jiva, "Error", errored, nil, fault, rollout.Failed, "done failed pending pending"},
		"done with fewer steps": {jiva, "Success", passed, fault, nil, rollout.Succeeded, "done"},
	} {
		t.Run(name, func(t *testing.T) {
			v := judge(t, c.subject, c.phase, c.steps, c.reported)[0]
			var checklist []string
			for _, step := range v.Progress.Steps {
				checklist = append(checklist, string(step.State))
			}
			assert.Equal(t, c.state, v.State)
			assert.Equal(t, c.cause, v.Cause)
			assert.Equal(t, c.checklist, strings.Join(checklist, " "))
		})
	}
}

func TestATaskIsTimedFromItsLastWrite(t *testing.T) {
	assert.Empty(t, judge(t, jiva, "", "", nil), "its Job has not started")
	v := judge(t, jiva, "Started", passed, nil)[0]
	assert.True(t, v.NoDeadline)
	assert.Equal(t, time.Date(2027, 1, 5, 10, 0, 0, 0, time.UTC), v.MovedAt)
}
