package tracker

import (
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/watchers"
)

// withUndo reports whether what is in force was put there by a rollback. If the
// record has yet to learn of that, the copy returned knows what was rolled back
// from, so that a second rollback, moments after the first, does not go back to it.
func withUndo(rec record.Record, revisions []watchers.Revision) (_ record.Record, rolledBack bool) {
	c := rec.Current
	if c == nil || len(revisions) == 0 || rec.Held != "" {
		return rec, false
	}
	inForce := revisions[0].Content
	if c.Content == inForce {
		return rec, c.Rollout.RollbackOf != "" && !c.Rollout.Reapplied
	}
	asked := rec.Request != nil && rec.Request.Rollout == c.Rollout.ID && rec.Request.Content == inForce
	if !asked && rec.HealthOf(inForce) != record.Good {
		return rec, false
	}
	undone := c.Outcome()
	if undone.Health != record.Bad {
		undone.Health = record.RolledBack
	}
	rec.Current, rec.Past = nil, append([]record.Outcome{undone}, rec.Past...)
	return rec, true
}

// chooseTarget picks the revision that a rollback restores: the one asked for,
// or else the last good one. revisions are newest first, and the first is in force.
func chooseTarget(rec record.Record, revisions []watchers.Revision, asked string) (watchers.Revision, error) {
	if len(revisions) < 2 {
		return watchers.Revision{}, watchers.Refuse("%s has no earlier revision to roll back to", rec.Workload.Name)
	}
	current, earlier := revisions[0], revisions[1:]
	if asked == "" {
		good, known := rec.LastGood(current.Content)
		if !known {
			return current, watchers.Refuse("no earlier revision of %s is known to be good; %s", rec.Workload.Name, choices(current, earlier))
		}
		target, kept := holding(earlier, good.Content)
		if !kept {
			return current, watchers.Refuse("the last good revision of %s, %s, is no longer kept by its platform; %s", rec.Workload.Name, good.Revision, choices(current, earlier))
		}
		return target, nil
	}
	i := slices.IndexFunc(revisions, func(r watchers.Revision) bool { return r.Number == asked || slices.Contains(r.Formerly, asked) })
	if i < 0 {
		return current, watchers.Refuse("%s has no revision %s to restore; %s", rec.Workload.Name, asked, choices(current, earlier))
	}
	target := revisions[i]
	if target.Content == current.Content {
		return current, watchers.Refuse("%s already runs what revision %s ran", rec.Workload.Name, asked)
	}
	if original, _ := holding(earlier, target.Content); target.CountsOnly && !original.CountsOnly {
		return current, watchers.Refuse("revision %s only changed counts, which a rollback leaves alone; use --to %s for what it ran", asked, original.Number)
	}
	return target, nil
}

// holding returns the newest revision that introduced content. If the platform
// has dropped that, a rescaling of it holds the same specification.
func holding(revisions []watchers.Revision, content string) (target watchers.Revision, found bool) {
	for _, r := range revisions {
		if r.Content != content {
			continue
		}
		if !r.CountsOnly {
			return r, true
		}
		target, found = r, true
	}
	return target, found
}

func choices(current watchers.Revision, earlier []watchers.Revision) string {
	var numbers []string
	for _, r := range earlier {
		if best, _ := holding(earlier, r.Content); r.Content != current.Content && best.Number == r.Number {
			numbers = append(numbers, r.Number)
		}
	}
	if len(numbers) == 0 {
		return "every revision that is kept runs the same as now"
	}
	return "choose one with --to: " + strings.Join(numbers, ", ")
}
