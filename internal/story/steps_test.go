package story

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
)

func TestALongChecklistKeepsTheStepAtHand(t *testing.T) {
	var steps []rollout.Step
	for i := range 30 {
		steps = append(steps, rollout.Step{Name: fmt.Sprint("node ", i), State: rollout.StepPending})
		if i < 15 {
			steps[i].State = rollout.StepDone
		}
	}
	steps[15].State, steps[15].Detail = rollout.StepFailed, "no answer"
	lines := Checklist(steps)
	require.Len(t, lines, 12)
	require.Equal(t, "… 13 earlier steps", lines[0].String())
	require.Equal(t, "❌ node 15 · no answer", lines[3].String())
	require.Equal(t, "… 7 more steps", lines[11].String())
	require.Len(t, Checklist(steps[:4]), 4)
	require.Empty(t, Checklist(nil))
}
