package slackstub

import (
	"math"
	"net/http"
	"time"

	"golang.org/x/time/rate"
)

// Rate is one token bucket on a method. A refused call costs no token.
type Rate struct {
	PerMinute  int
	Burst      int
	PerChannel bool
}

// PublishedRates gives Slack's published limits. Slack tolerates bursts but gives no sizes, so these are modest.
func PublishedRates() map[string][]Rate {
	tier3 := []Rate{{PerMinute: 50, Burst: 10}}
	return map[string][]Rate{
		"chat.postMessage":      {{PerMinute: 60, Burst: 4, PerChannel: true}, {PerMinute: 300, Burst: 60}},
		"chat.update":           tier3,
		"chat.postEphemeral":    {{PerMinute: 100, Burst: 20}},
		"conversations.history": tier3,
		"conversations.replies": tier3,
		"conversations.info":    tier3,
		"usergroups.users.list": {{PerMinute: 20, Burst: 5}},
	}
}

type limiterKey struct {
	method, channel string
	rate            Rate
}

// throttle takes a token from each of the method's buckets, or from none.
func (s *Server) throttle(method, channel string) error {
	if s.opts.NoRateLimits {
		return nil
	}
	now := time.Now()
	var wait time.Duration
	var taken []*rate.Reservation
	for _, r := range s.opts.RateLimits[method] {
		key := limiterKey{method: method, rate: r}
		if r.PerChannel {
			key.channel = channel
		}
		if s.limiters[key] == nil {
			s.limiters[key] = rate.NewLimiter(rate.Limit(r.PerMinute)/60, r.Burst)
		}
		reservation := s.limiters[key].ReserveN(now, 1)
		taken = append(taken, reservation)
		wait = max(wait, reservation.DelayFrom(now))
	}
	if wait == 0 {
		return nil
	}
	for _, reservation := range taken {
		reservation.CancelAt(now)
	}
	return rateLimited(wait)
}

func rateLimited(wait time.Duration) error {
	return &refusal{code: "ratelimited", status: http.StatusTooManyRequests, retryAfter: max(1, int(math.Ceil(wait.Seconds())))}
}
