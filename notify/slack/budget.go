package slack

import (
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/time/rate"
)

// method is a method of Slack's Web API.
type method string

const (
	methodPost    method = "chat.postMessage"
	methodUpdate  method = "chat.update"
	methodHistory method = "conversations.history"
	methodReplies method = "conversations.replies"
)

func (a action) method() method {
	return [...]method{postRoot: methodPost, postReply: methodPost, editRoot: methodUpdate, findRoot: methodHistory, findReplies: methodReplies}[a]
}

// These stay a little under Slack's published limits. Slack gives no size for bursts.
const (
	postsPerMinute        = 280
	channelPostsPerMinute = 57
	postBurst             = 3
	callsPerMinute        = 48
	callBurst             = 8
	// reserve is the part of the burst that progress edits leave for more important ones.
	reserve = 4

	maxBackoff = 10 * time.Second
)

// budget decides when a call may start. Only the scheduler uses it.
type budget struct {
	// speed multiplies every rate. It is 1 outside tests.
	speed   float64
	methods map[method]*quota
	lanes   map[string]*lane
}

// quota is a method's allowance in the whole workspace.
type quota struct {
	limiter *rate.Limiter
	until   time.Time
}

// lane is one channel. Its troubles hold up no other.
type lane struct {
	posts *rate.Limiter
	gates map[method]*gate
	storm storm
	// works is true if a post or edit has succeeded since brokenAt, when the channel last refused one.
	works    bool
	brokenAt time.Time
}

// gate lets one call of a method at a time into a lane.
type gate struct {
	busy     bool
	until    time.Time
	failures int
	backoff  backoff.ExponentialBackOff
}

func newBudget(speed float64) *budget {
	b := &budget{speed: speed, lanes: map[string]*lane{}}
	b.methods = map[method]*quota{
		methodPost:    {limiter: b.limiter(postsPerMinute, 30)},
		methodUpdate:  {limiter: b.limiter(callsPerMinute, callBurst)},
		methodHistory: {limiter: b.limiter(callsPerMinute, callBurst)},
		methodReplies: {limiter: b.limiter(callsPerMinute, callBurst)},
	}
	return b
}

func (b *budget) limiter(perMinute float64, burst int) *rate.Limiter {
	return rate.NewLimiter(rate.Limit(b.speed*perMinute/60), burst)
}

func (b *budget) lane(address string) *lane {
	if b.lanes[address] == nil {
		l := &lane{posts: b.limiter(channelPostsPerMinute, postBurst), gates: map[method]*gate{}}
		for m := range b.methods {
			l.gates[m] = &gate{backoff: backoff.ExponentialBackOff{
				InitialInterval: time.Second / 2, RandomizationFactor: 0.2, Multiplier: 2, MaxInterval: maxBackoff,
			}}
		}
		b.lanes[address] = l
	}
	return b.lanes[address]
}

// rename carries what a channel has spent under its name over to its id.
func (b *budget) rename(name, id string) {
	if b.lanes[id] == nil {
		b.lanes[id] = b.lanes[name]
	}
	delete(b.lanes, name)
}

// take pays for t if it may start now, and otherwise returns when to ask again.
func (b *budget) take(l *lane, t task, now time.Time) (ok bool, again time.Time) {
	m := t.action.method()
	limiters, tokens := []*rate.Limiter{b.methods[m].limiter}, 1.0
	if m == methodPost {
		limiters = append(limiters, l.posts)
	}
	if t.rank == rankProgress {
		tokens += reserve
	}
	again = latest(t.notBefore, l.gates[m].until, b.methods[m].until)
	for _, limiter := range limiters {
		if short := tokens - limiter.TokensAt(now); short > 0 {
			again = latest(again, now.Add(time.Duration(short/float64(limiter.Limit())*float64(time.Second))+time.Millisecond))
		}
	}
	if again.After(now) {
		return false, again
	}
	for _, limiter := range limiters {
		limiter.AllowN(now, 1)
	}
	return true, now
}

// fail closes the gate for a while. Posts are limited by channel, and other methods by workspace.
func (b *budget) fail(g *gate, m method, f failure, now time.Time) {
	g.failures++
	g.until = now.Add(max(f.retryAfter, time.Duration(float64(g.backoff.NextBackOff())/b.speed)))
	if f.kind == throttled && m != methodPost {
		b.methods[m].until = g.until
	}
}

func (g *gate) succeed() {
	g.failures = 0
	g.backoff.Reset()
}

func latest(times ...time.Time) (t time.Time) {
	for _, other := range times {
		if other.After(t) {
			t = other
		}
	}
	return t
}
