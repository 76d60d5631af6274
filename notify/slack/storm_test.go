package slack

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/slackstub"
)

var (
	digestTitle = regexp.MustCompile(`^🌊 (\d+) rollouts? at once(.*)`)
	service     = regexp.MustCompile(`service-\d{4}`)
)

// raise starts n rollouts, with names of the given length.
func (w *world) raise(n, nameLength int) []*change {
	changes := make([]*change, n)
	for i := range changes {
		changes[i] = w.change(fmt.Sprintf("service-%04d%s", i, strings.Repeat("x", nameLength-12)), 2).to(rollout.Progressing)
	}
	return changes
}

func (w *world) named() int {
	names := map[string]bool{}
	for _, name := range service.FindAllString(w.visible(deploys), -1) {
		names[name] = true
	}
	return len(names)
}

// counted returns how many rollouts the roots speak for, and whether they show all as ended.
func (w *world) counted() (n int, ended bool) {
	ended = true
	for _, thread := range w.slack.Threads(deploys) {
		title, _, _ := strings.Cut(thread.Root.Visible(), "\n")
		if match := digestTitle.FindStringSubmatch(title); match != nil {
			members, _ := strconv.Atoi(match[1])
			n += members
			ended = ended && !strings.Contains(match[2], "ing")
		} else {
			n++
			ended = ended && (strings.Contains(title, "succeeded") || strings.Contains(title, "failed"))
		}
	}
	return n, ended
}

// own returns the threads that are c's alone.
func (w *world) own(c *change) (threads []slackstub.Thread) {
	for _, thread := range w.slack.Threads(deploys) {
		if strings.Contains(thread.Root.Text, c.Workload.Name) {
			threads = append(threads, thread)
		}
	}
	return threads
}

func (w *world) finish(changes []*change) {
	for _, c := range changes {
		if c.State == rollout.Failing {
			c.to(rollout.Failed)
		} else {
			c.to(rollout.Succeeded)
		}
	}
}

func (w *world) awaitEnd(n int) {
	w.t.Helper()
	w.eventually("every message to be true", func() bool {
		counted, ended := w.counted()
		return ended && counted >= n && w.stored(true)
	})
}

func TestStormUnderPublishedLimits(t *testing.T) {
	t.Parallel()
	w := newWorld(t, publishedLimits, routes(callOncall))
	changes := w.raise(200, 20)
	w.eventually("all to be named", func() bool { return w.named() == 200 })
	bad := changes[slices.IndexFunc(changes, func(c *change) bool { return len(w.own(c)) == 0 })].to(rollout.Failing)
	w.eventually("the failure's thread", func() bool { return strings.Contains(fmt.Sprint(w.own(bad)), "OOMKilled") })
	w.finish(changes)
	w.awaitEnd(200)

	own := w.own(bad)
	require.Len(t, own, 1)
	assert.Contains(t, own[0].Root.Visible(), "failed")
	assert.Equal(t, []string{oncall}, own[0].Root.Notified)
	assert.NotEmpty(t, own[0].Root.Buttons)
	assert.Contains(t, w.visible(deploys), "1 failed · OOMKilled: container app exceeded 256Mi\nprod/shop: "+bad.Workload.Name)
	counted, _ := w.counted()
	assert.Equal(t, 201, counted, "only the failure has both a line and a thread")
	assert.Equal(t, 200, w.named())
	assert.LessOrEqual(t, w.slack.Refusals(), 5)
}

func TestStormOfFailuresIsSummedUpBeforeItsThreadsAreDone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, publishedLimits)
	for i := range 150 {
		w.change(fmt.Sprintf("service-%04d", i), 2).to(rollout.Failing)
	}
	w.shows(deploys, " failing · OOMKilled: container app exceeded 256Mi")
	w.change("service-0150", 2).to(rollout.Progressing) // too few to fold, but behind them all
	w.eventually("all to be named", func() bool { return w.named() == 151 })
	assert.Less(t, len(w.slack.Threads(deploys)), 100)
}

func TestStormOfLongNamesNamesThemAll(t *testing.T) {
	t.Parallel()
	w := newWorld(t, defaultChannel("#deploys"))
	w.raise(200, 63)
	w.eventually("all to be named", func() bool { return w.named() == 200 })
	assert.NotContains(t, w.visible(deploys), "shortened")
	assert.Empty(t, w.slack.Refused())
}

func TestDigestIsTrueAfterCrashes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.stop()
	changes := w.raise(60, 12)
	for _, step := range []struct {
		method string
		before func()
		shown  string
	}{
		{"chat.postMessage", func() {}, "rollouts at once"},
		{"chat.update", func() { w.finish(changes[:30]) }, "succeeded"},
	} {
		release := w.slack.Inject(slackstub.Fault{Method: step.method, Store: true, Hang: true})
		step.before()
		w.start()
		w.shows(deploys, step.shown)
		w.stop()
		release()
	}
	w.finish(changes[30:])
	w.start()
	w.awaitEnd(60)
	counted, _ := w.counted()
	assert.Equal(t, 60, counted, w.visible(deploys))
	assert.Equal(t, 60, w.named())
}

func TestDigestDegradesToCounts(t *testing.T) {
	t.Parallel()
	members := map[string]member{}
	for i := range maxMembers {
		m := member{Place: "prod/shop", Name: fmt.Sprintf("service-%04d", i), State: rollout.Progressing}
		if i < 20 {
			m.State, m.Cause = rollout.Failing, rollout.Cause{Reason: "ImagePull", Message: "the registry is down"}
		}
		members[m.Name] = m
	}
	m := digestMessage(members)
	assert.Equal(t, "🌊 1500 rollouts at once · 20 failing · 1480 progressing", m.Title.String())
	lines := m.Blocks[0].Lines
	require.Len(t, lines, 4)
	assert.Contains(t, lines[0].String(), "20 failing · ImagePull: the registry is down")
	assert.Len(t, service.FindAllString(lines[1].String(), -1), 20)
	assert.Equal(t, "1480 in prod/shop", lines[3].String())
}

// BenchmarkStorm times a storm in one channel under Slack's published limits.
func BenchmarkStorm(b *testing.B) {
	for _, n := range []int{200, 2000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			for b.Loop() {
				w := newWorld(b, publishedLimits)
				since := func(start time.Time, unit string) { b.ReportMetric(time.Since(start).Seconds(), unit) }
				start := time.Now()
				changes := w.raise(n, 20)
				failedAt, bad := time.Now(), changes[n/2].to(rollout.Failing)
				w.eventually("the failure", func() bool { return strings.Contains(fmt.Sprint(w.own(bad)), "OOMKilled") })
				since(failedAt, "s-to-failure")
				w.eventually("all to show", func() bool { counted, _ := w.counted(); return counted >= n })
				since(start, "s-to-all-shown")
				b.ReportMetric(float64(w.named()), "named")
				start = time.Now()
				w.finish(changes)
				w.awaitEnd(n)
				since(start, "s-to-all-true")
				b.ReportMetric(float64(w.slack.Refusals()), "refusals")
				b.ReportMetric(float64(len(w.slack.Calls("chat.postMessage"))), "posts")
			}
		})
	}
}
