package slack

import (
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// document is the unit of storage: the last few threads of a workload, the
// last few notices about a cluster or a fault, or one digest.
type document struct {
	// Serial is that of the last update folded in.
	Serial  uint64    `json:"serial,omitempty"`
	Threads []*thread `json:"threads,omitempty"`
	// ChannelIDs maps #names to ids. Only the document at directoryKey has them.
	ChannelIDs map[string]string `json:"channel_ids,omitempty"`

	key      string
	revision uint64
	unsaved  bool
	calls    int // under way
}

// thread is what a root and its replies should say, in whichever channel.
type thread struct {
	ID string `json:"id"`
	// At is the time of the latest news, and Serial its number.
	At     time.Time `json:"at"`
	Serial uint64    `json:"serial,omitempty"`

	// One of these three is set. Each rollout after the first undoes the one before.
	Rollouts []rollout.Rollout `json:"rollouts,omitempty"`
	Notice   *view.Message     `json:"notice,omitempty"`
	Members  map[string]member `json:"members,omitempty"`

	Offer       record.Offer         `json:"offer,omitzero"`
	Preferences watchers.Preferences `json:"preferences,omitzero"`
	// Outdated is set once the workload has a newer thread.
	Outdated bool `json:"outdated,omitempty"`
	// Announced is set while a note has told of a rollback that is yet to appear.
	Announced bool `json:"announced,omitempty"`
	// Notable threads get a root even if they are in a digest.
	Notable bool `json:"notable,omitempty"`
	// Line is what a digest says of the thread.
	Line member `json:"line,omitzero"`

	// Version rises whenever Look, the root's hash, changes. It never returns to
	// an earlier value, so an edit with an unknown outcome is always made again.
	Version uint64 `json:"version"`
	Look    string `json:"look,omitempty"`
	// Milestone is the last Version that changed more than progress.
	Milestone uint64 `json:"milestone,omitempty"`

	Replies []reply `json:"replies,omitempty"`
	Posts   []*post `json:"posts"`
}

// reply is something to say under the root.
type reply struct {
	Serial  uint64       `json:"serial"`
	At      time.Time    `json:"at"`
	Message view.Message `json:"message"`
	// State is set if it tells of a change of state.
	State rollout.State `json:"state,omitempty"`
	// Lasting replies tell what no root shows, so they never go stale.
	Lasting bool `json:"lasting,omitempty"`
	Acted   bool `json:"acted,omitempty"`
	// Alarm names the trouble that it tells of. Each is raised once in a channel.
	Alarm string `json:"alarm,omitempty"`
}

// post is a thread's presence in one channel.
type post struct {
	// Channel is as the route gives it, and ID what Slack calls it once there is a root.
	Channel  string   `json:"channel"`
	ID       string   `json:"id,omitempty"`
	Mentions []string `json:"mentions,omitempty"`
	// Since is when the root became due, and RoutedIn the rollout's state then.
	Since    time.Time     `json:"since"`
	RoutedIn rollout.State `json:"routed_in,omitempty"`
	// Digest is the key of the digest that lists the thread here.
	Digest string `json:"digest,omitempty"`

	// TS is the root, and Lost the root before it, which was deleted.
	TS   string `json:"ts,omitempty"`
	Lost string `json:"lost,omitempty"`
	// Shown is the thread's Version that the root shows.
	Shown   uint64    `json:"shown,omitempty"`
	ShownAt time.Time `json:"shown_at,omitzero"`
	// Covered is the Serial that the root was first posted at, and Replied that of the last reply.
	Covered uint64 `json:"covered,omitempty"`
	Replied uint64 `json:"replied,omitempty"`
	// Raised is the last alarm raised, and Calls whether the root holds the mentions.
	Raised string `json:"raised,omitempty"`
	Calls  bool   `json:"calls,omitempty"`

	// doubt is when a post may have landed unanswered. It needs no storing: at a
	// start, everything that is owed is in doubt.
	doubt    time.Time
	busy     bool
	failures int
	// textOnly is set once Slack has refused the blocks.
	textOnly bool
}

func (d *document) settled() bool {
	return d.calls == 0 && !slices.ContainsFunc(d.Threads, func(t *thread) bool { return !t.settled() })
}

// settled reports whether Slack shows all that it should of the thread.
func (t *thread) settled() bool {
	return !slices.ContainsFunc(t.Posts, func(p *post) bool { return !t.settledIn(p) })
}

func (t *thread) settledIn(p *post) bool {
	return !p.busy && !t.owesPost(p) && (p.TS == "" || p.Shown == t.Version)
}

// owesPost reports whether a root or a reply is still to be posted.
func (t *thread) owesPost(p *post) bool {
	if p.TS == "" {
		return p.Digest == "" || t.Notable
	}
	return slices.ContainsFunc(t.Replies, p.owes)
}

func (p *post) owes(r reply) bool {
	return r.Serial > p.Replied && (r.Lasting || r.Serial > p.Covered)
}

// started reports whether the root is, or may be, in Slack.
func (p *post) started() bool { return p.TS != "" || p.busy || !p.doubt.IsZero() }

// loseRoot makes the root due again.
func (p *post) loseRoot() {
	p.Lost, p.Since = p.TS, p.ShownAt
	p.ID, p.TS, p.Shown, p.Calls = "", "", 0, false
}

// current returns the thread's last rollout, or the zero one for a notice or digest.
func (t *thread) current() *rollout.Rollout {
	if len(t.Rollouts) == 0 {
		return &rollout.Rollout{}
	}
	return &t.Rollouts[len(t.Rollouts)-1]
}

func (t *thread) root() view.Message {
	switch {
	case t.Notice != nil:
		return *t.Notice
	case t.Members != nil:
		return digestMessage(t.Members)
	}
	root := story.Root(t.Rollouts, t.Offer, t.At)
	if t.Outdated {
		root.Buttons = nil
	}
	return root
}

const relapseSuffix = "-relapse"

// alarm names the trouble that r is in, if any.
func alarm(r *rollout.Rollout) string {
	switch {
	case r.State.Bad():
		return string(r.ID)
	case r.Relapse != nil:
		return string(r.ID) + relapseSuffix
	}
	return ""
}
