package slack

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/internal/bus"
)

// The keys of documents, below bucketPrefix.
const (
	bucketPrefix = "threads"

	workloadPrefix = "workload."
	digestPrefix   = "digest."
	sightPrefix    = "sight."
	noticePrefix   = "notice."
	faultPrefix    = "fault."
	directoryKey   = "channels"
)

const (
	// retention is how long a document is kept after the last of its rollouts has ended.
	retention = 90 * 24 * time.Hour
	// writers is how many documents are saved at a time.
	writers = 32
)

// document returns the document at key, which is empty if none is stored. It
// stays in memory at least until the next save.
func (s *session) document(ctx context.Context, key string) (*document, error) {
	if d := s.docs[key]; d != nil {
		return d, nil
	}
	d, revision, err := s.store.Get(ctx, key)
	if err != nil && !errors.Is(err, bus.ErrNotFound) {
		return nil, err
	}
	d.key, d.revision = key, revision
	s.docs[key] = &d
	return &d, nil
}

// load reads the documents that Slack is behind on. Whatever they owe may have
// been posted just before the last session ended, so all of it is in doubt.
func (s *session) load(ctx context.Context, now time.Time) (err error) {
	if s.directory, err = s.document(ctx, directoryKey); err != nil {
		return err
	}
	err = s.store.Each(ctx, func(key string, d document, revision uint64) error {
		d.key, d.revision = key, revision
		if strings.HasPrefix(key, faultPrefix) && len(d.Threads) > 0 {
			s.reported[key] = true
		}
		if s.docs[key] == nil && !d.settled() {
			s.docs[key] = &d
		}
		for _, t := range d.Threads {
			if err := s.enlist(ctx, t); err != nil {
				return err
			}
		}
		return nil
	})
	for _, t := range s.plan(now) {
		if t.action != editRoot {
			t.post.doubt = now
		}
	}
	return err
}

// save stores every changed document, and lets go of those that are settled.
// Digests go last, so that a stored digest lists only threads that know it.
func (s *session) save(ctx context.Context) error {
	var members, digests []*document
	for key, d := range s.docs {
		switch {
		case !d.unsaved:
		case strings.HasPrefix(key, digestPrefix):
			digests = append(digests, d)
		default:
			d.trim(s.awaitedByDigest)
			members = append(members, d)
		}
	}
	for _, docs := range [][]*document{members, digests} {
		var writes errgroup.Group
		writes.SetLimit(writers)
		for _, d := range docs {
			writes.Go(func() (err error) {
				d.revision, err = s.store.Put(ctx, d.key, *d, d.revision)
				d.unsaved = false
				return err
			})
		}
		if err := writes.Wait(); err != nil {
			return err
		}
	}
	for key, d := range s.docs {
		if d != s.directory && d.settled() {
			delete(s.docs, key)
		}
	}
	return nil
}

// awaitedByDigest reports whether a digest may still need t to be made true after a crash.
func (s *session) awaitedByDigest(t *thread) bool {
	return slices.ContainsFunc(t.Posts, func(p *post) bool {
		digest := s.docs[p.Digest]
		return digest != nil && (digest.unsaved || !digest.settled())
	})
}

// expire deletes the documents whose last news is older than retention.
func (s *session) expire(ctx context.Context, now time.Time) error {
	return s.store.Each(ctx, func(key string, d document, revision uint64) error {
		live := slices.ContainsFunc(d.Threads, func(t *thread) bool {
			return now.Sub(t.At) < retention || len(t.Rollouts) > 0 && !t.current().State.Final()
		})
		if live || s.docs[key] != nil {
			return nil
		}
		return s.store.Delete(ctx, key, revision)
	})
}

// address returns the id of p's channel, or its #name while the id is unknown.
func (s *session) address(p *post) string {
	return cmp.Or(p.ID, s.directory.ChannelIDs[p.Channel], p.Channel)
}

// learn records the id of a #name, or forgets it if id is empty.
func (s *session) learn(name, id string) {
	d := s.directory
	if d.ChannelIDs[name] == id {
		return
	}
	if d.unsaved = true; id == "" {
		delete(d.ChannelIDs, name)
		return
	}
	if d.ChannelIDs == nil {
		d.ChannelIDs = map[string]string{}
	}
	d.ChannelIDs[name] = id
	s.budget.rename(name, id)
}
