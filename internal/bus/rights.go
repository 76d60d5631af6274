package bus

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"text/template"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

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

// gatePrefix stands for $JS.API. in the requests that clients make through rollcall.
const gatePrefix = "rollcall.gate."

// gated are the JetStream requests open to clients, with the check that each must pass.
var gated = map[string]func(request []byte) ([]byte, error){
	"INFO":                                             unchanged,
	"STREAM.NAMES":                                     eventsOnly,
	"STREAM.LIST":                                      eventsOnly,
	"STREAM.INFO." + rollout.Stream:                    unchanged,
	"STREAM.MSG.GET." + rollout.Stream:                 unchanged,
	"CONSUMER.NAMES." + rollout.Stream:                 unchanged,
	"CONSUMER.LIST." + rollout.Stream:                  unchanged,
	"CONSUMER.INFO." + rollout.Stream + ".>":           unchanged,
	"CONSUMER.DELETE." + rollout.Stream + ".>":         unchanged,
	"CONSUMER.CREATE." + rollout.Stream:                pullOnly,
	"CONSUMER.CREATE." + rollout.Stream + ".>":         pullOnly,
	"CONSUMER.DURABLE.CREATE." + rollout.Stream + ".>": pullOnly,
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

// openGate passes clients' requests on to JetStream, which answers them itself.
func (b *Bus) openGate() error {
	for subject, check := range gated {
		_, err := b.link.Subscribe(gatePrefix+subject, func(request *nats.Msg) {
			checked, err := check(request.Data)
			if err == nil {
				err = b.link.PublishRequest("$JS.API."+strings.TrimPrefix(request.Subject, gatePrefix), request.Reply, checked)
			}
			if err != nil {
				refusal, _ := json.Marshal(server.ApiResponse{Error: &server.ApiError{Code: 403, Description: err.Error()}})
				_ = request.Respond(refusal) // fails only if nobody waits for it
			}
		})
		if err != nil {
			return err
		}
	}
	return b.link.Flush()
}

func unchanged(request []byte) ([]byte, error) { return request, nil }

// pullOnly refuses push consumers, which deliver to a subject of the client's
// choice inside rollcall's account.
func pullOnly(request []byte) ([]byte, error) {
	var create server.CreateConsumerRequest
	if err := json.Unmarshal(request, &create); err != nil {
		return nil, fmt.Errorf("not a request for a consumer: %w", err)
	}
	if create.Config.DeliverSubject != "" || create.Config.Direct || create.Config.Sourcing {
		return nil, errors.New("rollcall allows only pull consumers; create one with no deliver subject")
	}
	return request, nil
}

// eventsOnly narrows a listing of streams to the public one.
func eventsOnly(request []byte) ([]byte, error) {
	var list server.JSApiStreamNamesRequest
	if len(request) > 0 {
		if err := json.Unmarshal(request, &list); err != nil {
			return nil, fmt.Errorf("not a request for streams: %w", err)
		}
	}
	if list.Subject == "" || server.SubjectsCollide(list.Subject, rollout.AllSubjects) {
		list.Subject = rollout.AllSubjects
	} else {
		list.Subject = "rollcall.none"
	}
	return json.Marshal(list)
}
