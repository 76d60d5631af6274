package config_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/config"
)

const webhookSecret = "whsec_aHVudGVyMmh1bnRlcjJodW50ZXIyaHVudGVyMg=="

func TestSecretsAreReadOnlyWhenAskedFor(t *testing.T) {
	t.Setenv("SLACK_BOT_TOKEN", "xoxb-variable")
	t.Setenv("SLACK_APP_TOKEN", "xapp-variable\n")
	t.Setenv("NATS_PASSWORD", "password")
	t.Setenv("HOOK", webhookSecret)
	dir := t.TempDir()
	c, err := config.Load(write(t, dir, "rollcall.yaml",
		"slack: {channel: C1, bot_token_file: token}\nwebhooks: [{name: a, url: 'https://a', secret_env: HOOK}]"), drivers)
	require.NoError(t, err)
	assert.Equal(t, "password", string(c.NATS.Password))
	require.ErrorContains(t, c.ReadSecrets(), "rollcall.yaml:1: cannot read "+dir+"/token")

	write(t, dir, "token", "\uFEFFxoxb-file\r\n")
	require.NoError(t, c.ReadSecrets())
	assert.Equal(t, "xoxb-file", string(c.Slack.BotToken))
	assert.Equal(t, "xapp-variable", string(c.Slack.AppToken))
	assert.Equal(t, webhookSecret, string(c.Webhooks[0].Secret))
}

func TestBadSecrets(t *testing.T) {
	const channel, hook = "slack: {channel: C1}", "webhooks: [{name: a, url: 'https://a', secret_env: HOOK}]"
	for _, c := range []struct{ file, env, want string }{
		{channel, "SLACK_BOT_TOKEN=xapp-hunter2 SLACK_APP_TOKEN=xoxb-hunter2", "SLACK_BOT_TOKEN holds an app-level token"},
		{channel, "SLACK_BOT_TOKEN=xoxp-hunter2", "SLACK_BOT_TOKEN holds a user token"},
		{channel, "SLACK_BOT_TOKEN=xoxb-hunter2 SLACK_SIGNING_SECRET=xapp-hunter2", "SLACK_SIGNING_SECRET holds an app-level token"},
		{channel, `SLACK_BOT_TOKEN="xoxb-hunter2"`, "SLACK_BOT_TOKEN is malformed"},
		{channel, "SLACK_BOT_TOKEN=xoxb-…", "SLACK_BOT_TOKEN is malformed"},
		{channel, "SLACK_APP_TOKEN=xapp-hunter2", "SLACK_APP_TOKEN is of no use without a bot token"},
		{"log: {}", "SLACK_BOT_TOKEN=xoxb-hunter2", "set slack.channel, or add routes"},
		{"", "SLACK_BOT_TOKEN=xoxb-hunter2", "set SLACK_CHANNEL"},
		{"", "SLACK_BOT_TOKEN=xoxb-hunter2 SLACK_CHANNEL=deploys", "SLACK_CHANNEL is not a Slack channel"},
		{hook, "HOOK=", "HOOK is not set"},
		{hook, "HOOK=hunter2", "HOOK is not a Standard Webhooks secret"},
	} {
		t.Run(c.want, func(t *testing.T) {
			for setting := range strings.FieldsSeq(c.env) {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv(name, value)
			}
			path := ""
			if c.file != "" {
				path = write(t, t.TempDir(), "rollcall.yaml", c.file)
			}
			cfg, err := config.Load(path, drivers)
			require.NoError(t, err)
			err = cfg.ReadSecrets()
			require.ErrorContains(t, err, c.want)
			assert.NotContains(t, err.Error(), "hunter2")
		})
	}
}
