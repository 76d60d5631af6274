package bus

import (
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rollcall/rollcall/internal/config"
)

func init() { markerLife = time.Second }

// Conn is the bus's own connection, with all its rights.
func (b *Bus) Conn() *nats.Conn { return b.link.Conn }

// JetStream is JetStream over Conn.
func (b *Bus) JetStream() jetstream.JetStream { return b.js }

// Listening returns the embedded server's options for an address, and binds nothing.
func Listening(cfg *config.Config, address string) (*server.Options, error) {
	host, port, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	return listening(cfg, host, port, nil)
}
