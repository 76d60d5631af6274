package kubernetes

import (
	"context"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
)

// reconnect caps the wait at three seconds with jitter, where client-go's is a minute.
var reconnect = wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Cap: 2 * time.Second, Steps: math.MaxInt32}

const (
	// askAgain is how long a feed that lacks a right waits before it tries again.
	askAgain = 30 * time.Second
	// quickDenials are retried without that wait: a server that is starting denies everyone for a moment.
	quickDenials = 5
)

// feed is an informer that keeps nothing itself: client-go's reflector hands it
// objects, and it passes on what trim makes of them.
type feed[T any] struct {
	api   *api
	query query
	trim  func(runtime.Object) T
	// replace takes a complete list.
	replace     func(context.Context, []T) error
	put, remove func(T)
	// health takes nil when a watch begins, and each error of a list or watch.
	health func(error)
}

// run lists and watches until ctx ends.
func (f *feed[T]) run(ctx context.Context) {
	delay, denials := reconnect.DelayWithReset(clock.RealClock{}, time.Minute), 0
	for ctx.Err() == nil {
		backoff := reconnect
		err := cache.NewReflectorWithOptions(f, nil, f, cache.ReflectorOptions{Name: f.query.name, Backoff: &backoff}).ListAndWatchWithContext(ctx)
		pause := delay()
		if denials++; !apierrors.IsForbidden(err) {
			denials = 0
		} else if denials > quickDenials {
			pause = askAgain
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// ListWithContext delivers the list itself and gives the reflector only its
// version, since the reflector would gather every page before trimming any.
func (f *feed[T]) ListWithContext(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	items, version, err := list(ctx, f.api, f.query, f.trim)
	if err == nil {
		err = f.replace(ctx, items)
	}
	if err != nil && ctx.Err() == nil {
		f.health(err)
	}
	return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}, err
}

func (f *feed[T]) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	w, err := f.api.watch(ctx, f.query, options)
	if ctx.Err() == nil {
		f.health(err)
	}
	return w, err
}

// IsWatchListSemanticsUnSupported keeps the reflector to paged lists, which every server has.
func (f *feed[T]) IsWatchListSemanticsUnSupported() bool { return true }

// The rest completes cache.ListerWatcher and cache.ReflectorStore.

func (f *feed[T]) List(options metav1.ListOptions) (runtime.Object, error) {
	return f.ListWithContext(context.Background(), options)
}

func (f *feed[T]) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return f.WatchWithContext(context.Background(), options)
}

func (f *feed[T]) Add(object any) error { return f.Update(object) }

func (f *feed[T]) Update(object any) error {
	f.put(f.trim(object.(runtime.Object)))
	return nil
}

func (f *feed[T]) Delete(object any) error {
	f.remove(f.trim(object.(runtime.Object)))
	return nil
}

func (f *feed[T]) Replace([]any, string) error { return nil }

func (f *feed[T]) Resync() error { return nil }
