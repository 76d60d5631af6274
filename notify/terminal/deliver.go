package terminal

import (
	"context"
	"io"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/notify/recent"
)

// Deliver prints state changes, notes and changes of sight until ctx ends, and
// then returns nil. What the feed repeats is printed once.
func Deliver(ctx context.Context, follower *bus.Follower[record.News], w io.Writer, colour bool) error {
	type item struct {
		subject string
		serial  uint64
	}
	var printed recent.Set[item]
	return follower.Run(ctx, func(_ context.Context, batch []record.News) error {
		for _, news := range batch {
			var (
				key item
				m   view.Message
			)
			switch u, sight := news.Update, news.Sight; {
			case u != nil && (u.StateChanged || u.Note != nil):
				key, m = item{string(u.Rollout.ID), u.Serial}, story.Alone(*u)
			case sight != nil:
				key, m = item{sight.Cluster, uint64(sight.Since.UnixNano())}, story.Sight(*sight)
			case news.Notice != nil:
				key, m = item{news.Notice.Series, uint64(news.Notice.Due.UnixNano())}, news.Notice.Message
			default:
				continue
			}
			if printed.Has(key) {
				continue
			}
			if err := Render(w, m, colour); err != nil {
				return err
			}
			printed.Add(key)
		}
		return nil
	})
}
