// Package freeze keeps the periods in which changes are not wanted: those that
// people declare, and the recurring windows of the configuration.
package freeze

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/scope"
	"github.com/rollcall/rollcall/rollout"
)

// Freeze is one period for one scope.
type Freeze struct {
	// ID is empty for a recurring window.
	ID     string        `json:"id,omitempty"`
	Scope  scope.Scope   `json:"scope"`
	Reason string        `json:"reason"`
	Until  time.Time     `json:"until"`
	By     record.Person `json:"by,omitzero"`
}

// MaxDeclared is how many declared freezes can be in force at once.
const MaxDeclared = 500

// ErrTooMany means that MaxDeclared freezes are in force.
var ErrTooMany = errors.New("500 freezes are in force, which is the limit; lift some, or freeze a wider scope")

// stored is every freeze, as one value, so that agents see the hub's windows too.
type stored struct {
	Declared []Freeze        `json:"declared,omitempty"`
	Windows  []config.Window `json:"windows,omitempty"`
}

const key = "all"

// Board is a process's view of the freezes.
type Board struct {
	bucket bus.Bucket[stored]
	ready  chan struct{}

	mu   sync.Mutex
	seen stored
}

// NewBoard returns a board that is empty until Run has caught up.
func NewBoard(b *bus.Bus) *Board {
	return &Board{bucket: bus.NewBucket[stored](b, "freezes"), ready: make(chan struct{})}
}

// Run keeps the board current until ctx ends.
func (b *Board) Run(ctx context.Context) error {
	return b.bucket.Watch(ctx, func(_ string, s *stored) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.seen = stored{}
		if s != nil {
			b.seen = *s
		}
	}, func() { close(b.ready) })
}

// Ready is closed once Run has caught up.
func (b *Board) Ready() <-chan struct{} { return b.ready }

// Seen returns the freezes in force, as last seen by Run.
func (b *Board) Seen(now time.Time) List {
	b.mu.Lock()
	seen := b.seen
	b.mu.Unlock()
	return seen.inForce(now)
}

// Read returns the freezes in force from the store itself, for decisions.
func (b *Board) Read(ctx context.Context, now time.Time) (List, error) {
	s, _, err := b.read(ctx)
	return s.inForce(now), err
}

// Declare adds a freeze. Repeating it changes nothing.
func (b *Board) Declare(ctx context.Context, f Freeze) error {
	return b.change(ctx, func(s *stored) error {
		s.Declared = slices.DeleteFunc(s.Declared, func(old Freeze) bool { return old.ID == f.ID || time.Now().After(old.Until) })
		if len(s.Declared) >= MaxDeclared {
			return ErrTooMany
		}
		s.Declared = append(s.Declared, f)
		return nil
	})
}

// Lift removes declared freezes.
func (b *Board) Lift(ctx context.Context, lifted List) error {
	return b.change(ctx, func(s *stored) error {
		s.Declared = slices.DeleteFunc(s.Declared, func(f Freeze) bool { return lifted.Has(f.ID) })
		return nil
	})
}

// SetWindows replaces the recurring windows.
func (b *Board) SetWindows(ctx context.Context, windows []config.Window) error {
	return b.change(ctx, func(s *stored) error {
		s.Windows = windows
		return nil
	})
}

func (b *Board) read(ctx context.Context) (stored, uint64, error) {
	s, revision, err := b.bucket.Get(ctx, key)
	if errors.Is(err, bus.ErrNotFound) {
		err = nil
	}
	return s, revision, err
}

func (b *Board) change(ctx context.Context, edit func(*stored) error) error {
	for {
		s, revision, err := b.read(ctx)
		if err != nil {
			return err
		}
		before, _ := json.Marshal(s)
		if err := edit(&s); err != nil {
			return err
		}
		if after, _ := json.Marshal(s); slices.Equal(before, after) {
			return nil
		}
		if _, err = b.bucket.Put(ctx, key, s, revision); !errors.Is(err, bus.ErrConflict) {
			return err
		}
	}
}

func (s stored) inForce(now time.Time) List {
	var list List
	for _, f := range s.Declared {
		if now.Before(f.Until) {
			list = append(list, f)
		}
	}
	for _, w := range s.Windows {
		if until, open := windowEnd(w, now); open {
			list = append(list, Freeze{Scope: w.Match, Reason: w.Reason, Until: until})
		}
	}
	slices.SortStableFunc(list, func(a, b Freeze) int { return b.Until.Compare(a.Until) })
	return list
}

// windowEnd returns the end of the window's latest opening, if that is still open.
// It reckons in what the zone's clocks show, so a window ends at its usual hour
// on the day that they change, and opens even if they skip its start.
func windowEnd(w config.Window, now time.Time) (until time.Time, open bool) {
	schedule, err := cron.ParseStandard("CRON_TZ=UTC " + strings.TrimSpace(w.Start))
	zone, zoneErr := time.LoadLocation(w.TimeZone)
	if err != nil || zoneErr != nil {
		// The configuration was checked when it was read.
		return until, false
	}
	_, offset := now.In(zone).Zone()
	shown, length := now.UTC().Add(time.Duration(offset)*time.Second), time.Duration(w.For)
	var end time.Time
	for start := schedule.Next(shown.Add(-length)); !start.IsZero() && !start.After(shown); start = schedule.Next(start) {
		end, open = start.Add(length), true
	}
	if !open {
		return until, false
	}
	until = time.Date(end.Year(), end.Month(), end.Day(), end.Hour(), end.Minute(), end.Second(), 0, zone)
	if !until.After(now) {
		// The clocks skip or repeat that hour.
		until = now.Add(end.Sub(shown))
	}
	return until.UTC(), true
}

// List is freezes in force, those that last longest first.
type List []Freeze

// On returns the longest freeze that covers a workload, or nil.
func (l List) On(w rollout.Workload, labels map[string]string) *rollout.Freeze {
	for _, f := range l {
		if f.Scope.Matches(w, labels) {
			return &rollout.Freeze{Reason: f.Reason, Until: f.Until.UTC()}
		}
	}
	return nil
}

// Has reports whether the list holds a declared freeze.
func (l List) Has(id string) bool {
	return slices.ContainsFunc(l, func(f Freeze) bool { return f.ID == id })
}
