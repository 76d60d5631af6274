package soak

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/test/rig"
)

// role is the replicas that share a job.
type role struct {
	name     string
	replicas []*replica
	// leading is a metric that is 1 in the replica that does the job.
	leading string
	// atRest is how many goroutines they had between them before the first rollout.
	atRest float64
}

// replica is a process that is started again whenever it ends, as by an orchestrator.
type replica struct {
	*rig.Rollcall
	world *world
	name  string
	pid   atomic.Int64
	kills chan killing
	stop  func()
}

type killing struct {
	downFor time.Duration
	done    chan struct{}
}

func (w *world) newRole(name string, replicas int, leading string) *role {
	role := &role{name: name, leading: leading}
	for i := range replicas {
		r := &replica{world: w, name: fmt.Sprintf("%s-%d", name, i), kills: make(chan killing)}
		var err error
		r.Rollcall, err = rig.New(binary, w.t.TempDir())
		w.ok(err)
		w.t.Cleanup(r.keepLog)
		role.replicas = append(role.replicas, r)
	}
	w.roles = append(w.roles, role)
	return role
}

// keepLog puts the log where `go test -artifacts` keeps it, and shows its end after a failure.
func (r *replica) keepLog() {
	t, log := r.world.t, r.Log()
	if err := os.WriteFile(filepath.Join(t.ArtifactDir(), r.name+".log"), []byte(log), 0o600); err != nil {
		t.Error(err)
	}
	if t.Failed() {
		t.Logf("the log of %s ends:\n%s", r.name, log[max(0, len(log)-2000):])
	}
}

func (r *replica) start(sections ...string) {
	r.world.ok(r.Configure(sections...))
	r.stop = r.world.background(func(ctx context.Context) {
		for ctx.Err() == nil {
			if err := r.runOnce(ctx); err != nil {
				r.world.t.Errorf("%s: %v", r.name, err)
				loop.Sleep(ctx, time.Second)
			}
		}
	})
}

func (r *replica) runOnce(ctx context.Context) error {
	before := len(r.Log())
	if err := r.Launch(); err != nil {
		return err
	}
	r.pid.Store(int64(r.Process.PID()))
	select {
	case <-ctx.Done():
		return r.Stop()
	case k := <-r.kills:
		r.Kill()
		close(k.done)
		loop.Sleep(ctx, k.downFor)
	case <-r.Process.Exited():
		// A process that starts with no way to NATS says so and ends. No other exit is in order.
		if log := r.Log()[before:]; !strings.Contains(log, "cannot reach NATS") {
			return fmt.Errorf("it ended by itself:\n%s", log[max(0, len(log)-6000):])
		}
		loop.Sleep(ctx, 500*time.Millisecond)
	}
	return nil
}

// kill returns once the process is dead.
func (r *replica) kill(downFor time.Duration) {
	k := killing{downFor, make(chan struct{})}
	select {
	case r.kills <- k:
		<-k.done
	case <-r.world.ctx.Done():
	}
}

// freeze stops the process without its knowledge, as a paused machine does.
func (r *replica) freeze(d time.Duration) {
	pid := int(r.pid.Load())
	if syscall.Kill(pid, syscall.SIGSTOP) == nil {
		time.Sleep(d)
		_ = syscall.Kill(pid, syscall.SIGCONT) // fails only if it has ended
	}
}

// leader returns the replica that leads or, if none does within the wait for a chance, the first.
func (role *role) leader(ctx context.Context) *replica {
	ctx, cancel := context.WithTimeout(ctx, chance)
	defer cancel()
	for ; ctx.Err() == nil; loop.Sleep(ctx, 100*time.Millisecond) {
		for _, r := range role.replicas {
			if metrics, _ := r.metrics(ctx); metrics[role.leading] == 1 {
				return r
			}
		}
	}
	return role.replicas[0]
}

func (role *role) stop() {
	var stopping sync.WaitGroup
	for _, r := range role.replicas {
		stopping.Go(r.stop)
	}
	stopping.Wait()
}

func (w *world) awaitReady() {
	for _, role := range w.roles {
		for _, r := range role.replicas {
			w.eventually(func(ctx context.Context) error { _, err := r.Get(ctx, "/readyz"); return err })
		}
		if role.atRest == 0 {
			w.eventually(func(ctx context.Context) (err error) { role.atRest, err = role.sum(ctx, goroutines); return err })
		}
	}
}
