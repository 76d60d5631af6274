package bot

import (
	"context"
	"errors"
	"time"

	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

const (
	// waitPatience is how long one request of a wait is held with no news.
	waitPatience = 5 * time.Second
	// arrivalPatience is how long a target that was only just created has to appear.
	arrivalPatience = 3 * time.Second
	// revertPatience is how long a failed rollout that is to be reverted is given for that to begin.
	revertPatience = 2 * time.Second
)

// Cursor is how far a wait has come. The caller holds it, so a wait outlives the server that began it.
type Cursor struct {
	Workload rollout.Workload `json:"workload"`
	// Rollout is the one waited for; empty until the newest change has been taken up.
	Rollout rollout.ID `json:"rollout,omitempty"`
	// Serial is the last update shown.
	Serial uint64 `json:"serial,omitempty"`
}

// wait answers with the next news of a rollout. The reply has a Cursor until the wait is over.
func (s *session) wait(ctx context.Context, cursor *Cursor) (reply Reply, err error) {
	if cursor == nil {
		if cursor, err = s.beginWait(ctx); err != nil {
			return reply, err
		}
	}
	reply, err = s.catchUp(ctx, cursor)
	if err == nil || errors.As(err, &answered{}) || errors.Is(err, bus.ErrNotFound) {
		return reply, err
	}
	// Trouble of rollcall's own says nothing of the rollout, so it must not fail a pipeline.
	if loop.Sleep(ctx, time.Second); ctx.Err() != nil {
		return stillWaiting(cursor, "rollcall serve is stopping"), nil
	}
	return stillWaiting(cursor, err.Error()), nil
}

func stillWaiting(cursor *Cursor, why string) Reply {
	return Reply{Message: view.Say("Waiting for %s: %s", cursor.Workload, why), Cursor: cursor}
}

// catchUp moves the cursor on. An error that ends the wait is an answered one.
func (s *session) catchUp(ctx context.Context, cursor *Cursor) (reply Reply, err error) {
	var rec record.Record
	if cursor.Rollout == "" {
		var pending string
		if rec, pending, err = s.pin(ctx, cursor); err == nil && pending != "" {
			return stillWaiting(cursor, pending), nil
		}
	} else {
		rec, err = s.Catalog.Await(ctx, cursor.Workload, waitPatience, func(rec record.Record) bool { return rec.Serial != cursor.Serial })
	}
	if err != nil {
		return reply, err
	}
	reply, err = s.waitNews(ctx, rec, cursor)
	reply.markStale(s.staleAbout(cursor.Workload))
	return reply, err
}

func (s *session) beginWait(ctx context.Context) (*Cursor, error) {
	for giveUp := s.now.Add(arrivalPatience); ; loop.Sleep(ctx, 20*time.Millisecond) {
		match, err := s.resolve(ctx)
		switch missing := errors.As(err, &notFound{}) || err == nil && match.Gone && match.Rollout == nil; {
		case missing && time.Now().Before(giveUp) && ctx.Err() == nil:
		case err != nil:
			return nil, err
		case match.Rollout != nil:
			return &Cursor{Workload: match.Workload, Rollout: match.Rollout.ID}, nil
		default:
			return &Cursor{Workload: match.Workload}, nil
		}
	}
}

// pin chooses the rollout to wait for. It first asks the platform itself for
// the newest change, so that it never settles on the one before.
func (s *session) pin(ctx context.Context, cursor *Cursor) (rec record.Record, pending string, err error) {
	w := cursor.Workload
	head, err := ask(ctx, s.Bus, w.Cluster, agent.Of(w.Cluster).Head, w)
	if err != nil {
		return rec, "", err
	}
	if head == (watchers.Version{}) {
		return rec, "", answered{view.Say("%s no longer exists", w)}
	}
	takenUp := func(rec record.Record) bool {
		return rec.Version.Life == head.Life && rec.Version.Generation >= head.Generation && rec.Current != nil && rec.Current.Life == head.Life
	}
	// A hold is reported at once, and only then waited on.
	rec, err = s.Catalog.Await(ctx, w, waitPatience, func(rec record.Record) bool { return takenUp(rec) && (rec.Held == "" || rec.Serial != cursor.Serial) })
	switch {
	case err != nil:
		return rec, "", err
	case !takenUp(rec):
		return rec, "its controller has not yet taken up the newest change", nil
	case rec.Held != "":
		cursor.Serial = rec.Serial
		return rec, rec.Held, nil
	}
	current := rec.Current.Rollout
	cursor.Rollout = current.ID
	switch wanted := s.request.Revision; {
	case wanted == "" && current.Automatic && current.RollbackOf != "":
		// The change that was applied has already failed and is being reverted.
		cursor.Rollout = current.RollbackOf
	case wanted == "" || wanted == current.Revision:
	case current.Automatic && len(rec.Past) > 0 && rec.Past[0].Revision == wanted:
		cursor.Rollout = rec.Past[0].ID
	default:
		return rec, "", answered{view.Say("%s is at revision %s, not %s", w, current.Revision, wanted)}
	}
	return rec, "", nil
}

func (s *session) waitNews(ctx context.Context, rec record.Record, cursor *Cursor) (Reply, error) {
	var err error
	if c := rec.Current; c != nil && c.Rollout.ID == cursor.Rollout && c.Rollout.State == rollout.Failed && revertsItself(c.Rollout) {
		rec, err = s.Catalog.Await(ctx, cursor.Workload, revertPatience, func(rec record.Record) bool { return rec.Current.Rollout.ID != cursor.Rollout })
		if err != nil {
			return Reply{}, err
		}
	}
	// successor is the rollout straight after the one waited for.
	var awaited, successor rollout.Rollout
	err = s.Catalog.History(ctx, rec, func(r rollout.Rollout) bool {
		successor, awaited = awaited, r
		return r.ID != cursor.Rollout
	})
	if err != nil {
		return Reply{}, err
	}
	if awaited.ID != cursor.Rollout {
		return Reply{}, answered{view.Say("Rollout %s is no longer on record, so there is no telling how it ended", cursor.Rollout.Short())}
	}

	cursor.Serial = rec.Serial
	reply := Reply{Message: s.progress(awaited), Data: data(awaited), Status: Failed}
	if successor.ID == "" {
		s.addRunCommands(&reply.Message, rec)
	}
	switch {
	case awaited.State == rollout.Failing && s.request.FailFast:
	case !awaited.State.Final():
		reply.Status, reply.Cursor = Done, cursor
	case awaited.State == rollout.Succeeded && awaited.Relapse == nil:
		reply.Status = Done
	case successor.Automatic && successor.RollbackOf == awaited.ID && !s.request.FailFast:
		revert := s.progress(successor)
		reply.Message.Add(revert.Title)
		reply.Message.Blocks = append(reply.Message.Blocks, revert.Blocks...)
		if !successor.State.Final() {
			reply.Cursor = cursor
		}
	case successor.ID != "":
		reply.Message.Add(view.Line{view.Textf("Revision %s took over.", successor.Revision)})
	}
	return reply, nil
}

func revertsItself(r rollout.Rollout) bool {
	for _, g := range r.Progress.Groups {
		if g.AutoRevert {
			return r.RollbackOf == ""
		}
	}
	return false
}

func (s *session) progress(r rollout.Rollout) view.Message {
	m := view.Message{Title: story.Headline(r, r.StartedAt)}
	m.Add(story.Cause(r), story.Progress(r))
	m.Add(story.Checklist(r.Progress.Steps)...)
	return m
}
