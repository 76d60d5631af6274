package tracker

import (
	"hash/maphash"
	"slices"

	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// rest is the little that is kept in memory of a record that has succeeded and waits
// for nothing. Most signals concern such a workload, and need no read of the store.
type rest struct {
	known    watchers.Known
	unproven bool
	gist     uint64
}

// gist is what an observation can change in a record at rest, short of beginning a rollout.
type gist struct {
	Version            watchers.Version
	Preferences        watchers.Preferences
	Held, Key, Content string
	Labels             map[string]string `json:",omitempty"`
	Verbs              []watchers.Verb   `json:",omitempty"`
}

var gistSeed = maphash.MakeSeed()

func (g gist) hash() uint64 { return maphash.Bytes(gistSeed, encode(g)) }

// restOf returns nil for a record that is not at rest.
func restOf(rec *record.Record, known watchers.Known) *rest {
	t := rec.Current
	if known.State != rollout.Succeeded || known.Probation || known.Life != rec.Version.Life ||
		!rec.GoneAt.IsZero() || len(rec.Outbox) > 0 || slices.Contains(t.Offer.Verbs, watchers.Resume) {
		return nil
	}
	return &rest{known, t.Unproven, gist{rec.Version, rec.Preferences, rec.Held, t.Key, t.Content, t.Rollout.Labels, t.Offer.Verbs}.hash()}
}

// outlasts is true only if the machine would make nothing of obs.
func (r *rest) outlasts(obs watchers.Observation) bool {
	if len(obs.Verdicts) != 1 || !obs.LookAgain.IsZero() {
		return false
	}
	v := obs.Verdicts[0]
	return (v.Description == nil || r.known.Described) && (v.Unproven || !r.unproven) &&
		r.gist == gist{obs.Version, obs.Preferences, obs.Held, v.Key, v.Content, boundedLabels(obs.Labels), v.Verbs}.hash()
}
