package slack

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/notify"
)

const (
	consumerName = "slack"
	// lastPass is how long delivery may go on after it is told to stop. It is no
	// longer than a lease stays untaken once its holder has stopped trusting it.
	lastPass = 2 * time.Second
)

// Delivery keeps Slack in step with the feed of news.
type Delivery struct {
	client   *Client
	bus      *bus.Bus
	router   *notify.Router
	log      *slog.Logger
	follower *bus.Follower[record.News]
	store    bus.Bucket[document]
	faults   faults
	speed    float64 // see budget
}

// NewDelivery makes the durable consumer. Whatever is added to the feed after
// it returns is delivered, whenever Run is called.
func NewDelivery(ctx context.Context, client *Client, b *bus.Bus, router *notify.Router, log *slog.Logger) (*Delivery, error) {
	follower, err := bus.News[record.News](b).Follow(ctx, consumerName)
	if err != nil {
		return nil, fmt.Errorf("follow the feed for Slack: %w", err)
	}
	d := &Delivery{client: client, bus: b, router: router, log: log, follower: follower, store: bus.NewBucket[document](b, bucketPrefix), speed: 1}
	d.faults.reset()
	return d, nil
}

// Run delivers until ctx ends, and then returns nil after a last pass of at
// most two seconds. It starts from stored state, and does so again after any
// failure of the store, unless a newer rollcall wrote it. inFlight are the rollouts under way; those that have no
// thread get one. Only one Run may be active among all processes.
func (d *Delivery) Run(ctx context.Context, inFlight []record.Update) error {
	defer d.faults.reset()
	defer backlog.Set(0)
	pause := backoff.NewExponentialBackOff()
	pause.MaxInterval = maxBackoff
	for {
		s := newSession(d, inFlight)
		err := s.run(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if errors.Is(err, bus.ErrNewerFormat) {
			return fmt.Errorf("deliver to Slack: %w", err)
		}
		inFlight = s.inFlight
		d.log.Warn("Slack delivery starts again from stored state", "error", err)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause.NextBackOff()):
		}
	}
}

// Faults returns what keeps news from Slack now, each with its fix. It is empty unless Run is active.
func (d *Delivery) Faults() []string { return d.faults.list() }
