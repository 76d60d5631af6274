package slack

import (
	"context"
	"crypto/rand"
	"slices"
	"time"
)

const (
	// stormSize is how many rollouts may wait for a root in one channel. Above it they fold into a digest.
	stormSize = 20
	// A storm lasts until its channel has kept up for stormLull. Until then no more
	// may wait than can be posted at once, so that its tail is named promptly too.
	stormLull = 30 * time.Second
	// A storm of up to namedStorm rollouts gets as many digests as naming them takes.
	namedStorm = 400
	// maxMembers keeps a digest within one stored value.
	maxMembers = 1_500
)

// storm is a channel's latest run of folding.
type storm struct {
	// digest is the key of the digest that is being filled, which has so many members of such a weight.
	digest          string
	members, weight int

	folded int
	at     time.Time
}

// foldStorms puts the rollouts that wait for a root into digests, wherever too many do.
func (s *session) foldStorms(ctx context.Context, now time.Time) error {
	waiting := map[string][]task{}
	for _, d := range s.docs {
		for _, t := range d.Threads {
			for _, p := range t.Posts {
				if len(t.Rollouts) > 0 && !p.started() && t.owesPost(p) {
					waiting[s.address(p)] = append(waiting[s.address(p)], task{doc: d, thread: t, post: p, since: p.Since})
				}
			}
		}
	}
	for address, tasks := range waiting {
		// A name may yet turn out to be a channel that has a digest, and a broken channel may be routed around.
		if isName(address) || s.faults.has(tasks[0].post.Channel) {
			continue
		}
		if err := s.foldStorm(ctx, &s.budget.lane(address).storm, tasks, now); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) foldStorm(ctx context.Context, st *storm, waiting []task, now time.Time) error {
	raging := now.Sub(st.at) < stormLull
	if len(waiting) <= postBurst || len(waiting) <= stormSize && !raging {
		return nil
	}
	if d := s.docs[st.digest]; !raging && (d == nil || len(d.Threads) == 0 || d.Threads[0].Posts[0].started()) {
		*st = storm{}
	}
	// Failures that a digest lists already still wait for their roots, and hold up the rest.
	waiting = slices.DeleteFunc(waiting, func(w task) bool { return w.post.Digest != "" })
	st.at, st.folded = now, st.folded+len(waiting)
	slices.SortFunc(waiting, byPriority)
	for _, w := range waiting {
		weight := w.thread.Line.weight()
		if st.digest == "" || st.members == maxMembers || st.weight+weight > digestRoom && st.folded <= namedStorm {
			st.digest, st.members, st.weight = digestPrefix+rand.Text(), 0, 0
		}
		st.members, st.weight = st.members+1, st.weight+weight
		w.post.Digest, w.doc.unsaved = st.digest, true
		if err := s.enlist(ctx, w.thread); err != nil {
			return err
		}
	}
	return nil
}

// enlist copies t's line to the digests that list it. Members are stored first
// and are the truth: a digest that a crash left behind or unstored is made good from them.
func (s *session) enlist(ctx context.Context, t *thread) error {
	for _, p := range t.Posts {
		if p.Digest == "" {
			continue
		}
		d, err := s.document(ctx, p.Digest)
		if err != nil {
			return err
		}
		if len(d.Threads) == 0 {
			if time.Since(p.Since) > retention {
				continue
			}
			d.Threads = []*thread{{ID: p.Digest, Members: map[string]member{}, Posts: []*post{{Channel: p.Channel, Since: p.Since}}}}
		}
		d.Threads[0].list(t)
		if own := d.Threads[0].Posts[0]; own.Lost == "" && p.Since.Before(own.Since) {
			own.Since = p.Since
		}
	}
	return nil
}
