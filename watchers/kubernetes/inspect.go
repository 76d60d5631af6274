package kubernetes

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// maxLogRead bounds what is read in search of the end of a log with very long lines.
const maxLogRead = 4 << 20

var _ watchers.Inspector = (*platform)(nil)

// podsAt returns the pods of one revision, unhealthy ones first.
func (p *platform) podsAt(ctx context.Context, w rollout.Workload, number string) ([]*pod, error) {
	s, err := p.readState(ctx, w)
	if err != nil {
		return nil, err
	}
	r, err := s.numbered(number)
	if err != nil {
		return nil, nil // A revision that is no longer kept has no pods.
	}
	all, err := p.readPods(ctx, s.workload)
	all = slices.DeleteFunc(all, func(candidate *pod) bool { return !candidate.of(r.revision) })
	rank := func(p *pod) int {
		switch {
		case p.terminating:
			return 1
		case p.ready:
			return 2
		}
		return 0
	}
	slices.SortFunc(all, func(a, b *pod) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.restarts, a.restarts), cmp.Compare(a.name, b.name))
	})
	return all, err
}

func (p *platform) Instances(ctx context.Context, w rollout.Workload, revision string) ([]watchers.Instance, error) {
	all, err := p.podsAt(ctx, w, revision)
	var instances []watchers.Instance
	for _, one := range all {
		instances = append(instances, watchers.Instance{
			ID: one.name, Node: one.node, Status: one.status(), Ready: one.ready, Restarts: int(one.restarts), CreatedAt: one.created,
		})
	}
	return instances, err
}

// status is much what kubectl get pods shows.
func (p *pod) status() string {
	switch {
	case p.terminating:
		return "Terminating"
	case p.unschedulable != "":
		return corev1.PodReasonUnschedulable
	}
	for _, c := range p.containers {
		status := c.waiting
		if c.stopped {
			status = c.exit.reason
		}
		switch {
		case status != "" && c.init:
			return "Init:" + status
		case status != "":
			return status
		}
	}
	return string(p.phase)
}

func (p *platform) Logs(ctx context.Context, w rollout.Workload, revision string, lines int) (watchers.Logs, error) {
	if g := p.guests[w.Kind]; g != nil && g.ReplicaSet == nil {
		return watchers.Logs{}, watchers.Refuse("rollcall follows no pods for kind %s, so there is no log to show", g.Title)
	}
	all, err := p.podsAt(ctx, w, revision)
	if err != nil {
		return watchers.Logs{}, err
	}
	// A crash says more than a container that is merely not ready.
	crashed := func(c container) bool { return c.exit != nil }
	unready := func(c container) bool { return !c.ready && !c.runningSince.IsZero() }
	for _, failed := range []func(container) bool{crashed, unready} {
		for _, one := range all {
			if i := slices.IndexFunc(one.containers, failed); i >= 0 {
				return p.tail(ctx, w.Namespace, one.name, one.containers[i], lines)
			}
		}
	}
	return watchers.Logs{}, watchers.Refuse("no container of revision %s has run and failed, so there is no log to show", revision)
}

func (p *platform) tail(ctx context.Context, namespace, name string, c container, lines int) (watchers.Logs, error) {
	options := corev1.PodLogOptions{Container: c.name, Previous: c.exit != nil && !c.stopped, TailLines: new(int64(max(lines, 1))), LimitBytes: new(int64(maxLogRead))}
	stream, err := p.api.request(http.MethodGet, pods, namespace).Name(name).SubResource("log").
		VersionedParams(&options, p.api.params).Timeout(requestTimeout).Stream(ctx)
	var data []byte
	if err == nil {
		defer stream.Close()
		data, err = io.ReadAll(stream)
	}
	switch {
	case apierrors.IsBadRequest(err), apierrors.IsNotFound(err):
		return watchers.Logs{}, watchers.Refuse("the log of %s in pod %s is gone: ask again after its next attempt", c.title(), name)
	case err != nil:
		return watchers.Logs{}, p.readError(err, "get", query{resource: resource{name: "pods/log"}, namespace: namespace})
	case len(data) == 0:
		return watchers.Logs{}, watchers.Refuse("%s in pod %s wrote nothing", c.title(), name)
	}
	text := strings.ToValidUTF8(string(data[max(len(data)-watchers.MaxLogBytes, 0):]), "")
	return watchers.Logs{Instance: name, Part: c.name, Text: text}, nil
}
