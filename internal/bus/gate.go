package bus

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/rollcall/rollcall/rollout"
)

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

// The most that may wait at the gate on one subject. More is dropped.
const (
	gateRequests = 1024
	gateBytes    = 1 << 20
)

// openGate passes on to JetStream the requests of clients in other accounts.
func (b *Bus) openGate() error {
	for subject, check := range gated {
		subscription, err := b.link.QueueSubscribe(gatePrefix+subject, queue, func(request *nats.Msg) {
			answer, err := b.forward(request, check)
			if err != nil {
				answer, _ = json.Marshal(server.ApiResponse{Error: &server.ApiError{Code: 400, Description: err.Error()}})
			}
			_ = request.Respond(answer) // fails only if nobody waits for it
		})
		if err != nil {
			return err
		}
		if err := subscription.SetPendingLimits(gateRequests, gateBytes); err != nil {
			return err
		}
	}
	return b.link.Flush()
}

func (b *Bus) forward(request *nats.Msg, check func([]byte) ([]byte, error)) ([]byte, error) {
	checked, err := check(request.Data)
	if err != nil {
		return nil, err
	}
	answer, err := b.link.Request("$JS.API."+strings.TrimPrefix(request.Subject, gatePrefix), checked, requestTimeout)
	if err != nil {
		return nil, err
	}
	return answer.Data, nil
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
