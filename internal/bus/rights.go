package bus

import (
	_ "embed"
	"strings"
	"text/template"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/rollcall/rollcall/rollout"
)

// The users of the embedded server.
const (
	self       = "rollcall"
	subscriber = "subscriber"
	querier    = "reader"
	operator   = "operator"
)

// commands are the subjects that each client may use beyond following events.
var commands = map[string][]string{
	subscriber: nil,
	querier:    {QuerySubject},
	operator:   {QuerySubject, ActSubject},
}

//go:embed accounts.conf
var accounts string

// grantRights gives the server its accounts, and each user the password in passwords.
func grantRights(options *server.Options, passwords map[string]string) error {
	subjects := struct {
		Events, Stored, Gate, Pull string
		Gated, Acks                []string
		Clients                    map[string][]string
	}{
		Events: rollout.AllSubjects, Stored: storedPrefix + rollout.AllSubjects, Gate: gatePrefix,
		Pull:    "$JS.API.CONSUMER.MSG.NEXT." + rollout.Stream + ".*",
		Acks:    []string{"$JS.ACK." + rollout.Stream + ".>", "$JS.ACK._.*." + rollout.Stream + ".>"},
		Clients: commands,
	}
	for subject := range gated {
		subjects.Gated = append(subjects.Gated, subject)
	}
	var text strings.Builder
	if err := template.Must(template.New("").Parse(accounts)).Execute(&text, subjects); err != nil {
		return err
	}
	if err := options.ProcessConfigString(text.String()); err != nil {
		return err
	}
	for _, user := range options.Users {
		user.Password = passwords[user.Username]
	}
	return nil
}
