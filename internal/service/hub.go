package service

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/bot"
	inbound "github.com/rollcall/rollcall/bot/slack"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/freeze"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/notify"
	"github.com/rollcall/rollcall/notify/slack"
	"github.com/rollcall/rollcall/notify/terminal"
	"github.com/rollcall/rollcall/notify/webhook"
)

// hub is the side of a process that faces people: delivery and commands.
type hub struct {
	Options
	bus     *bus.Bus
	bot     *bot.Bot
	router  *notify.Router
	freezes *freeze.Board
	// client and delivery are nil with no Slack.
	client   *slack.Client
	delivery *slack.Delivery
	// badConfig is why the configuration file, as last changed, is not in force.
	badConfig atomic.Pointer[string]
}

func (o Options) startHub(ctx context.Context, s *stage, b *bus.Bus, freezes *freeze.Board, out Terminal) (h *hub, err error) {
	if o.runsPlans, err = o.hasPlans(ctx, b); err != nil {
		return nil, err
	}
	h = &hub{Options: o, bus: b, freezes: freezes, router: notify.NewRouter(o.Config)}
	if o.Config.Slack.BotToken != "" {
		err = h.connectSlack(ctx)
	} else {
		err = h.startTerminal(ctx, s, out)
	}
	if err != nil {
		return nil, err
	}
	if err := h.shareWindows(ctx, o.Config); err != nil {
		return nil, err
	}
	for _, settings := range o.Config.Webhooks {
		hook, err := webhook.New(ctx, b, settings, h.router, o.Log)
		if err != nil {
			return nil, err
		}
		s.run(func(ctx context.Context) error { return b.Lead(ctx, bus.Key("webhook", settings.Name), hook.Run) })
	}
	h.bot = o.startBot(s, b, freezes, h.faults)
	prometheus.MustRegister(h.bot.Catalog)

	// A process with no Slack must not keep the lease from one that has it.
	lease := "hub"
	if h.delivery == nil {
		lease = "hub-without-slack"
	}
	s.run(func(ctx context.Context) error { return b.Lead(ctx, lease, h.lead) })
	return h, nil
}

func (h *hub) connectSlack(ctx context.Context) (err error) {
	settings := h.Config.Slack
	if h.client, err = slack.Connect(ctx, settings, h.Log); err != nil {
		return SetupError{err}
	}
	if settings.AppToken == "" && settings.SigningSecret == "" {
		h.Log.Warn("/rollout and buttons will not work: set SLACK_APP_TOKEN for Socket Mode, or SLACK_SIGNING_SECRET for HTTP")
	}
	h.delivery, err = slack.NewDelivery(ctx, h.client, h.bus, h.router, h.Log)
	return err
}

func (h *hub) startTerminal(ctx context.Context, s *stage, out Terminal) error {
	h.Log.Info("printing rollouts here; to add Slack, make an app from `rollcall manifest`, then set SLACK_BOT_TOKEN, SLACK_APP_TOKEN, and SLACK_CHANNEL or slack.channel")
	follower, err := store.News(h.bus).Follow(ctx, "")
	if err == nil {
		s.run(func(ctx context.Context) error { return terminal.Deliver(ctx, follower, out.Out, out.Colour) })
	}
	return err
}

// shareWindows stores the recurring freezes, where agents read them. A process
// that only watches clusters for another hub leaves that hub's alone.
func (h *hub) shareWindows(ctx context.Context, cfg *config.Config) error {
	if !h.bus.Embedded() && h.delivery == nil && len(cfg.Freezes)+len(h.Config.Freezes) == 0 {
		return nil
	}
	return h.freezes.SetWindows(ctx, cfg.Freezes)
}

// lead does what only one replica may do at a time.
func (h *hub) lead(ctx context.Context) error {
	if await(ctx, h.bot.Catalog.Ready()) != nil {
		return nil
	}
	hubLeading.Set(1)
	defer hubLeading.Set(0)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return h.bot.Duties(ctx) })
	group.Go(func() error {
		h.bot.Roster.Announce(ctx, time.Duration(h.Config.Watch.ReportLostAfter), h.Log)
		return nil
	})
	group.Go(func() error {
		h.bot.SendDigests(ctx)
		return nil
	})
	if h.delivery != nil {
		group.Go(func() error {
			inFlight, err := h.bot.Catalog.InFlight(ctx)
			if err != nil {
				h.Log.Warn("rollouts older than Slack delivery get their threads at their next change", "error", err)
			}
			return h.delivery.Run(ctx, inFlight)
		})
	}
	return group.Wait()
}

// takeCommands opens every way in. Any replica can answer, whichever leads.
func (h *hub) takeCommands(s *stage, mux *http.ServeMux) error {
	if h.client != nil {
		fromSlack := inbound.New(h.client, h.Config.Slack, h.bot, h.Log)
		fromSlack.Mount(mux)
		s.run(func(ctx context.Context) error {
			if err := fromSlack.Run(ctx); err != nil {
				return SetupError{err}
			}
			return nil
		})
	}
	if h.Config.File != "" {
		s.run(h.followConfig)
	}
	return h.bot.Serve(s.ctx)
}

func (h *hub) faults() (faults []string) {
	if h.delivery != nil {
		faults = h.delivery.Faults()
	}
	if bad := h.badConfig.Load(); bad != nil {
		faults = append(faults, *bad)
	}
	if err := h.bus.Healthy(); err != nil {
		faults = append(faults, err.Error())
	}
	return faults
}
