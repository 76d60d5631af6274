package record

import "github.com/rollcall/rollcall/rollout"

// Outcome sums up the rollout as it stands.
func (t Tracked) Outcome() Outcome {
	r := t.Rollout
	o := Outcome{
		ID: r.ID, PlatformID: r.PlatformID, Life: t.Life, Revision: r.Revision, Content: t.Content,
		State: r.State, Images: r.Images, StartedAt: r.StartedAt, EndedAt: r.EndedAt, Relapse: r.Relapse,
	}
	switch {
	case r.State.Bad() || r.Relapse != nil:
		o.Health = Bad
	case r.State == rollout.Succeeded && !t.Unproven:
		o.Health = Good
	}
	return o
}

// Outcomes returns the current rollout and those before it, newest first.
func (r Record) Outcomes() []Outcome {
	if r.Current == nil {
		return r.Past
	}
	return append([]Outcome{r.Current.Outcome()}, r.Past...)
}

// HealthOf returns what the latest rollout that showed anything about a revision showed.
func (r Record) HealthOf(content string) Health {
	for _, o := range r.Outcomes() {
		if o.Content == content && o.Health != Unknown {
			return o.Health
		}
	}
	return Unknown
}

// LastGood returns the latest rollout of a revision that is known to be good
// and runs something other than content.
func (r Record) LastGood(content string) (Outcome, bool) {
	for _, o := range r.Outcomes() {
		if o.Life == r.Version.Life && o.Content != content && r.HealthOf(o.Content) == Good {
			return o, true
		}
	}
	return Outcome{}, false
}

// Update returns where the current rollout stands, as a plain update.
func (r Record) Update() Update {
	return Update{Serial: r.Serial, At: r.Current.Rollout.ChangedAt, Rollout: r.Current.Rollout, Preferences: r.Preferences, Offer: r.Current.Offer}
}
