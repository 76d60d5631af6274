// Package stats works out delivery statistics from state changes. It does no I/O.
// docs/commands.md defines each figure.
package stats

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/rollcall/rollcall/rollout"
)

const (
	day = 24 * time.Hour
	// MaxWorkloads is how many of the busiest workloads a Report lists.
	MaxWorkloads = 1000
	leaders      = 3
)

// Report is the statistics of one period.
type Report struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	Figures
	// Trend splits the period into equal parts, oldest first.
	Trend []Part `json:"trend"`
	// Slowest are those with the longest median duration, and MostFailing those with the most failed changes.
	Slowest     []Row `json:"slowest"`
	MostFailing []Row `json:"most_failing"`
	// Workloads are those with the most changes first, and Unlisted counts the rest.
	Workloads []Row `json:"workloads"`
	Unlisted  int   `json:"unlisted_workloads"`
}

// Figures are the statistics of some workloads. A figure with nothing to go on is null.
type Figures struct {
	Changes     int      `json:"changes"`
	Deployments int      `json:"deployments"`
	Failures    int      `json:"failed_changes"`
	Rollbacks   int      `json:"rollbacks"`
	PerDay      float64  `json:"deployments_per_day"`
	FailureRate *float64 `json:"change_failure_rate"`
	// Unrestored counts the workloads whose last failure has no success after it.
	Unrestored     int      `json:"unrestored"`
	Restore        *Seconds `json:"time_to_restore_median_seconds"`
	DurationMedian *Seconds `json:"duration_median_seconds"`
	DurationP95    *Seconds `json:"duration_p95_seconds"`
	LeadTime       *Seconds `json:"lead_time_median_seconds"`
}

// Seconds is a length of time.
type Seconds float64

// Duration converts s.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// Row is one workload's figures.
type Row struct {
	Workload string `json:"workload"`
	Figures
}

// Part counts the changes that ended in one part of the period.
type Part struct {
	Start  time.Time `json:"start"`
	Good   int       `json:"good"`
	Failed int       `json:"failed"`
}

// change is a rollout that is not a rollback, reduced to what the figures need.
type change struct {
	started, ended    time.Time
	succeeded, failed bool
	// lead is zero with no commit time.
	lead time.Duration
}

// history is what one workload's figures are made from.
type history struct {
	changes   []change
	restores  []time.Duration
	rollbacks int
	// latest is the rollout that the last of changes stands for.
	latest rollout.ID
	// failing is the last rollout seen failing, and failingSince when that began.
	failing      rollout.ID
	failingSince time.Time
	// brokenSince is when the failure that has yet to be restored began.
	brokenSince time.Time
	unrestored  int
}

// Tally gathers one period's state changes. Its memory grows by a few words for each rollout.
type Tally struct {
	since, until time.Time
	histories    map[rollout.Workload]*history
}

// NewTally returns an empty tally of a period.
func NewTally(since, until time.Time) *Tally {
	return &Tally{since: since, until: until, histories: map[rollout.Workload]*history{}}
}

// Counts reports whether a change to a state bears on any figure.
func Counts(s rollout.State) bool { return s.Final() || s == rollout.Failing }

// Add takes a state change. Each workload's must come in order.
func (t *Tally) Add(r rollout.Rollout) {
	if at := cmp.Or(r.EndedAt, r.ChangedAt); at.Before(t.since) || at.After(t.until) || !Counts(r.State) || r.Workload.IsPlan() {
		return
	}
	h := t.histories[r.Workload]
	if h == nil {
		h = &history{}
		t.histories[r.Workload] = h
	}
	if r.State.Bad() && h.failing != r.ID {
		h.failing, h.failingSince = r.ID, cmp.Or(r.EndedAt, r.ChangedAt)
	}
	if r.State.Final() {
		h.end(r)
	}
}

