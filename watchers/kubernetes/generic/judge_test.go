package generic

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

func judge(t *testing.T, s Settings, spec, status string, known watchers.Known) custom.Finding {
	var o unstructured.Unstructured
	require.NoError(t, yaml.Unmarshal([]byte("metadata: {name: web, generation: 2}\nspec: {"+spec+"}\nstatus: {"+status+"}"), &o.Object))
	return s.read(&o).Judge(custom.Evidence{}, known, time.Now())
}

func byPhase(t *testing.T) (s Settings) {
	require.NoError(t, s.Revision.UnmarshalText([]byte("self.status.version")))
	require.NoError(t, s.Done.UnmarshalText([]byte("self.status.phase == 'Up'")))
	require.NoError(t, s.Failed.UnmarshalText([]byte("self.status.phase == 'Down'")))
	require.NoError(t, s.Message.UnmarshalText([]byte("self.status.why")))
	return s
}

func TestJudge(t *testing.T) {
	const ready = `conditions: [{type: Ready, status: "True"}]`
	const broken = `{type: Ready, status: "False", reason: UpgradeFailed, message: 'podinfo on web: s3cr3t and 48151623 are weak', observedGeneration: 2}`
	const values = "chart: podinfo, values: {name: s3cr3t, pin: 48151623}"
	before := watchers.Known{Key: "1-1", Revision: "1", State: rollout.Succeeded}
	going := watchers.Known{Key: "1-1", Revision: "1", State: rollout.Progressing}
	for _, c := range []struct {
		name, spec, status string
		settings           Settings
		known              watchers.Known
		want               string
	}{
		{name: "ready", status: "observedGeneration: 2, " + ready, want: "2 succeeded"},
		{name: "no generation anywhere", status: ready, want: "2 succeeded"},
		{name: "stale", status: "observedGeneration: '1', " + ready, known: before, want: "2 progressing waiting for its controller"},
		{name: "stale by its condition", status: `conditions: [{type: Ready, status: "True", observedGeneration: 1}]`, want: "2 progressing waiting for its controller"},
		{name: "a stale failure", status: `observedGeneration: 1, conditions: [{type: Stalled, status: "True"}]`, want: "2 progressing waiting for its controller"},
		{name: "not ready yet", status: `conditions: [{type: Ready, status: "False", reason: Creating, message: soon}]`, want: "2 progressing soon"},
		{name: "retrying", spec: values, status: "observedGeneration: 1, conditions: [" + broken + "]", want: "2 failing UpgradeFailed: podinfo on web: … and … are weak"},
		{name: "given up", status: `conditions: [{type: Stalled, status: "True", reason: RetriesExceeded, message: twice}]`, want: "2 failed RetriesExceeded: twice"},
		{name: "suspended", spec: "suspend: true", status: "observedGeneration: 1, " + ready, known: before, want: "it is suspended, so nothing rolls out until it is resumed"},
		{name: "suspended in flight", spec: "suspend: true", status: "observedGeneration: 1", known: going, want: "1 paused it is suspended"},
		{name: "odd status", status: "conditions: 7, observedGeneration: [x]", want: "2 progressing"},
		{name: "done by expression", settings: byPhase(t), status: "version: 7, phase: Up", want: "7 succeeded"},
		{name: "failed by expression", settings: byPhase(t), status: "version: v7, phase: Down, why: no disk, " + ready, want: "v7 failed Failed: no disk"},
		{name: "absent fields", settings: byPhase(t), status: "version: v7, " + ready, want: "v7 progressing"},
		{name: "no revision", settings: byPhase(t), want: "the configuration's expression for its revision gives nothing yet"},
		{name: "a revision yet to follow", settings: byPhase(t), status: "observedGeneration: 1, version: 1, phase: Up", known: before},
	} {
		t.Run(c.name, func(t *testing.T) {
			found := judge(t, c.settings, c.spec, c.status, c.known)
			got := found.Held
			for _, v := range found.Verdicts {
				if got += v.Revision + " " + string(v.State) + " " + v.Progress.Note; v.Cause != nil {
					got += v.Cause.String()
				}
			}
			assert.Equal(t, c.want, strings.TrimSpace(got))
			assert.Equal(t, c.want != "", found.Current)
		})
	}
}

func TestARevisionThatComesBackIsANewRollout(t *testing.T) {
	var known watchers.Known
	keys := map[string]bool{}
	for _, version := range []string{"a", "a", "b", "a", "b"} {
		v := judge(t, byPhase(t), "", "phase: Up, version: "+version, known).Verdicts[0]
		known, keys[v.Key] = watchers.Known{Key: v.Key, Revision: v.Revision, State: v.State}, true
	}
	assert.Len(t, keys, 4)
}
