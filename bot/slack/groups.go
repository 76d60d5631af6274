package slack

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// groupLife is how long someone who has left a user group keeps its rights.
const groupLife = time.Minute

// groups remembers the members of the user groups that access rules name.
type groups struct {
	fetch func(ctx context.Context, group string) ([]string, error)

	flights singleflight.Group
	known   sync.Map // of group id to members
}

type members struct {
	users []string
	at    time.Time
}

// has fails closed: a list that has expired is never used, even if Slack is away.
func (g *groups) has(ctx context.Context, group, user string) (bool, error) {
	list, ok := g.known.Load(group)
	if !ok || time.Since(list.(members).at) > groupLife {
		var err error
		list, err, _ = g.flights.Do(group, func() (any, error) {
			users, err := g.fetch(ctx, group)
			fresh := members{users, time.Now()}
			if err == nil {
				g.known.Store(group, fresh)
			}
			return fresh, err
		})
		if err != nil {
			return false, err
		}
	}
	return slices.Contains(list.(members).users, user), nil
}
