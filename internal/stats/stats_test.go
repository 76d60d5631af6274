package stats_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/stats"
	"github.com/rollcall/rollcall/rollout"
)

var start = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// at is a number of seconds into a day of the period.
func at(day, seconds int) time.Time {
	return start.AddDate(0, 0, day).Add(time.Duration(seconds) * time.Second)
}

type step struct {
	state  rollout.State
	second int
}

// tenDays is a history small enough to work out on paper.
func tenDays() stats.Report {
	tally := stats.NewTally(start, at(10, 0))
	play := func(r rollout.Rollout, name string, day, began int, steps ...step) {
		r.Workload, r.StartedAt = rollout.Workload{Cluster: "=prod", Namespace: "shop", Kind: "job", Name: name}, at(day, began)
		for _, s := range steps {
			r.PreviousState, r.State, r.ChangedAt = r.State, s.state, at(day, s.second)
			if s.state.Final() {
				r.EndedAt = r.ChangedAt
			}
			tally.Add(r)
		}
	}
	type r = rollout.Rollout
	committed := func(t time.Time) rollout.Origin { return rollout.Origin{CommitTime: t} }

	play(r{ID: "before"}, "a", -1, 0, step{rollout.Failed, 5})
	// A success in 10 s, an hour after its commit.
	play(r{ID: "a1", Origin: committed(at(0, 10-3600))}, "a", 0, 0, step{rollout.Progressing, 0}, step{rollout.Succeeded, 10})
	// Two failures in a row and a rollback: one restore, from 20 s to 320 s.
	play(r{ID: "a2"}, "a", 1, 0, step{rollout.Failing, 20}, step{rollout.Failed, 100})
	play(r{ID: "a3"}, "a", 1, 100, step{rollout.Failing, 110}, step{rollout.Failed, 200})
	play(r{ID: "a4", RollbackOf: "a3"}, "a", 1, 200, step{rollout.Succeeded, 320})
	// A success in 20 s that is rolled back: a failed change, restored 1,000 s after it began.
	play(r{ID: "a5"}, "a", 2, 0, step{rollout.Succeeded, 20})
	play(r{ID: "a6", RollbackOf: "a5"}, "a", 2, 990, step{rollout.Succeeded, 1000})
	// A fault that clears is no failure, and what is superseded or cancelled is no change.
	play(r{ID: "b1", Origin: committed(at(3, 30-7200))}, "b", 3, 0, step{rollout.Failing, 5}, step{rollout.Progressing, 15}, step{rollout.Succeeded, 30})
	play(r{ID: "b2"}, "b", 3, 40, step{rollout.Superseded, 50})
	play(r{ID: "b3"}, "b", 3, 50, step{rollout.Cancelled, 60})
	// A missed deadline that recovers: one change, both failed and deployed in 700 s, restored in 100 s.
	play(r{ID: "b4"}, "b", 4, 0, step{rollout.Failed, 600}, step{rollout.Succeeded, 700})
	// A failure that is never restored.
	play(r{ID: "c1"}, "c", 9, 0, step{rollout.Failed, 50})
	return tally.Report()
}

func TestFiguresOfAKnownHistory(t *testing.T) {
	report := tenDays()
	require.Equal(t, stats.Figures{
		Changes: 7, Deployments: 4, Failures: 5, Rollbacks: 2, PerDay: 0.4, FailureRate: new(5.0 / 7), Unrestored: 1,
		Restore:        new(stats.Seconds(300)), // of 100, 300 and 1,000
		DurationMedian: new(stats.Seconds(20)),  // of 10, 20, 30 and 700
		DurationP95:    new(stats.Seconds(700)),
		LeadTime:       new(stats.Seconds(3600)), // of 3,600 and 7,200
	}, report.Figures)
	require.Equal(t, "=prod/shop/job/b", report.Slowest[0].Workload)
	require.Equal(t, "=prod/shop/job/a", report.MostFailing[0].Workload)

	var good, failed []int
	for _, part := range report.Trend {
		good, failed = append(good, part.Good), append(failed, part.Failed)
	}
	require.Equal(t, []int{1, 0, 0, 1, 0, 0, 0, 0, 0, 0}, good)
	require.Equal(t, []int{0, 2, 1, 0, 1, 0, 0, 0, 0, 1}, failed)
}

func TestCSVHoldsNoFormula(t *testing.T) {
	csv := tenDays().CSV()
	require.Contains(t, csv, "\nall,7,4,5,2,0.400,0.714,1,300.000,20.000,700.000,3600.000\n")
	require.Contains(t, csv, "\n'=prod/shop/job/c,1,0,1,0,0.000,1.000,1,,,,\n")
}

func TestAnEmptyPeriod(t *testing.T) {
	report := stats.NewTally(start, start.Add(time.Second)).Report()
	require.Nil(t, report.FailureRate)
	require.Contains(t, report.Message("prod", time.UTC).Title.String(), "no rollout")
}
