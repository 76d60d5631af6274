package rig

import (
	"context"
	"fmt"
	"strings"

	"github.com/rollcall/rollcall/test/slackstub"
)

// The workspace that StartSlack sets up.
const (
	// Channel is #deploys.
	Channel = "C0DEPLOYS01"
	// OnCall, Second and Viewer are members; Outsider is from another workspace.
	OnCall   = "U0ONCALL001"
	Second   = "U0SECOND001"
	Viewer   = "U0VIEWER001"
	Outsider = "U0OUTSIDER1"
)

// Slack is the stand-in, with the steps that a person takes in #deploys.
type Slack struct{ *slackstub.Server }

// StartSlack starts the stand-in with #deploys and four people, besides any that options give.
func StartSlack(options slackstub.Options) (Slack, error) {
	options.Channels = append([]slackstub.Channel{{ID: Channel, Name: "deploys"}}, options.Channels...)
	options.Users = append([]slackstub.User{
		{ID: OnCall, Name: "oncall"}, {ID: Second, Name: "second"}, {ID: Viewer, Name: "viewer"},
		{ID: Outsider, Name: "outsider", Team: "T0ELSEWHERE"},
	}, options.Users...)
	server, err := slackstub.Start(options)
	return Slack{server}, err
}

// Section is the configuration that points rollcall at the stand-in.
func (s Slack) Section() string {
	return fmt.Sprintf("slack:\n  channel: %s\n  api_url: %s", Channel, s.APIURL())
}

// SocketEnv is the environment for Socket Mode.
func (Slack) SocketEnv() []string {
	return []string{"SLACK_BOT_TOKEN=" + slackstub.BotToken, "SLACK_APP_TOKEN=" + slackstub.AppToken}
}

// HTTPEnv is the environment for signed HTTP, which also needs SetAppURL.
func (Slack) HTTPEnv() []string {
	return []string{"SLACK_BOT_TOKEN=" + slackstub.BotToken, "SLACK_SIGNING_SECRET=" + slackstub.SigningSecret}
}

// AwaitThread waits for the newest thread in #deploys whose root shows all the texts.
func (s Slack) AwaitThread(ctx context.Context, texts ...string) (slackstub.Thread, error) {
	return s.await(ctx, func(t slackstub.Thread) string { return t.Root.Visible() }, texts)
}

// AwaitInThread waits for the newest thread in #deploys that shows all the texts, in its root or its replies.
func (s Slack) AwaitInThread(ctx context.Context, texts ...string) (slackstub.Thread, error) {
	return s.await(ctx, slackstub.Thread.Visible, texts)
}

func (s Slack) await(ctx context.Context, shown func(slackstub.Thread) string, texts []string) (found slackstub.Thread, err error) {
	err = s.Wait(ctx, func() (ok bool) {
		for _, thread := range s.Threads(Channel) {
			if containsAll(shown(thread), texts) {
				found, ok = thread, true
			}
		}
		return ok
	})
	if err != nil {
		err = fmt.Errorf("no thread shows %q: %w\n%s", texts, err, s.Transcript())
	}
	return found, err
}

func containsAll(text string, parts []string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}

// Transcript returns every thread in #deploys as text.
func (s Slack) Transcript() string {
	var text strings.Builder
	for _, thread := range s.Threads(Channel) {
		text.WriteString("---\n" + thread.Visible() + "\n")
	}
	return text.String()
}

// Ask gives a command in #deploys and returns its answer, however long that takes.
func (s Slack) Ask(ctx context.Context, user, text string) (slackstub.Message, error) {
	request, err := s.Command(ctx, user, Channel, text)
	if err != nil {
		return slackstub.Message{}, err
	}
	var answer slackstub.Message
	err = s.Wait(ctx, func() bool {
		for _, answer = range request.Answers() {
			if !strings.HasPrefix(answer.Visible(), "Working on it") {
				return true
			}
		}
		return false
	})
	return answer, err
}

// Press presses a button and returns the answer.
func (s Slack) Press(ctx context.Context, user string, m slackstub.Message, label string) (slackstub.Message, error) {
	request, err := s.Click(ctx, user, m, label)
	if err != nil {
		return slackstub.Message{}, fmt.Errorf("%w, on:\n%s", err, m.Visible())
	}
	return request.Answer(ctx)
}
