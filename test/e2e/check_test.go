package e2e

import (
	"encoding/json"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/slack-go/slack"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/slackstub"
)

func TestCheckGivesATickOrTheFix(t *testing.T) {
	w := newWorld(t)
	w.Env = append(w.Env, w.slack.SocketEnv()...)
	w.slack.AddChannel(slackstub.Channel{Name: "alerts"})
	routes := `routes: [{channels: ["#alerts"]}]`
	w.configure(onCallMayAct, routes)
	good := w.cli(0, "check", "✓ cluster prod: kubernetes", "✓ cluster prod, rights to act", "✓ cluster edge: nomad", "✓ nats.listen", "✓ Slack scopes", "✓ Slack channel #alerts")
	require.NotContains(t, good.Stdout, "✗")
	jobs, _, err := nomad.Client.Jobs().List(&api.QueryOptions{Namespace: w.nomadNS})
	w.ok(err)
	require.Empty(t, jobs, "check changed something")
	require.Empty(t, w.slack.Threads(rig.Channel))
	require.NoDirExists(t, w.DataDir())

	w.kubeconfig, err = kube.KubeconfigFor(w.ctx, []rbacv1.PolicyRule{{APIGroups: []string{"apps"}, Resources: []string{"*"}, Verbs: []string{"list", "watch"}}}, w.kubeNS)
	w.ok(err)
	token, err := nomad.CreateToken(w.ctx, `namespace "*" { capabilities = ["list-jobs", "read-job"] }`)
	w.ok(err)
	w.Env = append(w.Env, "NOMAD_TOKEN="+token.SecretID)
	w.ok(w.slack.RemoveBot("alerts"))
	w.ok(w.slack.Archive(rig.Channel))
	w.configure(onCallMayAct, routes)
	w.cli(1, "check",
		"✗ cluster prod, rights to watch: rollcall may not list pods, watch pods", "✗ cluster prod, rights to act: rollcall may not patch",
		"✗ cluster edge, rights to act: the Nomad token does not grant register-job", "/invite @rollcall", "the channel is archived")
	w.cli(0, "check --offline", "✓ configuration")
	w.ok(w.Configure("slack: {chanel: x}"))
	w.cli(2, "check --offline", "chanel")
}

func TestTheManifestsScopesAreEnough(t *testing.T) {
	w := newWorld(t)
	manifest := func(flags string) (m slack.Manifest) {
		w.ok(json.Unmarshal([]byte(w.cli(0, "manifest "+flags).Stdout), &m))
		return m
	}
	w.configure()
	least := manifest("")
	require.Equal(t, []string{"commands", "chat:write", "channels:history", "groups:history"}, least.OAuthConfig.Scopes.Bot)
	require.True(t, least.Settings.SocketModeEnabled)
	require.Equal(t, "https://r.example/slack/interactions", manifest("--url https://r.example/").Settings.Interactivity.RequestUrl)

	var err error
	w.slack, err = rig.StartSlack(slackstub.Options{Scopes: least.OAuthConfig.Scopes.Bot})
	w.ok(err)
	defer w.slack.Close()
	w.Env = append(w.Env, w.slack.SocketEnv()...)
	w.configure()
	w.cli(0, "check", "✓ Slack scopes", "✓ Slack channel")

	w.configure("access: [{groups: [S0ONCALL], allow: [rollback]}]")
	require.Contains(t, manifest("").OAuthConfig.Scopes.Bot, "usergroups:read")
	w.cli(1, "check", "✗ Slack scopes: the token lacks usergroups:read")
}
