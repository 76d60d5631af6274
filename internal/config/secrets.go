package config

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// source is where a secret comes from: a file if one is given, or else a variable.
type source struct {
	at             place
	file, variable string
}

func (c *Config) readSecret(from source) (Secret, error) {
	if from.file == "" {
		return Secret(strings.TrimSpace(os.Getenv(from.variable))), nil
	}
	text, err := readSmall(from.file)
	if err != nil {
		return "", c.errorAt(from.at, "cannot read %s (%v); check %s", from.file, err, from.at)
	}
	secret := strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF"))
	if secret == "" {
		return "", c.badSecret(from, "is empty; put the secret in it, or remove "+string(from.at))
	}
	return Secret(secret), nil
}

// badSecret names the source of a secret, and never its value.
func (c *Config) badSecret(from source, problem string) error {
	if from.file == "" {
		return errors.New(from.variable + " " + problem)
	}
	return c.errorAt(from.at, "%s %s", from.file, problem)
}

func (c *Config) readPassword() (err error) {
	c.NATS.Password, err = c.readSecret(source{"nats.password_file", c.NATS.PasswordFile, "NATS_PASSWORD"})
	return err
}

// ReadSecrets reads and checks the secrets of Slack and the webhooks. An agent
// delivers nothing, so it reads none.
func (c *Config) ReadSecrets() error {
	if c.Agent {
		return nil
	}
	if err := c.readSlackSecrets(); err != nil {
		return err
	}
	for i := range c.Webhooks {
		if err := c.readWebhookSecret(&c.Webhooks[i], place("webhooks").item(i)); err != nil {
			return err
		}
	}
	return nil
}

var slackSecret = regexp.MustCompile(`^[\w.-]+$`)

// slackTokens are the kinds of token, by prefix.
var slackTokens = map[string]string{"xoxb": "a bot token", "xapp": "an app-level token", "xoxp": "a user token"}

func (c *Config) readSlackSecrets() (err error) {
	s := &c.Slack
	for _, secret := range []struct {
		source
		into         *Secret
		prefix, want string
	}{
		{source{"slack.bot_token_file", s.BotTokenFile, "SLACK_BOT_TOKEN"}, &s.BotToken, "xoxb", "the Bot User OAuth Token (xoxb-…) from the app's OAuth & Permissions page"},
		{source{"slack.app_token_file", s.AppTokenFile, "SLACK_APP_TOKEN"}, &s.AppToken, "xapp", "an app-level token (xapp-…) from the app's Basic Information page"},
		{source{"slack.signing_secret_file", s.SigningSecretFile, "SLACK_SIGNING_SECRET"}, &s.SigningSecret, "", "the Signing Secret from the app's Basic Information page"},
	} {
		if *secret.into, err = c.readSecret(secret.source); err != nil {
			return err
		}
		value := string(*secret.into)
		prefix, _, _ := strings.Cut(value, "-")
		switch kind := slackTokens[prefix]; {
		case value == "":
		case kind != "" && prefix != secret.prefix:
			return c.badSecret(secret.source, "holds "+kind+"; give "+secret.want)
		case kind == "" && secret.prefix != "", !slackSecret.MatchString(value):
			return c.badSecret(secret.source, "is malformed; give just "+secret.want+", with no quotes")
		case s.BotToken == "":
			return c.badSecret(secret.source, "is of no use without a bot token; set SLACK_BOT_TOKEN or slack.bot_token_file too")
		}
	}
	switch {
	case s.BotToken == "":
	case c.File == "" && s.Channel == "":
		return errors.New("SLACK_BOT_TOKEN is set, but there is no channel to post in; set SLACK_CHANNEL to a channel's id or #name")
	case c.File == "" && !channelShape.pattern.MatchString(s.Channel):
		return fmt.Errorf("SLACK_CHANNEL is not %s; %s", channelShape.name, channelShape.remedy)
	case s.Channel == "" && len(c.Routes) == 0:
		return c.errorAt("slack", "there is a Slack bot token, but no channel to post in; set slack.channel, or add routes")
	}
	return nil
}

// minWebhookKey is the least that Standard Webhooks allows, in bytes.
const minWebhookKey = 24

func (c *Config) readWebhookSecret(hook *Webhook, at place) (err error) {
	from := source{at.key("secret_file"), hook.SecretFile, hook.SecretEnv}
	if hook.Secret, err = c.readSecret(from); err != nil {
		return err
	}
	if hook.Secret == "" {
		return c.errorAt(at.key("secret_env"), "%s is not set; set it to the secret of the webhook %s", hook.SecretEnv, quote(hook.Name))
	}
	if key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(string(hook.Secret), "whsec_")); err != nil || len(key) < minWebhookKey {
		return c.badSecret(from, "is not a Standard Webhooks secret; make one with: echo whsec_$(openssl rand -base64 32)")
	}
	return nil
}
