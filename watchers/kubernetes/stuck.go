package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// takeUp is how long the StatefulSet controller gets to see a rollback.
const takeUp = 10 * time.Second

// stuckPods finds what an ordered StatefulSet would wait on for ever, instead of rolling back to target.
func (p *platform) stuckPods(ctx context.Context, s *state, target revision) ([]*pod, error) {
	if !s.strategy.ordered || s.strategy.onDelete {
		return nil, nil
	}
	all, err := p.readPods(ctx, s.workload)
	stuck := slices.DeleteFunc(all, func(candidate *pod) bool {
		ordinal := parseNumber(strings.TrimPrefix(candidate.name, s.name+"-"))
		heldBack := ordinal < int64(s.strategy.firstOrdinal+s.strategy.partition)
		return candidate.creator != s.uid || candidate.ready || !candidate.active() || candidate.of(target) || heldBack
	})
	slices.SortFunc(stuck, func(a, b *pod) int { return cmp.Compare(a.name, b.name) })
	return stuck, err
}

// inTheWay returns the pods that are stuck before the template that a draft leaves in force, as far as it may read them.
func (p *platform) inTheWay(ctx context.Context, d *draft) []*pod {
	w := d.workload
	if w == nil || !w.strategy.ordered || w.counts.available >= w.counts.total || d.Remove || d.Count != nil {
		return nil
	}
	wanted := w.template
	if d.standing.Rolls {
		wanted = trimWorkload(d.after).template
	}
	sources, err := p.api.sources(ctx, w)
	if err != nil {
		return nil
	}
	var target revision
	if i := slices.IndexFunc(sources, func(s source) bool { return s.template == wanted }); i >= 0 {
		target = sources[i].revision
	}
	stuck, _ := p.stuckPods(ctx, &state{workload: w}, target)
	return stuck
}

// blockers returns the stuck pods. If rollcall could delete one that the preview
// did not name, the rollback would not hold as shown.
func (p *platform) blockers(ctx context.Context, s *state, target revision, g guard) ([]*pod, error) {
	stuck, err := p.stuckPods(ctx, s, target)
	if errors.As(err, new(watchers.Refusal)) && len(g.Frees) == 0 {
		return nil, nil // The preview warned of it.
	}
	for _, blocker := range stuck {
		if !slices.Contains(g.Frees, blocker.name) && !apierrors.IsForbidden(p.deletePod(ctx, s.namespace, blocker, true)) {
			return nil, watchers.ErrMoved
		}
	}
	return stuck, err
}

// free deletes the stuck pods that the preview named, once the controller has seen
// the rollback: it would otherwise make them again from the bad template. The
// rollback stands whatever happens here, so the only error is Unfinished.
func (p *platform) free(ctx context.Context, name rollout.Workload, written *workload, stuck []*pod, g guard) error {
	if len(stuck) == 0 || len(g.Frees) == 0 {
		return blockedBy(stuck, name.Namespace, "rollcall may not delete pods")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), takeUp)
	defer cancel()
	if err := wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		object, err := p.read(ctx, name)
		return err == nil && trimWorkload(object).observed >= written.generation, nil
	}); err != nil {
		return blockedBy(stuck, name.Namespace, "the StatefulSet controller was not seen to take the rollback up in time")
	}
	left := slices.DeleteFunc(stuck, func(blocker *pod) bool {
		if !slices.Contains(g.Frees, blocker.name) {
			return false
		}
		err := p.deletePod(ctx, name.Namespace, blocker, false)
		gone := err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err)
		if !gone {
			p.log.Warn("cannot delete the pod that blocks a rollback", "workload", name.String(), "pod", blocker.name, "error", err)
		}
		return gone
	})
	return blockedBy(left, name.Namespace, "the deletion failed")
}

// leftStuck returns Unfinished if a rollback was cut short before it had freed its pods.
func (p *platform) leftStuck(ctx context.Context, name rollout.Workload, g guard) error {
	if len(g.Frees) == 0 {
		return nil
	}
	s, err := p.readState(ctx, name)
	if err != nil || s.template.id() != g.Target {
		return err
	}
	stuck, err := p.stuckPods(ctx, s, s.inForce().revision)
	return cmp.Or(err, blockedBy(stuck, name.Namespace, "rollcall was interrupted"))
}

// blockedBy tells a person how to free a rollback. With no pods, it returns nil.
func blockedBy(stuck []*pod, namespace, why string) error {
	if len(stuck) == 0 {
		return nil
	}
	var names []string
	for _, blocker := range stuck {
		names = append(names, blocker.name)
	}
	return watchers.Unfinished(fmt.Sprintf("The rollback is still blocked by pod %s, as %s. To free it, run: kubectl delete pod %s -n %s",
		strings.Join(names, ", "), why, strings.Join(names, " "), namespace))
}

// deletePod deletes that very pod, and not a later one of its name.
func (p *platform) deletePod(ctx context.Context, namespace string, target *pod, dryRun bool) error {
	options := metav1.NewPreconditionDeleteOptions(string(target.uid))
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return p.api.request(http.MethodDelete, pods, namespace).Name(target.name).Body(options).Timeout(requestTimeout).Do(ctx).Error()
}
