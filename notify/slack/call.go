package slack

import (
	"context"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/view"
)

// call is a task under way, and then its outcome.
type call struct {
	task
	// others are the tasks that the same search of history answers.
	others  []task
	address string
	lane    *lane
	version uint64 // that an edit shows

	outcome
}

// outcome is all that the goroutine which makes a call writes.
type outcome struct {
	// channelID is set if Slack told it.
	channelID string
	// made is false if the call got only as far as learning the channel's id.
	made     bool
	receipts []receipt
	err      error
}

// prepare returns the function that makes c. It shares nothing with the documents, which go on changing.
func (s *session) prepare(c *call) func(context.Context) outcome {
	client, t, p, address, root := s.client, c.thread, c.post, c.address, c.post.TS
	body := content{textOnly: p.textOnly}
	// A name that is used for the first time may be a channel that the thread is in by id.
	var twins []string
	for _, other := range t.Posts {
		if isName(address) && !isName(s.address(other)) {
			twins = append(twins, s.address(other))
		}
	}
	switch c.action {
	case editRoot:
		c.version, body.message = t.Version, calling(t.root(), p.Mentions, p.Calls)
		return func(ctx context.Context) outcome {
			return outcome{made: true, err: client.edit(ctx, address, root, body)}
		}
	case findRoot, findReplies:
		since, pace := c.oldest(), s.budget.methods[c.action.method()].limiter
		return func(ctx context.Context) (o outcome) {
			if isName(address) {
				o.channelID, o.err = client.resolve(ctx, address, twins)
				return o
			}
			o.receipts, o.err = client.find(ctx, address, root, since, pace)
			o.made = true
			return o
		}
	}

	label := tag{Thread: t.ID, Serial: c.reply.Serial, Alarm: c.reply.Alarm}
	body.message = c.reply.Message
	if c.action == postRoot {
		label.Serial, label.Version, label.Alarm, body.message = t.Serial, t.Version, alarm(t.current()), t.root()
	}
	if label.Alarm == p.Raised {
		label.Alarm = ""
	}
	body.message = calling(body.message, p.Mentions, label.Alarm != "")
	return func(ctx context.Context) outcome {
		if id, err := client.which(ctx, address, twins); id != "" || err != nil {
			return outcome{channelID: id, err: err}
		}
		id, posted, err := client.post(ctx, address, root, body, label)
		return outcome{channelID: id, made: true, receipts: []receipt{posted}, err: err}
	}
}

func (c *call) tasks() []task { return append([]task{c.task}, c.others...) }

// oldest returns the time before which nothing that c looks for can have been posted.
func (c *call) oldest() time.Time {
	if c.action == findReplies {
		return c.thread.Replies[slices.IndexFunc(c.thread.Replies, c.post.owes)].At
	}
	return slices.MinFunc(c.tasks(), func(a, b task) int { return a.since.Compare(b.since) }).since
}

// calling puts the mentions under m's title, where no shortening reaches them.
func calling(m view.Message, mentions []string, wanted bool) view.Message {
	if !wanted || len(mentions) == 0 {
		return m
	}
	line := view.Line{view.Text("Calling")}
	for _, id := range mentions {
		line = append(line, view.Text(" "), view.Span{Text: "@" + id, Mention: id})
	}
	m.Blocks = append([]view.Block{{Lines: []view.Line{line}}}, m.Blocks...)
	return m
}

// finish records what came of a call.
func (s *session) finish(ctx context.Context, c *call, now time.Time) error {
	g := c.lane.gates[c.action.method()]
	g.busy = false
	s.calls--
	for _, t := range c.tasks() {
		t.post.busy = false
		t.doc.calls--
	}
	if c.err != nil {
		return s.recover(ctx, c, g, now)
	}
	g.succeed()
	if isName(c.address) && c.channelID != "" {
		s.learn(c.address, c.channelID)
	}
	if !c.made {
		return nil
	}
	id := c.address
	if isName(id) {
		id = c.channelID
	}
	for _, t := range c.tasks() {
		p := t.post
		p.failures, t.doc.unsaved = 0, true
		if c.action == editRoot {
			p.Shown, p.ShownAt = c.version, now
			continue
		}
		p.doubt = time.Time{}
		for _, r := range c.receipts {
			t.thread.acknowledge(p, id, r, now)
		}
	}
	if c.action.method() == methodPost {
		deliveryLag.Observe(now.Sub(c.since).Seconds())
	}
	return s.recovered(ctx, c)
}

// acknowledge notes that a post is in Slack, if it is one of t's.
func (t *thread) acknowledge(p *post, channelID string, r receipt, now time.Time) {
	switch {
	case r.Thread != t.ID || r.ts == p.TS || r.ts <= p.Lost:
		return
	case r.topLevel:
		// This may be a reply that found its root deleted. It has no Version, so an edit makes it the root.
		p.ID, p.TS, p.Shown, p.ShownAt = channelID, r.ts, r.Version, now
		p.Covered, p.Calls = r.Serial, r.Alarm != ""
	case p.TS == "" || r.Serial <= p.Replied:
		return
	default:
		p.Replied = r.Serial
	}
	if r.Alarm != "" {
		p.Raised = r.Alarm
	}
}