func (h *history) end(r rollout.Rollout) {
	rollback := r.RollbackOf != "" && !r.Reapplied
	// Only failed leads to another final state, so such a rollout is counted already.
	recovered := r.PreviousState == rollout.Failed && h.failing == r.ID
	switch {
	case rollback && !recovered:
		h.rollbacks++
		if r.RollbackOf == h.latest {
			undone := &h.changes[len(h.changes)-1]
			undone.failed, h.brokenSince = true, cmp.Or(h.brokenSince, undone.started)
		}
	case !rollback && !recovered:
		h.changes, h.latest = append(h.changes, change{started: r.StartedAt, ended: r.EndedAt, failed: r.State == rollout.Failed}), r.ID
	}
	if r.State == rollout.Failed {
		h.brokenSince = cmp.Or(h.brokenSince, h.failingSince)
	}
	if r.State != rollout.Succeeded {
		return
	}
	if !h.brokenSince.IsZero() {
		h.restores, h.brokenSince = append(h.restores, r.EndedAt.Sub(h.brokenSince)), time.Time{}
	}
	if r.ID == h.latest {
		c := &h.changes[len(h.changes)-1]
		c.succeeded, c.ended = true, r.EndedAt
		if committed := r.Origin.CommitTime; !committed.IsZero() && committed.Before(r.EndedAt) {
			c.lead = r.EndedAt.Sub(committed)
		}
	}
}

// Report works out the figures.
func (t *Tally) Report() Report {
	report := Report{Since: t.since, Until: t.until, Workloads: []Row{}}
	var all history
	for w, h := range t.histories {
		if !h.brokenSince.IsZero() {
			h.unrestored = 1
		}
		if row := (Row{w.String(), t.figures(h)}); row.Changes+row.Rollbacks > 0 {
			report.Workloads = append(report.Workloads, row)
		}
		all.changes, all.restores = append(all.changes, h.changes...), append(all.restores, h.restores...)
		all.rollbacks, all.unrestored = all.rollbacks+h.rollbacks, all.unrestored+h.unrestored
	}
	report.Figures, report.Trend = t.figures(&all), t.trend(all.changes)
	rows := report.Workloads
	report.Slowest = top(rows, leaders, func(r Row) float64 { return float64(*cmp.Or(r.DurationMedian, new(Seconds))) })
	report.MostFailing = top(rows, leaders, func(r Row) float64 { return float64(r.Failures) })
	report.Workloads = top(rows, MaxWorkloads, func(r Row) float64 { return float64(r.Changes + 1) })
	report.Unlisted = len(rows) - len(report.Workloads)
	return report
}

// top returns the n rows that score highest, leaving out those that score nothing.
func top(rows []Row, n int, score func(Row) float64) []Row {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return score(r) == 0 })
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(score(b), score(a)), cmp.Compare(a.Workload, b.Workload))
	})
	return rows[:min(len(rows), n)]
}

func (t *Tally) figures(h *history) Figures {
	f := Figures{Rollbacks: h.rollbacks, Unrestored: h.unrestored, Restore: percentile(h.restores, 50)}
	var durations, leads []time.Duration
	for _, c := range h.changes {
		if c.succeeded || c.failed {
			f.Changes++
		}
		if c.failed {
			f.Failures++
		}
		if c.succeeded {
			durations = append(durations, c.ended.Sub(c.started))
		}
		if c.lead > 0 {
			leads = append(leads, c.lead)
		}
	}
	f.Deployments = len(durations)
	f.PerDay = float64(f.Deployments) * float64(day) / float64(t.until.Sub(t.since))
	if f.Changes > 0 {
		f.FailureRate = new(float64(f.Failures) / float64(f.Changes))
	}
	f.DurationMedian, f.DurationP95, f.LeadTime = percentile(durations, 50), percentile(durations, 95), percentile(leads, 50)
	return f
}

// percentile is by nearest rank, so it is always a value that occurred.
func percentile(values []time.Duration, p float64) *Seconds {
	if len(values) == 0 {
		return nil
	}
	slices.Sort(values)
	return new(Seconds(values[int(math.Ceil(p*float64(len(values))/100))-1].Seconds()))
}

func (t *Tally) trend(changes []change) []Part {
	const most = 31
	period := t.until.Sub(t.since)
	width := period / most
	for _, round := range []time.Duration{time.Minute, 5 * time.Minute, time.Hour, 6 * time.Hour, day, 7 * day, 30 * day} {
		if round*most >= period {
			width = round
			break
		}
	}
	parts := make([]Part, (period+width-1)/width)
	for i := range parts {
		parts[i].Start = t.since.Add(time.Duration(i) * width)
	}
	for _, c := range changes {
		switch part := &parts[min(int(c.ended.Sub(t.since)/width), len(parts)-1)]; {
		case c.failed:
			part.Failed++
		case c.succeeded:
			part.Good++
		}
	}
	return parts
}
