package slack

import (
	"slices"

	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/notify/internal/plain"
	"github.com/rollcall/rollcall/rollout"
)

// slim shortens the text of an update that a workload's author controls. Slack
// could not show more, and a document holds several rollouts.
func slim(u record.Update) record.Update {
	const long, short, many = 2000, 300, 100
	clip := func(limit int, texts ...*string) {
		for _, text := range texts {
			*text = plain.Clip(*text, limit)
		}
	}
	r := &u.Rollout
	for _, cause := range []**rollout.Cause{&r.Cause, &r.Relapse} {
		if *cause != nil {
			*cause = &rollout.Cause{Reason: plain.Clip((*cause).Reason, short), Message: plain.Clip((*cause).Message, long)}
		}
	}
	r.Changes = slices.Clone(r.Changes[:min(len(r.Changes), many)])
	for i := range r.Changes {
		c := &r.Changes[i]
		clip(short, &c.Part, &c.Name, &c.From, &c.To)
	}
	r.Images = slices.Clone(r.Images[:min(len(r.Images), many)])
	for i := range r.Images {
		clip(short, &r.Images[i])
	}
	clip(long, &r.Progress.Note, &r.Origin.Note, &r.Origin.CommitURL, &r.Origin.PipelineURL)
	clip(short, &r.Origin.Actor, &r.Origin.Tool, &u.Preferences.Channel, &u.Preferences.Mute, &u.Preferences.AutoRollback)
	labels := make(map[string]string, len(r.Labels))
	for key, value := range r.Labels {
		if len(labels) < many && len(key)+len(value) < 2*short {
			labels[key] = value
		}
	}
	r.Labels = labels
	return u
}
