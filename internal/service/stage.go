package service

import (
	"context"
	"sync"
)

// stage is a set of goroutines that stop together. Stages stop in the reverse
// of the order in which they began, so each drains into those before it.
type stage struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	fail    context.CancelCauseFunc
}

// newStage returns a stage that only stop ends. An error in it is passed to fail.
func newStage(ctx context.Context, fail context.CancelCauseFunc) *stage {
	s := &stage{fail: fail}
	s.ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return s
}

func (s *stage) run(work func(context.Context) error) {
	s.running.Go(func() {
		if err := work(s.ctx); err != nil && s.ctx.Err() == nil {
			s.fail(err)
		}
	})
}

func (s *stage) stop() {
	s.cancel()
	s.running.Wait()
}
