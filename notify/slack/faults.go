package slack

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/notify"
)

const (
	// A fault's subject is a channel as routes give it, one of these, or historyOf and a channel.
	slackItself = "slack"
	historyOf   = "history of "

	// giveUpAfter is how long news waits for a broken channel to be fixed.
	giveUpAfter = 72 * time.Hour
)

// faults are what is wrong now, by subject. They are safe for concurrent use.
type faults struct {
	mu    sync.Mutex
	texts map[string]string
}

// set records a fault, or clears it if text is empty, and reports whether that is news.
func (f *faults) set(subject, text string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	changed := f.texts[subject] != text
	if f.texts[subject] = text; text == "" {
		delete(f.texts, subject)
	}
	return changed
}

func (f *faults) has(subject string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.texts[subject] != ""
}

func (f *faults) list() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(maps.Values(f.texts))
}

func (f *faults) reset() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.texts = map[string]string{}
}

// recover deals with a call that failed.
func (s *session) recover(ctx context.Context, c *call, g *gate, now time.Time) error {
	f, p, m := classify(c.err), c.post, c.action.method()
	s.log.Debug("a call to Slack failed", "method", m, "channel", p.Channel, "error", c.err)
	switch {
	case f.kind == rootGone && p.TS != "":
		p.loseRoot()
		c.doc.unsaved = true
		return nil
	case f.kind == badContent:
		s.log.Error("Slack refused the content of a message", "channel", p.Channel, "error", c.err, "dropped", p.textOnly)
		if p.textOnly {
			c.abandon()
		}
		p.textOnly = !p.textOnly
		return nil
	case f.code == missingScope && c.made && (c.action == findRoot || c.action == findReplies):
		// A second copy does less harm than a failure that nobody hears of.
		for _, t := range c.tasks() {
			t.post.doubt = time.Time{}
		}
		return s.report(ctx, historyOf+p.Channel, fmt.Sprintf("rollcall cannot read the history of %s, so a post that Slack "+
			"left unanswered may appear twice. Add the scope channels:history to the Slack app (groups:history for a "+
			"private channel) and reinstall it.", p.Channel), now)
	}

	s.budget.fail(g, m, f, now)
	if f.unsure && c.made && m == methodPost {
		p.doubt = now
	}
	if f.kind != throttled {
		p.failures++
	}
	switch {
	case f.kind == badChannel:
		return s.brokenChannel(ctx, c, f, now)
	case f.kind == badToken, f.kind == away && g.failures >= patience:
		if !s.faults.has(slackItself) {
			s.log.Error(f.explain(p.Channel))
		}
		s.faults.set(slackItself, f.explain(p.Channel))
	}
	return nil
}

// abandon gives up the one thing that c was to say.
func (c *call) abandon() {
	c.doc.unsaved = true
	switch c.action {
	case editRoot:
		c.post.Shown = c.version
	case postReply:
		c.post.Replied = c.reply.Serial
	default:
		c.doc.remove(c.thread, c.post)
	}
}

func (d *document) remove(t *thread, p *post) {
	if t.Posts = slices.DeleteFunc(t.Posts, func(other *post) bool { return other == p }); len(t.Posts) == 0 {
		d.Threads = slices.DeleteFunc(d.Threads, func(other *thread) bool { return other == t })
	}
}

// recovered clears the faults that a successful call disproves.
func (s *session) recovered(ctx context.Context, c *call) error {
	if s.faults.set(slackItself, "") {
		s.log.Info("Slack answers again")
	}
	if c.action == findRoot || c.action == findReplies {
		return s.withdraw(ctx, historyOf+c.post.Channel)
	}
	c.lane.works = true
	return s.withdraw(ctx, c.post.Channel)
}

// brokenChannel sends what waits for a channel to wherever the routes now say,
// gives up what has waited too long, and reports the fault if anything is left.
func (s *session) brokenChannel(ctx context.Context, c *call, f failure, now time.Time) error {
	channel := c.post.Channel
	c.lane.works, c.lane.brokenAt = false, now
	if f.code == archived || f.code == notFound {
		s.learn(channel, "") // the name may pass to another channel
	}
	waiting := false
	for _, t := range s.plan(now) {
		if t.post.Channel == channel && !s.divert(t, now) {
			waiting = true
		}
	}
	if !waiting {
		return s.withdraw(ctx, channel)
	}
	return s.report(ctx, channel, f.explain(channel), now)
}

// divert reports whether it has taken a task away from its broken channel.
func (s *session) divert(t task, now time.Time) bool {
	p, expired := t.post, now.Sub(t.thread.At) > giveUpAfter
	var channels []notify.Channel
	switch {
	case expired:
		s.log.Warn("gave up a message for a channel that stays broken", "channel", p.Channel, "thread", t.thread.ID)
	case p.TS != "" || t.thread.Members != nil:
		return false
	case strings.HasPrefix(t.doc.key, faultPrefix): // its fault is reported elsewhere when next met
	case t.thread.Notice != nil:
		channels = unmentioned(s.router.Home())
	default:
		// The routes are asked about the state in which they chose the channel.
		r := *t.thread.current()
		r.State = p.RoutedIn
		channels = s.router.Route(r, t.thread.Preferences).Channels
	}
	if slices.ContainsFunc(channels, func(c notify.Channel) bool { return c.Name == p.Channel }) {
		return false
	}
	if t.doc.unsaved = true; p.TS != "" {
		p.Shown, p.Replied = t.thread.Version, t.thread.Serial
		return true
	}
	t.thread.reach(channels, now, p.Replied)
	t.doc.remove(t.thread, p)
	return true
}

// report shows a fault in the log, in Faults and in a channel that works, once each.
func (s *session) report(ctx context.Context, subject, text string, now time.Time) error {
	if s.faults.set(subject, text) {
		s.log.Error(text)
	}
	d, err := s.document(ctx, faultPrefix+bus.Key(subject))
	if err != nil {
		return err
	}
	notice := view.Say("⚠️ %s", text)
	if slices.ContainsFunc(d.Threads, func(t *thread) bool { return t.Notice.Title.String() == notice.Title.String() }) {
		return nil
	}
	if d.announce(rand.Text(), notice, s.workingChannel(now), now) {
		d.unsaved, s.reported[d.key] = true, true
	}
	return nil
}

// withdraw clears a fault, so that it is reported anew if it returns.
func (s *session) withdraw(ctx context.Context, subject string) error {
	if s.faults.set(subject, "") {
		s.log.Info("a fault in Slack has cleared", "subject", subject)
	}
	key := faultPrefix + bus.Key(subject)
	if !s.reported[key] {
		return nil
	}
	d, err := s.document(ctx, key)
	if err != nil {
		return err
	}
	d.Threads, d.unsaved = nil, true
	delete(s.reported, key)
	return nil
}

// workingChannel returns the first channel that is not known to be broken, if there is one.
func (s *session) workingChannel(now time.Time) []string {
	candidates := s.router.Channels()
	for _, address := range slices.Sorted(maps.Keys(s.budget.lanes)) {
		if s.budget.lanes[address].works {
			candidates = append(candidates, address)
		}
	}
	for _, channel := range candidates {
		l := s.budget.lane(s.address(&post{Channel: channel}))
		if !s.faults.has(channel) && (l.works || now.Sub(l.brokenAt) > time.Minute) {
			return []string{channel}
		}
	}
	return nil
}
