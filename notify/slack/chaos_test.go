package slack

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/slackstub"
)

// Rollouts move at random while calls fail, answers go missing and delivery restarts.
func TestEveryThreadEndsSingleAndTrue(t *testing.T) {
	t.Parallel()
	faults := []slackstub.Fault{{Store: true, Drop: true}, {Store: true, Status: 502}, {Drop: true}, {Status: 429}, {Code: "fatal_error"}}
	methods := []string{"chat.postMessage", "chat.postMessage", "chat.update", "conversations.history", "conversations.replies"}
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			w := newWorld(t, routes(config.Route{Channels: []string{deploys, "#deploys", alerts}, Mention: []string{oncall}}))
			var all []*change
			current := make([]*change, 4)
			for step := range 60 {
				i := random.IntN(len(current))
				if current[i] == nil || current[i].State.Final() {
					if len(all) == stormSize { // more might fold into a digest
						continue
					}
					current[i] = w.change(fmt.Sprint("app", i), len(all)+2)
					all = append(all, current[i])
				}
				if c, next := current[i], rollout.States()[random.IntN(6)]; c.State != next {
					c.to(next)
				} else {
					c.ready(random.IntN(10))
				}
				switch roll := random.IntN(20); {
				case step == 30:
					w.restart()
				case roll < 7:
					fault := faults[random.IntN(len(faults))]
					fault.Method, fault.Times = methods[random.IntN(len(methods))], 1
					w.slack.Inject(fault)
				case roll < 12:
					w.settle()
				}
			}
			w.settle()

			for _, channel := range []string{deploys, alerts} {
				threads := w.slack.Threads(channel)
				require.Len(t, threads, len(all), w.visible(channel))
				for _, c := range all {
					i := slices.IndexFunc(threads, func(th slackstub.Thread) bool { return strings.Contains(th.Root.Visible(), c.ID.Short()) })
					require.GreaterOrEqual(t, i, 0)
					root := threads[i].Root
					assert.Contains(t, root.Visible(), c.Workload.Name+" "+story.Phrase(c.State))
					assert.Contains(t, root.Visible(), fmt.Sprintf(" %d of 10", c.Progress.Ready))
					alarms, tags := len(root.Notified), map[string]bool{}
					for _, reply := range threads[i].Replies {
						alarms += len(reply.Notified)
						tags[string(reply.Metadata.EventPayload)] = true
					}
					assert.Len(t, tags, len(threads[i].Replies), "a reply was repeated")
					assert.LessOrEqual(t, alarms, 1, threads[i].Visible())
					assert.True(t, alarms == 1 || !c.State.Bad(), "nobody was called to %s", threads[i].Visible())
				}
			}
		})
	}
}
