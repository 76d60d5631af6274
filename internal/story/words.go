// Package story words rollouts for people. Delivery and commands share it, so
// a rollout reads the same in its thread, in a status and in a terminal.
package story

import (
	"fmt"
	"time"

	"github.com/rollcall/rollcall/rollout"
)

var wording = map[rollout.State]struct{ icon, phrase string }{
	rollout.Progressing:       {"🔵", "is rolling out"},
	rollout.Paused:            {"⏸️", "is paused"},
	rollout.AwaitingPromotion: {"🟡", "is awaiting promotion"},
	rollout.Failing:           {"🔴", "is failing"},
	rollout.Failed:            {"❌", "failed"},
	rollout.Succeeded:         {"✅", "succeeded"},
	rollout.Superseded:        {"⏭️", "was superseded"},
	rollout.Cancelled:         {"🚫", "was cancelled"},
}

// Icon returns a state's emoji.
func Icon(s rollout.State) string { return wording[s].icon }

// Mark returns a rollout's emoji: its state's, unless it has crashed since it succeeded.
func Mark(r rollout.Rollout) string {
	if r.Relapse != nil {
		return Icon(rollout.Failing)
	}
	return Icon(r.State)
}

// Phrase returns what follows a workload's name: "is failing", "succeeded".
func Phrase(s rollout.State) string { return wording[s].phrase }

// Span words a length of time in its two largest units.
func Span(d time.Duration) string {
	if d < time.Second {
		return "under 1 s"
	}
	const day = 24 * time.Hour
	switch d = d.Round(time.Second); {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return twoUnits(d/time.Minute, "min", d%time.Minute/time.Second, "s")
	case d < day:
		return twoUnits(d/time.Hour, "h", d%time.Hour/time.Minute, "min")
	}
	return twoUnits(d/day, "d", d%day/time.Hour, "h")
}

func twoUnits(large time.Duration, largeUnit string, small time.Duration, smallUnit string) string {
	if small == 0 {
		return fmt.Sprintf("%d %s", large, largeUnit)
	}
	return fmt.Sprintf("%d %s %d %s", large, largeUnit, small, smallUnit)
}

// Ago words how long before now something happened.
func Ago(then, now time.Time) string {
	d := now.Sub(then)
	switch {
	case d < time.Second:
		return "just now"
	case d > time.Minute:
		d = d.Truncate(time.Minute)
	}
	return Span(d) + " ago"
}

// Clock words a moment so that it reads the same in every time zone.
func Clock(t time.Time) string { return t.UTC().Format("Mon 2 Jan 15:04 UTC") }

// Count returns "1 pod" or "3 pods".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
