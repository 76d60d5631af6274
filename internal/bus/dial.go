package bus

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/rollcall/rollcall/internal/config"
)

// Dial connects to the NATS server of a running rollcall, for Endpoint.Call alone.
// It returns ErrNoServer, at once, if there is none. A connection to the embedded
// server is not restored once lost, since the port may have passed to another.
func Dial(ctx context.Context, cfg *config.Config) (*Bus, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	b := &Bus{log: slog.New(slog.DiscardHandler)}
	inbox := nats.CustomInboxPrefix("rollcall.inbox.cli")
	if cfg.NATS.URL != "" {
		return b.opened(b.connectExternal(cfg.NATS, inbox))
	}
	return b.opened(b.dialEmbedded(cfg, inbox))
}

func (b *Bus) dialEmbedded(cfg *config.Config, inbox nats.Option) error {
	none := fmt.Errorf("%w with data_dir %s; start one, or pass its --config", ErrNoServer, cfg.DataDir)
	dir := dataDir(cfg.DataDir)
	url, user, password := "nats://"+cfg.NATS.Listen, cfg.NATS.User, string(cfg.NATS.Password)
	switch held, err := dir.held(); {
	case err == nil && held:
		if url, err = dir.read(addressFile); err != nil {
			return none // still starting
		}
		if operators, err := dir.read(passwordFile(operator)); err == nil {
			user, password = operator, operators
		}
	case err == nil, user == "" && errors.Is(err, fs.ErrNotExist):
		return none
	}
	if user == "" {
		return fmt.Errorf("%w: cannot read %s; run as the user that serve runs as, or set nats.user and nats.password_file",
			ErrDenied, dir.path(passwordFile(operator)))
	}

	options := []nats.Option{inbox, nats.NoReconnect(), nats.UserInfo(user, password)}
	if cfg.NATS.TLS.CertFile != "" {
		trust, err := trustOnly(cfg.NATS.TLS.CertFile)
		if err != nil {
			return fmt.Errorf("cannot read nats.tls.cert_file (%w); give the server's certificate in PEM", err)
		}
		options = append(options, nats.Secure(trust))
	}
	err := explainConnect(url, b.connect(url, options...))
	if errors.Is(err, ErrNoServer) || err == nil && !strings.HasPrefix(b.link.ConnectedServerName(), serverName) {
		return none
	}
	return err
}

// trustOnly accepts the one certificate in a file, at whichever address it is met.
func trustOnly(certFile string) (*tls.Config, error) {
	text, err := os.ReadFile(certFile)
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, errors.New("it holds no certificate")
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, err
	}
	trust := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
	trust.RootCAs.AddCert(certificate)
	if len(certificate.DNSNames) > 0 {
		trust.ServerName = strings.Replace(certificate.DNSNames[0], "*", "any", 1)
	} else if len(certificate.IPAddresses) > 0 {
		trust.ServerName = certificate.IPAddresses[0].String()
	}
	return trust, nil
}
