package soak

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/slackstub"
)

// The channel is read as a person reads it, by its text alone.
var (
	rootTitle   = regexp.MustCompile(`^\S+ (w\d+) `)
	ownRevision = regexp.MustCompile(` · revision (\d+)`)
	undone      = regexp.MustCompile(`(?m)^\S+ Revision (\d+) `)
	digestTitle = regexp.MustCompile(`^🌊 (\d+) rollouts? at once`)
	digestGroup = regexp.MustCompile(`^\S+ \d+ ([a-z ]*[a-z](?: · rollbacks)?)`)
	digestNames = regexp.MustCompile(`^\w+/\S+: (w\d+(?:, w\d+)*)$`)
	sightNotice = regexp.MustCompile(`cannot see cluster (\w+)|Cluster (\w+) is back`)
)

// tale is what one thread, or one line of a digest, must end up saying: a rollout and any rollback of it.
type tale struct {
	name, revision string
	// title is in the root, ending in the last reply, and group heads its line in a digest.
	title, ending, group string
	// troubled tales must have a thread, and may be in a digest too.
	troubled bool
}

func (wl *workload) tales() (tales []tale) {
	for _, d := range wl.history {
		if d.restores != "" {
			t := &tales[len(tales)-1]
			t.title, t.ending, t.group = "is rolled back to revision "+d.restores+" · ", "Rolled back to revision "+d.restores, "succeeded · rollbacks"
			continue
		}
		t := tale{name: wl.name, revision: d.revision, group: string(d.end()), troubled: d.end() == rollout.Failed}
		phrase := strings.Replace(t.group, "superseded", "was superseded", 1)
		t.title, t.ending = wl.name+" "+phrase+" · "+wl.place, "Revision "+d.revision+" "+phrase
		if t.troubled {
			t.title = wl.name + " failed · " + wl.crashReason + " · " + wl.place
			t.ending = t.title
		}
		tales = append(tales, t)
	}
	return tales
}

// channel is what Slack shows, and each way in which that is not the truth.
type channel struct {
	threads, replies, digests, lines, notices int
	problems                                  []string

	roots  map[[2]string][]slackstub.Thread // by name and revision
	listed map[[2]string]int                // by name and group
	lost   map[string]bool                  // by cluster
}

func (c *channel) report(format string, args ...any) {
	c.problems = append(c.problems, "Slack: "+fmt.Sprintf(format, args...))
}

// awaitSlack returns when Slack shows the truth, or when rollcall has left it alone for far longer than it ever backs off.
func (w *world) awaitSlack() {
	for len(w.readSlack().problems) > 0 && w.ctx.Err() == nil {
		if calls := w.slack.Calls(); time.Since(calls[len(calls)-1].At) > time.Minute {
			return
		}
		loop.Sleep(w.ctx, 500*time.Millisecond)
	}
}

func (w *world) readSlack() *channel {
	c := &channel{roots: map[[2]string][]slackstub.Thread{}, listed: map[[2]string]int{}, lost: map[string]bool{}}
	for _, thread := range w.slack.Threads(rig.Channel) {
		c.read(thread)
	}
	// spare is how many lines may repeat a thread.
	spare := map[[2]string]int{}
	for _, wl := range w.workloads {
		for _, t := range wl.tales() {
			key, line := [2]string{t.name, t.revision}, [2]string{t.name, t.group}
			switch threads := c.roots[key]; {
			case len(threads) > 1:
				c.report("twice: revision %s of %s has %d threads", t.revision, t.name, len(threads))
			case len(threads) == 1:
				c.checkThread(t, threads[0])
			case t.troubled:
				c.report("lost: revision %s of %s failed, and has no thread", t.revision, t.name)
			default:
				c.listed[line]--
			}
			if delete(c.roots, key); t.troubled {
				spare[line]++
			}
		}
	}
	for line, extra := range c.listed {
		if extra < 0 {
			c.report("lost: %d rollouts of %s %s, and are in no thread or digest", -extra, line[0], line[1])
		} else if extra > spare[line] {
			c.report("digests list %s as %q %d times too often", line[0], line[1], extra-spare[line])
		}
	}
	for _, threads := range c.roots {
		c.report("never deployed:\n%s", threads[0].Visible())
	}
	for cluster, lost := range c.lost {
		if lost {
			c.report("cluster %s is back, and the channel does not say so", cluster)
		}
	}
	return c
}

func (c *channel) read(thread slackstub.Thread) {
	text := thread.Root.Visible()
	title, _, _ := strings.Cut(text, "\n")
	name, revision := rootTitle.FindStringSubmatch(title), undone.FindStringSubmatch(text)
	if revision == nil {
		revision = ownRevision.FindStringSubmatch(title)
	}
	switch size, sight := digestTitle.FindStringSubmatch(title), sightNotice.FindStringSubmatch(title); {
	case size != nil:
		c.readDigest(text, size[1])
	case sight != nil:
		cluster, lost := cmp.Or(sight[1], sight[2]), sight[1] != ""
		if c.lost[cluster] == lost {
			c.report("twice, or out of order: %s", title)
		}
		c.lost[cluster] = lost
		c.notices++
	case name != nil && revision != nil:
		key := [2]string{name[1], revision[1]}
		c.roots[key] = append(c.roots[key], thread)
		c.threads, c.replies = c.threads+1, c.replies+len(thread.Replies)
	default:
		c.report("unexpected:\n%s", text)
	}
}

func (c *channel) readDigest(text, size string) {
	group, named := "", 0
	for _, line := range strings.Split(text, "\n")[1:] {
		if names := digestNames.FindStringSubmatch(line); names != nil {
			for name := range strings.SplitSeq(names[1], ", ") {
				c.listed[[2]string{name, group}]++
				named++
			}
		} else if heading := digestGroup.FindStringSubmatch(line); heading != nil {
			group = heading[1]
		}
	}
	if strconv.Itoa(named) != size {
		c.report("a digest names %d rollouts:\n%s", named, text)
	}
	c.digests, c.lines = c.digests+1, c.lines+named
}

func (c *channel) checkThread(t tale, thread slackstub.Thread) {
	var said []string
	broadcasts := 0
	for _, reply := range thread.Replies {
		if said = append(said, reply.Visible()); reply.Broadcast {
			broadcasts++
		}
	}
	switch title, _, _ := strings.Cut(thread.Root.Visible(), "\n"); {
	case !strings.Contains(title, t.title):
		c.report("untrue: the root should say %q:\n%s", t.title, thread.Visible())
	case len(slices.Compact(slices.Sorted(slices.Values(said)))) != len(said), broadcasts > 1:
		c.report("twice: a reply is repeated:\n%s", thread.Visible())
	case len(said) > 0 && !strings.Contains(said[len(said)-1], t.ending):
		c.report("untrue: the last reply should say %q:\n%s", t.ending, thread.Visible())
	}
}
