package notify_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/scope"
	"github.com/rollcall/rollcall/notify"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

func TestRoute(t *testing.T) {
	patterns := func(texts ...string) scope.Patterns {
		p, err := scope.Parse(texts...)
		require.NoError(t, err)
		return p
	}
	shop := scope.Scope{Namespace: patterns("shop")}
	router := notify.NewRouter(&config.Config{
		Slack: config.Slack{Channel: "#Deploys", TeamChannels: patterns("#team-*")},
		Routes: []config.Route{
			{Match: shop, Channels: []string{"C0SHOP"}, Webhooks: []string{"log"}},
			{FailuresOnly: true, Channels: []string{"#alerts"}, Mention: []string{"S0ONCALL"}, Webhooks: []string{"pager"}},
			{Match: shop, Mention: []string{"U0OWNER"}, Webhooks: []string{"log"}},
			{States: []rollout.State{rollout.AwaitingPromotion}, Channels: []string{"#release"}},
		},
	})
	for name, test := range map[string]struct {
		namespace                  string
		state                      rollout.State
		wish                       watchers.Preferences
		channels, webhooks, reason string
	}{
		"no route":             {channels: "#deploys", reason: "slack.channel takes it"},
		"failures add":         {state: rollout.Failing, channels: "#alerts+S0ONCALL #deploys", webhooks: "pager"},
		"a state adds":         {state: rollout.AwaitingPromotion, channels: "#release #deploys"},
		"a route claims":       {namespace: "shop", channels: "C0SHOP+U0OWNER", webhooks: "log", reason: "route 1 (*/shop) matches"},
		"every route applies":  {namespace: "shop", state: rollout.Failed, channels: "C0SHOP+U0OWNER #alerts+S0ONCALL+U0OWNER", webhooks: "log pager"},
		"an allowed wish":      {wish: watchers.Preferences{Channel: "Team-Pay"}, channels: "#team-pay"},
		"a forbidden wish":     {wish: watchers.Preferences{Channel: "#general"}, channels: "#deploys", reason: "does not allow"},
		"a wish for no name":   {wish: watchers.Preferences{Channel: "#team-<!here>"}, channels: "#deploys", reason: "does not allow"},
		"muted":                {namespace: "shop", state: rollout.Failed, wish: watchers.Preferences{Mute: "true"}, webhooks: "log pager", reason: "muted"},
		"muted while healthy":  {wish: watchers.Preferences{Mute: "healthy"}, reason: "unless it fails"},
		"and now failing":      {state: rollout.Failing, wish: watchers.Preferences{Mute: "healthy"}, channels: "#alerts+S0ONCALL #deploys", webhooks: "pager"},
		"a mute that is wrong": {wish: watchers.Preferences{Mute: "yes"}, channels: "#deploys", reason: "write true or healthy"},
	} {
		t.Run(name, func(t *testing.T) {
			to := router.Route(rollout.Rollout{State: test.state, Workload: rollout.Workload{Namespace: test.namespace}}, test.wish)
			var channels []string
			for _, c := range to.Channels {
				channels = append(channels, strings.Join(append([]string{c.Name}, c.Mentions...), "+"))
			}
			assert.Equal(t, test.channels, strings.Join(channels, " "))
			assert.Equal(t, test.webhooks, strings.Join(to.Webhooks, " "))
			assert.Contains(t, strings.Join(to.Reasons, "\n"), test.reason)
		})
	}
}
