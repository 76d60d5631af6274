package kubernetes

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// The rig checks on every look that a change of state is legal.
func TestRandomSequences(t *testing.T) {
	eachKind(t, func(r *rig, k kind) {
		dice := rand.New(rand.NewPCG(1, uint64(len(k))))
		s := r.watch().deployed(k)
		ctx := r.Context()
		for step := range 30 {
			switch dice.IntN(6) {
			case 0:
				r.release(s, fmt.Sprint("web:v", step+2))
			case 1:
				r.release(s, fmt.Sprint("web:v", step+2, "-crash"))
			case 2:
				if k != daemonSet {
					r.ok(s.Scale(ctx, 1+dice.Int32N(4)))
				}
			case 3:
				if k == deployment {
					r.ok(s.Patch(ctx, fmt.Sprintf(`{"spec":{"paused":%t}}`, dice.IntN(2) == 0)))
				}
			case 4:
				r.ok(r.cluster.Core.Pods(r.namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
			case 5:
				r.rollBackToHealthy(s)
			}
			r.catchUp(s)
		}
		r.rollBackToHealthy(s)
		if k == deployment {
			r.ok(s.Patch(ctx, `{"spec":{"paused":false}}`))
		}
		r.ok(r.cluster.Core.Pods(r.namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		r.ok(s.WaitRolledOut(ctx))
		revisions, err := r.Revisions(ctx, s.name)
		r.ok(err)
		r.await(revisions[0].Number, rollout.Succeeded, func(v watchers.Verdict) bool { return !v.Unproven })

		r.stop()
		keys := map[string]string{}
		for _, v := range r.heard {
			assert.Contains(r, []string{"", v.Key}, keys[v.Revision], "one revision is one rollout")
			keys[v.Revision] = v.Key
			if crashes(v.Images[0]) {
				assert.NotEqual(r, rollout.Succeeded, v.State, "revision %s crashes", v.Revision)
			} else {
				assert.False(r, v.State.Bad(), "revision %s is healthy, but %v", v.Revision, v.Cause)
			}
		}
	})
}

// catchUp waits until the specification in force is accounted for.
func (r *rig) catchUp(s subject) {
	head, err := r.Head(r.Context(), s.name)
	r.ok(err)
	r.until("the head", func() bool { return r.last[s.name].Version.Generation >= head.Generation })
}

// rollBackToHealthy returns to the oldest healthy image that is kept, unless that is in force.
func (r *rig) rollBackToHealthy(s subject) {
	for {
		state, err := r.readState(r.Context(), s.name)
		r.ok(err)
		var target source
		for _, target = range state.revisions {
			if !crashes(target.template.images) {
				break
			}
		}
		if target.template == state.template {
			return
		}
		if err := r.Apply(r.Context(), r.prepare(s, watchers.Rollback, formatNumber(target.number)), "oncall"); !errors.Is(err, watchers.ErrMoved) {
			r.ok(err)
			return
		}
	}
}

func crashes(image string) bool { return strings.HasSuffix(image, "-crash") }
