package slack

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/notify"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// These bound a document.
const (
	keptThreads = 4  // when Slack is up to date
	maxThreads  = 32 // when it is not
	maxRollouts = 6
	maxReplies  = 12
	maxBytes    = 512 << 10
)

// fold applies an update whose routes give channels, and reports whether d changed.
func (d *document) fold(u record.Update, channels []notify.Channel) bool {
	if u.Serial <= d.Serial {
		return false
	}
	t, known := d.place(u, len(channels) > 0)
	if t == nil && len(d.Threads) == 0 {
		return false
	}
	d.Serial = u.Serial
	if !known && (u.StateChanged || !u.Rollout.State.Final()) {
		d.outdate(t)
	}
	if t == nil {
		return true
	}
	t.At, t.Serial, t.Preferences = u.At, u.Serial, u.Preferences
	if t.current().ID == u.Rollout.ID {
		t.Offer = u.Offer
	}
	t.Notable = t.Notable || notify.Troubled(u.Rollout) || u.Note != nil
	t.tell(u, !known)
	t.reach(channels, u.At, u.Serial-1)
	t.revise()
	return true
}

// adopt gives a thread to a rollout that was under way before the feed was
// followed. The feed may still hold the update that u repeats.
func (d *document) adopt(u record.Update, channels []notify.Channel) bool {
	if u.Serial < d.Serial {
		return false
	}
	serial := d.Serial
	d.Serial, u.Serial = 0, max(u.Serial, 1)
	changed := d.fold(u, channels)
	d.Serial = serial
	return changed
}

// place puts u's rollout in its thread, and reports whether it was there
// already. It starts a thread only for a routed rollout that there is news of.
func (d *document) place(u record.Update, routed bool) (_ *thread, known bool) {
	r := u.Rollout
	for _, t := range d.Threads {
		if i := slices.IndexFunc(t.Rollouts, func(held rollout.Rollout) bool { return held.ID == r.ID }); i >= 0 {
			t.Rollouts[i] = r
			return t, true
		}
	}
	for _, t := range d.Threads {
		if follows := t.current().ID; follows != "" && r.PartOf == "" && (follows == r.RollbackOf || follows == r.RetryOf) {
			t.Rollouts, t.Outdated = last(append(t.Rollouts, r), maxRollouts), false
			return t, false
		}
	}
	if !routed || r.State.Final() && !u.StateChanged && u.Note == nil {
		return nil, false
	}
	t := &thread{ID: string(r.ID), Rollouts: []rollout.Rollout{r}}
	d.Threads = append(d.Threads, t)
	return t, false
}

// outdate takes the buttons from every thread but the newest.
func (d *document) outdate(newest *thread) {
	for _, t := range d.Threads {
		if t != newest && !t.Outdated {
			t.Outdated, t.Offer = true, record.Offer{}
			t.revise()
		}
	}
}

// tell queues the reply that u calls for, if any.
func (t *thread) tell(u record.Update, first bool) {
	said := first && t.Announced && u.Rollout.State == rollout.Progressing
	t.Announced = t.Announced && !first
	if u.Note == nil && (!u.StateChanged || said) {
		return
	}
	r := reply{Serial: u.Serial, At: u.At, Message: story.Reply(u)}
	if u.StateChanged {
		r.State, r.Alarm = u.Rollout.State, alarm(&u.Rollout)
	}
	if u.Note != nil {
		switch u.Note.Kind {
		case record.Acted:
			r.Lasting, r.Acted = true, true
			t.Announced = u.Note.Verb == watchers.Rollback
		case record.Relapsed:
			r.Alarm = string(u.Rollout.ID) + relapseSuffix
		case record.Reminder:
		default:
			r.Lasting = true
		}
	}
	t.Replies = last(append(t.Replies, r), maxReplies)
}

// reach adds the channels that the thread is not in yet. They are owed the replies after the given serial.
func (t *thread) reach(channels []notify.Channel, now time.Time, after uint64) {
	for _, channel := range channels {
		i := slices.IndexFunc(t.Posts, func(p *post) bool { return p.Channel == channel.Name })
		if i < 0 {
			i, t.Posts = len(t.Posts), append(t.Posts, &post{Channel: channel.Name, Since: now, RoutedIn: t.current().State, Replied: after})
		}
		t.Posts[i].Mentions = notify.Union(t.Posts[i].Mentions, channel.Mentions)
	}
}

// merge joins the posts that turn out to be in one channel, given by name and by id.
func (t *thread) merge(address func(*post) string) {
	for i := len(t.Posts) - 1; i > 0; i-- {
		j := slices.IndexFunc(t.Posts[:i], func(p *post) bool { return address(p) == address(t.Posts[i]) })
		if j < 0 {
			continue
		}
		keep, drop := t.Posts[j], t.Posts[i]
		if drop.TS != "" || drop.busy {
			keep, drop = drop, keep
		}
		if drop.TS != "" || drop.busy {
			continue
		}
		if keep.Mentions = notify.Union(keep.Mentions, drop.Mentions); !keep.started() {
			keep.doubt = drop.doubt
		}
		if keep.Digest == "" {
			keep.Digest = drop.Digest
		}
		t.Posts[j] = keep
		t.Posts = slices.Delete(t.Posts, i, i+1)
	}
}

// revise notes what has changed in the root and in the digest line.
func (t *thread) revise() {
	line := lineOf(t)
	moved := line != t.Line
	if moved {
		line.Version++
		t.Line = line
	}
	root, _ := json.Marshal(t.root()) // it holds only strings
	if look := rollout.Digest(string(root)); look != t.Look {
		t.Look = look
		if t.Version++; moved || t.Outdated {
			t.Milestone = t.Version
		}
	}
}

// announce adds a notice, unless one with that id is there already.
func (d *document) announce(id string, m view.Message, channels []string, now time.Time) bool {
	if len(channels) == 0 || slices.ContainsFunc(d.Threads, func(t *thread) bool { return t.ID == id }) {
		return false
	}
	t := &thread{ID: id, At: now, Notice: &m, Version: 1}
	t.reach(unmentioned(channels), now, 0)
	d.Threads = append(d.Threads, t)
	return true
}

// trim forgets what is no longer needed, oldest first. A thread that Slack is
// behind on, or that is pinned, goes only when the document is at its limits.
func (d *document) trim(pinned func(*thread) bool) {
	spare := len(d.Threads) - keptThreads
	d.Threads = last(slices.DeleteFunc(d.Threads, func(t *thread) bool {
		if !t.settled() {
			return false
		}
		t.Replies = nil
		if spare <= 0 || !t.Outdated && t.Notice == nil || pinned(t) {
			return false
		}
		spare--
		return true
	}), maxThreads)
	for len(d.Threads) > 1 {
		if stored, _ := json.Marshal(d); len(stored) <= maxBytes {
			break
		}
		d.Threads = d.Threads[1:]
	}
}

func unmentioned(names []string) []notify.Channel {
	channels := make([]notify.Channel, len(names))
	for i, name := range names {
		channels[i].Name = name
	}
	return channels
}

func last[T any](items []T, n int) []T { return items[max(len(items)-n, 0):] }
