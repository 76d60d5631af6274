package bus

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/rollout"
)

// oldestMinor is of the first 2.x server that can reset a consumer.
const oldestMinor = 14

func (b *Bus) openExternal(ctx context.Context, cfg *config.Config) error {
	inbox := privateInbox
	if cfg.Agent {
		if len(cfg.Clusters) == 0 {
			return errors.New("an agent has nothing to do without clusters; list one, or remove agent: true")
		}
		b.agentOf = cfg.Clusters[0].Name
		inbox = "rollcall.inbox.agent." + rollout.Token(b.agentOf)
	}
	if err := b.connectExternal(cfg.NATS, nats.CustomInboxPrefix(inbox)); err != nil {
		return err
	}
	var major, minor int
	version := b.link.ConnectedServerVersion()
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && major == 2 && minor < oldestMinor {
		return fmt.Errorf("NATS at %s is version %s; upgrade it to 2.%d or later", b.link.addr, version, oldestMinor)
	}
	if cfg.Agent {
		return b.awaitStreams(ctx)
	}
	replicas := 1
	if b.link.ConnectedClusterName() != "" {
		replicas = 3
	}
	if err := b.makeStreams(ctx, cfg.NATS.Retention, jetstream.FileStorage, cmp.Or(cfg.NATS.Replicas, replicas)); err != nil {
		return err
	}
	return b.openGate()
}

func (b *Bus) connectExternal(cfg config.NATS, options ...nats.Option) error {
	// A connection that is open but silent is given up within 6 s.
	options = append(options, nats.PingInterval(2*time.Second), nats.MaxPingsOutstanding(2), nats.FlusherTimeout(requestTimeout))
	if cfg.CredentialsFile != "" {
		options = append(options, nats.UserCredentials(cfg.CredentialsFile))
	}
	if cfg.User != "" {
		options = append(options, nats.UserInfo(cfg.User, string(cfg.Password)))
	}
	if cfg.TLS.CAFile != "" {
		options = append(options, nats.RootCAs(cfg.TLS.CAFile))
	}
	if cfg.TLS.CertFile != "" {
		options = append(options, nats.ClientCert(cfg.TLS.CertFile, cfg.TLS.KeyFile))
	}
	return explainConnect(withoutCredentials(cfg.URL), b.connect(cfg.URL, options...))
}

// unreachable is a server that did not answer.
type unreachable struct {
	addr  string
	cause error
}

func (u unreachable) Error() string {
	return fmt.Sprintf("cannot reach NATS at %s (%v); check nats.url, and that the server is running", u.addr, u.cause)
}

func (unreachable) Unwrap() error { return ErrNoServer }

func explainConnect(addr string, err error) error {
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, badFile := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil:
		return nil
	case refusedCredential(err):
		return fmt.Errorf("%w: NATS at %s refused the credential; check nats.user and its password, or nats.credentials_file", ErrDenied, addr)
	case badCertificate:
		return fmt.Errorf("cannot trust NATS at %s (%w); set nats.tls.ca_file to the authority that signed its certificate", addr, err)
	case errors.Is(err, nats.ErrTLS), errors.Is(err, nats.ErrSecureConnWanted):
		return fmt.Errorf("cannot agree on TLS with NATS at %s (%w); check nats.tls against the server's settings", addr, err)
	case badFile:
		return fmt.Errorf("cannot read a file for NATS (%w); check nats.credentials_file and nats.tls", err)
	}
	return unreachable{addr, err}
}
