package kubernetes

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// platform is one cluster.
type platform struct {
	api     *api
	cluster string
	// namespaces is empty for all, and home is the context's own.
	namespaces []string
	home       string
	// guests are the custom kinds, by Workload.Kind.
	guests     map[string]*guest
	log        *slog.Logger
	libraryLog klog.Logger

	session atomic.Pointer[session]
	warned  sync.Map
}

func (p *platform) Watch(ctx context.Context, sink watchers.Sink) {
	s := newSession(klog.NewContext(ctx, p.libraryLog), p, sink)
	p.session.Store(s)
	s.run()
	p.session.CompareAndSwap(s, nil)
}

func (p *platform) Relist() {
	if s := p.session.Load(); s != nil {
		s.relist()
	}
}

func (p *platform) Observe(ctx context.Context, w rollout.Workload, known watchers.Known) (watchers.Observation, error) {
	s := p.session.Load()
	if s == nil {
		return watchers.Observation{}, errors.New("the cluster is not being watched")
	}
	if v := s.visits[w.Kind]; v != nil {
		return v.observe(ctx, w, known)
	}
	return s.observe(ctx, w, known)
}

func (p *platform) Head(ctx context.Context, w rollout.Workload) (watchers.Version, error) {
	if g := p.guests[w.Kind]; g != nil {
		return g.head(ctx, p, w)
	}
	object, err := p.read(ctx, w)
	if err != nil {
		return watchers.Version{}, err
	}
	return trimWorkload(object).version(), nil
}

// Identity rests on the UID of kube-system, which lasts as long as its cluster.
func (p *platform) Identity(ctx context.Context) (string, error) {
	var system corev1.Namespace
	err := p.api.request(http.MethodGet, namespaces, "").Name("kube-system").Timeout(requestTimeout).Do(ctx).Into(&system)
	switch {
	case apierrors.IsForbidden(err), apierrors.IsNotFound(err):
		return "", nil
	case err != nil:
		return "", p.api.explain(err, "get", query{resource: namespaces})
	}
	return string(system.UID), nil
}

// read fetches a whole workload. It lists by name, which needs no more rights than watching.
func (p *platform) read(ctx context.Context, w rollout.Workload) (runtime.Object, error) {
	k := kind(w.Kind)
	if k.title() == "" {
		return nil, watchers.ErrNotFound
	}
	return p.readNamed(ctx, k.resource(), true, w)
}

func (p *platform) readNamed(ctx context.Context, r resource, namespaced bool, w rollout.Workload) (runtime.Object, error) {
	if namespaced != (len(validation.IsDNS1123Label(w.Namespace)) == 0) || len(validation.IsDNS1123Subdomain(w.Name)) > 0 {
		return nil, watchers.ErrNotFound
	}
	q := named(r, w.Namespace, w.Name)
	found, _, err := list(ctx, p.api, q, func(object runtime.Object) runtime.Object { return object })
	switch {
	case err != nil:
		return nil, p.readError(err, "list", q)
	case len(found) == 0:
		return nil, watchers.ErrNotFound
	}
	return found[0], nil
}

func (p *platform) nameOf(w *workload) rollout.Workload {
	return rollout.Workload{Cluster: p.cluster, Platform: platformName, Namespace: w.namespace, Kind: string(w.kind), Name: w.name}
}

// places returns the namespaces to follow, in which "" stands for all.
func (p *platform) places() []string {
	if len(p.namespaces) == 0 {
		return []string{""}
	}
	return p.namespaces
}

func (p *platform) warnOnce(line string) {
	if _, warned := p.warned.LoadOrStore(line, true); !warned {
		p.log.Warn(line)
	}
}
