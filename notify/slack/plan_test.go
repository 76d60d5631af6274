package slack

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/rollout"
)

func TestPlan(t *testing.T) {
	now := time.Now()
	long := now.Add(-time.Hour)
	type step struct {
		action action
		rank   rank
		reply  uint64
	}
	for name, test := range map[string]struct {
		state   rollout.State
		notable bool
		post    post
		replies []reply
		want    []step
	}{
		"new":                     {want: []step{{postRoot, rankNews, 0}}},
		"first seen failing":      {state: rollout.Failing, want: []step{{postRoot, rankUrgent, 0}}},
		"root in doubt":           {post: post{doubt: now}, want: []step{{findRoot, rankNews, 0}}},
		"in a digest":             {post: post{Digest: "d"}},
		"failing in a digest":     {state: rollout.Failing, notable: true, post: post{Digest: "d"}, want: []step{{postRoot, rankUrgent, 0}}},
		"up to date":              {post: post{TS: "1", Shown: 5}},
		"a call is under way":     {post: post{TS: "1", Shown: 1, busy: true}},
		"new counts":              {post: post{TS: "1", Shown: 4}, want: []step{{editRoot, rankProgress, 0}}},
		"ended":                   {state: rollout.Succeeded, post: post{TS: "1", Shown: 2}, want: []step{{editRoot, rankNews, 0}}},
		"the root said it":        {post: post{TS: "1", Shown: 5, Covered: 2}, replies: []reply{{Serial: 2, State: rollout.Failing}}},
		"no root says who acted":  {post: post{TS: "1", Shown: 5, Covered: 2}, replies: []reply{{Serial: 2, Lasting: true, Acted: true}}, want: []step{{postReply, rankUrgent, 2}}},
		"reply in doubt":          {post: post{TS: "1", Shown: 5, doubt: now}, replies: []reply{{Serial: 2}}, want: []step{{findReplies, rankOther, 2}}},
		"a failure pulls forward": {post: post{TS: "1", Shown: 5}, replies: []reply{{Serial: 1, At: now}, {Serial: 2, At: now, State: rollout.Failing, Alarm: "a"}}, want: []step{{postReply, rankUrgent, 1}}},
		"stale news is skipped":   {post: post{TS: "1", Shown: 5}, replies: []reply{{Serial: 1, At: long, Alarm: "a"}, {Serial: 2, At: long, State: rollout.Succeeded}}, want: []step{{postReply, rankNews, 2}}},
	} {
		t.Run(name, func(t *testing.T) {
			d := document{Threads: []*thread{{
				Rollouts: []rollout.Rollout{{ID: "a", State: test.state}}, Notable: test.notable,
				Version: 5, Milestone: 3, Replies: test.replies, Posts: []*post{&test.post},
			}}}
			var got []step
			for _, task := range d.plan(now) {
				got = append(got, step{task.action, task.rank, task.reply.Serial})
			}
			assert.Equal(t, test.want, got)
		})
	}
}

func TestBudgetHonoursRetryAfter(t *testing.T) {
	now := time.Now()
	limited := failure{kind: throttled, retryAfter: time.Minute, err: errors.New("429")}
	for action, everywhere := range map[action]bool{postRoot: false, editRoot: true} {
		b := newBudget(1)
		b.fail(b.lane(deploys).gates[action.method()], action.method(), limited, now)
		ok, again := b.take(b.lane(deploys), task{action: action}, now)
		assert.False(t, ok)
		assert.Equal(t, now.Add(time.Minute), again)
		ok, _ = b.take(b.lane(alerts), task{action: action}, now)
		assert.Equal(t, !everywhere, ok)
	}
}

func TestProgressLeavesRoomForFailures(t *testing.T) {
	b, now := newBudget(1), time.Now()
	spend := func(r rank) (calls int) {
		for ; ; calls++ {
			if ok, _ := b.take(b.lane(deploys), task{action: editRoot, rank: r}, now); !ok {
				return calls
			}
		}
	}
	assert.Equal(t, callBurst-reserve, spend(rankProgress))
	assert.Equal(t, reserve, spend(rankUrgent))
}
