package slack

import (
	"cmp"
	"slices"
	"time"
)

const (
	// staleAfter is how long a reply may wait before a later change of state replaces it.
	staleAfter = 10 * time.Second
	// landingTime lets an unanswered post reach Slack's history before that is searched.
	landingTime = time.Second
	// editGap merges the progress edits of one root, and digestGap the edits of a digest.
	editGap   = time.Second
	digestGap = 2 * time.Second
	// overdueAfter keeps a flood of failures from starving the digest that sums them up.
	overdueAfter = 6 * time.Second
	// patience is how often a post may fail before it gives way to all others.
	patience = 3
)

// action is what a task does.
type action int

const (
	postRoot action = iota
	postReply
	editRoot
	findRoot
	findReplies
)

// rank orders tasks; the lowest goes first.
type rank int

const (
	rankOverdue rank = iota // a digest that failures have kept waiting
	rankUrgent              // failures, and what people did
	rankDigest
	rankNews // new roots and final states
	rankOther
	rankProgress
)

// task is one call that would bring Slack closer to a thread.
type task struct {
	action action
	rank   rank
	// since orders the tasks of one rank, and notBefore holds a task back.
	since, notBefore time.Time
	reply            reply // for postReply

	doc    *document
	thread *thread
	post   *post
}

// plan returns the tasks that d calls for. It changes nothing.
func (d *document) plan(now time.Time) []task {
	var tasks []task
	for _, t := range d.Threads {
		for _, p := range t.Posts {
			for _, next := range t.plan(p, now) {
				next.doc, next.thread, next.post = d, t, p
				tasks = append(tasks, next)
			}
		}
	}
	return tasks
}

func (t *thread) plan(p *post, now time.Time) []task {
	if p.busy || t.settledIn(p) {
		return nil
	}
	var tasks []task
	if t.owesPost(p) {
		next := task{action: postRoot, rank: t.rootRank(p, now), since: p.Since}
		find := findRoot
		if p.TS != "" {
			next, find = t.nextReply(p, now), findReplies
		}
		if !p.doubt.IsZero() {
			next.action, next.notBefore = find, p.doubt.Add(landingTime)
		}
		tasks = append(tasks, next)
	}
	if p.TS != "" && p.Shown != t.Version {
		tasks = append(tasks, t.nextEdit(p, now))
	}
	return tasks
}

func (t *thread) rootRank(p *post, now time.Time) rank {
	switch {
	case t.Members != nil:
		return digestRank(p.Since, now)
	case t.Notice != nil, alarm(t.current()) != "", slices.ContainsFunc(t.Replies, func(r reply) bool { return r.Acted }):
		return rankUrgent
	}
	return rankNews
}

// nextReply returns the first reply that is owed and not stale, at the best
// rank of those behind it, since they keep their order.
func (t *thread) nextReply(p *post, now time.Time) task {
	next := task{action: postReply, rank: rankOther}
	overtaken := false
	for _, r := range slices.Backward(t.Replies) {
		if !p.owes(r) || overtaken && !r.Lasting && now.Sub(r.At) > staleAfter {
			continue
		}
		next.reply, next.since = r, r.At
		overtaken = overtaken || r.State != ""
		if r.Acted || r.Alarm != "" {
			next.rank = rankUrgent
		} else if r.State.Final() {
			next.rank = min(next.rank, rankNews)
		}
	}
	return next
}

func (t *thread) nextEdit(p *post, now time.Time) task {
	next := task{action: editRoot, rank: rankOther, since: t.At}
	switch {
	case t.Members != nil:
		next.rank, next.notBefore = digestRank(p.ShownAt, now), p.ShownAt.Add(digestGap)
	case p.Shown >= t.Milestone:
		next.rank, next.since, next.notBefore = rankProgress, p.ShownAt, p.ShownAt.Add(editGap)
	case alarm(t.current()) != "":
		next.rank = rankUrgent
	case t.current().State.Final():
		next.rank = rankNews
	}
	return next
}

func digestRank(since, now time.Time) rank {
	if now.Sub(since) > overdueAfter {
		return rankOverdue
	}
	return rankDigest
}

// byPriority puts the task to do first, first.
func byPriority(a, b task) int {
	return cmp.Or(
		cmp.Compare(a.post.failures/patience, b.post.failures/patience),
		cmp.Compare(a.rank, b.rank),
		a.since.Compare(b.since),
		cmp.Compare(a.action, b.action),
	)
}
