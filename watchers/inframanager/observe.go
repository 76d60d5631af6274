package inframanager

import (
	"context"
	"errors"

	"cloud.google.com/go/config/apiv1/configpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Observe implements watchers.Platform. Only the service's own NOT_FOUND or DELETED means gone.
func (p *platform) Observe(ctx context.Context, w rollout.Workload, known watchers.Known) (watchers.Observation, error) {
	l, err := p.locate(w)
	if err != nil {
		return watchers.Observation{Gone: true}, nil
	}
	e, listed := l.recall(w.Name)
	if listed && e.quiet(known) {
		o := e.outline()
		o.Verdicts = []watchers.Verdict{{Key: known.Key, Revision: known.Revision, Content: known.Content, State: known.State, Cause: known.Cause}}
		return o, nil
	}
	// The poll's summary saves a request for each deployment, but lacks a failed one's errors.
	s := snapshot{deployment: e.deployment, place: place{p.project, l.id}}
	summarized := listed && e.state != configpb.Deployment_FAILED
	if summarized {
		s.revisions, err = l.readRevisions(ctx, s.deployment)
	}
	if !summarized || err != nil || s.requestIsOpen() {
		s, err = p.read(ctx, w)
	}
	if errors.Is(err, watchers.ErrNotFound) {
		return watchers.Observation{Gone: true}, nil
	}
	if err != nil {
		return watchers.Observation{}, err
	}

	result := look{stamp: s.stamp, searched: s.applying() || s.requestIsOpen()}
	if result.searched {
		s.operation, err = l.follow(ctx, s.deployment, e.last)
		// A revision tells its own end. Only a write that has made none depends on its operation.
		if err != nil && s.requestIsOpen() && status.Code(err) != codes.PermissionDenied {
			return watchers.Observation{}, l.explain(err)
		} else if err != nil {
			p.log.Debug("cannot read the operation", "workload", w.String(), "error", l.explain(err))
		}
	}
	o := judge(s, known)
	result.operation, result.key, result.state = s.operation.GetName(), known.Key, known.State
	if n := len(o.Verdicts); n > 0 {
		result.key, result.state = o.Verdicts[n-1].Key, o.Verdicts[n-1].State
	}
	result.moving = o.Version.Generation == 0 || result.state == rollout.Progressing
	l.remember(w.Name, result)
	return o, nil
}

// quiet reports whether known already says all there is.
func (e entry) quiet(known watchers.Known) bool {
	if e.moving() || known.Life != e.version().Life || !known.Described {
		return false
	}
	if e.last.stamp == e.stamp {
		return e.last.key == known.Key && e.last.state == known.State
	}
	// This needs no earlier look, so a restart costs no request for a healthy deployment.
	return e.state == configpb.Deployment_ACTIVE && known.Key == e.latest && known.State == rollout.Succeeded && !e.requestedAfter(e.latest)
}

// read takes a snapshot from the service itself.
func (p *platform) read(ctx context.Context, w rollout.Workload) (s snapshot, err error) {
	l, err := p.locate(w)
	if err != nil {
		return s, err
	}
	if s.full, err = l.readDeployment(ctx, w.Name); err != nil {
		return s, err
	}
	s.deployment, s.place = summarize(s.full), place{p.project, l.id}
	s.revisions, err = l.readRevisions(ctx, s.deployment)
	return s, err
}

// Head implements watchers.Platform. Whoever asks is about to wait for that
// version, so news of one brings the next poll forward.
func (p *platform) Head(ctx context.Context, w rollout.Workload) (watchers.Version, error) {
	l, err := p.locate(w)
	if err != nil {
		return watchers.Version{}, err
	}
	full, err := l.readDeployment(ctx, w.Name)
	if err != nil {
		return watchers.Version{}, err
	}
	d := summarize(full)
	if e, _ := l.recall(w.Name); e.stamp != d.stamp {
		l.pollSoon()
	}
	return d.version(), nil
}

// Identity implements watchers.Platform.
func (p *platform) Identity(context.Context) (string, error) { return "projects/" + p.project, nil }
