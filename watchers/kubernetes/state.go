package kubernetes

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// state is a workload and its revisions, as just read from the API server.
type state struct {
	*workload
	meta metav1.Object
	spec corev1.PodTemplateSpec
	// revisions are oldest first, and end with the template in force.
	revisions []source
}

func (p *platform) readState(ctx context.Context, name rollout.Workload) (*state, error) {
	if g := p.guests[name.Kind]; g != nil {
		l, err := g.readLive(ctx, p, name)
		return l.state, err
	}
	object, err := p.read(ctx, name)
	if err != nil {
		return nil, err
	}
	s := &state{workload: trimWorkload(object), meta: object.(metav1.Object), spec: templateOf(object)}
	if s.revisions, err = p.api.sources(ctx, s.workload); err != nil {
		return nil, p.readError(err, "list", s.related(s.kind.revisions()))
	}
	if n := len(s.revisions); n == 0 || !s.revisions[n-1].runs(s.workload) {
		s.revisions = append(s.revisions, pending(s.workload, s.spec, s.revisions))
	}
	s.revisions[len(s.revisions)-1].template = s.template
	return s, nil
}

// readError explains a failed read. A missing right is a certain no.
func (p *platform) readError(err error, verb string, q query) error {
	if apierrors.IsForbidden(err) {
		return watchers.Refusal(missingRight(verb, q))
	}
	return p.api.explain(err, verb, q)
}

func (s *state) inForce() source { return s.revisions[len(s.revisions)-1] }

// numbered finds a revision by its number, present or former.
func (s *state) numbered(text string) (source, error) {
	number := parseNumber(text)
	for _, r := range s.revisions {
		if r.number == number || slices.Contains(r.formerly, number) {
			return r, nil
		}
	}
	return source{}, watchers.Refuse("Kubernetes has no revision %s of %s: kubectl rollout history lists those that it keeps", text, s.name)
}

func (p *platform) readPods(ctx context.Context, w *workload) ([]*pod, error) {
	all, _, err := list(ctx, p.api, w.related(pods), trimPod)
	if err != nil {
		return nil, p.readError(err, "list", w.related(pods))
	}
	return all, nil
}
