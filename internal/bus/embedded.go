package bus

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rollcall/rollcall/internal/config"
)

const (
	serverName = "rollcall-embedded"
	// reservable is what streams may reserve. Their own limits are what bounds them.
	reservable = 1 << 50
	// consumerMemory is for temporary consumers; no stream is kept in memory.
	consumerMemory = 64 << 20
	maxPayload     = 8 << 20
	maxPending     = 32 << 20
	maxClients     = 1024
	// startPatience allows for the recovery of a large store from a slow disk.
	startPatience = 5 * time.Minute
)

// embedded is a NATS server in this process.
type embedded struct {
	log *slog.Logger
	dir dataDir
	// lock is nil if dir is only a temporary one.
	lock *flock.Flock
	url  string
	// options makes the settings anew for each start, since a server keeps and changes them.
	options func() (*server.Options, error)
	running atomic.Pointer[server.Server]

	// fault is set from a failed write until the server has been restarted.
	fault   atomic.Pointer[error]
	faults  chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}
}

func (b *Bus) openEmbedded(ctx context.Context, cfg *config.Config) error {
	host, port, err := splitAddress(cmp.Or(cfg.NATS.Listen, config.DefaultNATSListen))
	if err != nil {
		return fmt.Errorf("nats.listen is not an address (%w); write it as %s", err, config.DefaultNATSListen)
	}
	dir := dataDir(cfg.DataDir)
	lock, err := dir.lock(ctx)
	if err != nil {
		return err
	}
	e := &embedded{log: b.log, dir: dir, lock: lock, faults: make(chan struct{}, 1)}
	b.server = e
	if err := dir.checkRoom(); err != nil {
		return dir.unusable(err)
	}

	passwords := map[string]string{self: rand.Text()}
	for user := range commands {
		if passwords[user], err = dir.password(user); err != nil {
			return err
		}
	}
	e.options = func() (*server.Options, error) { return listening(cfg, host, port, passwords) }
	if err := e.start(ctx); err != nil {
		return err
	}
	bound, _ := e.running.Load().Addr().(*net.TCPAddr)
	port = bound.Port // a restart keeps it
	e.url = clientURL(bound, cfg.NATS.TLS.CertFile != "")

	if err := b.connect("", nats.InProcessServer(e), nats.UserInfo(self, passwords[self])); err != nil {
		return fmt.Errorf("cannot connect to the embedded NATS server: %w", err)
	}
	b.link.addr = e.url
	if err := b.makeStreams(ctx, cfg.NATS.Retention, jetstream.FileStorage, 1); err != nil {
		return err
	}
	if err := b.openGate(); err != nil {
		return err
	}
	e.supervise()
	return dir.write(addressFile, e.url)
}

func (b *Bus) openMemory(ctx context.Context) error {
	// JetStream insists on a directory at its start, even if it will store nothing there.
	dir, err := os.MkdirTemp("", "rollcall-")
	if err != nil {
		return fmt.Errorf("cannot make a temporary directory (%w); set TMPDIR to a writable one", err)
	}
	defer os.RemoveAll(dir)
	b.server = &embedded{log: b.log, options: func() (*server.Options, error) {
		options := baseOptions(dir)
		options.DontListen, options.JetStreamMaxMemory = true, reservable
		return options, nil
	}}
	if err := b.server.start(ctx); err != nil {
		return err
	}
	if err := b.connect("", nats.InProcessServer(b.server)); err != nil {
		return err
	}
	return b.makeStreams(ctx, config.Retention{}, jetstream.MemoryStorage, 1)
}

func baseOptions(dir string) *server.Options {
	return &server.Options{
		ServerName: serverName, NoSigs: true,
		JetStream: true, StoreDir: dir, SyncAlways: true, DisableJetStreamBanner: true,
		JetStreamMaxStore: reservable, JetStreamMaxMemory: consumerMemory,
		MaxPayload: maxPayload, MaxPending: maxPending,
		// On a starved machine, rollcall's own connection must not be dropped as slow.
		AuthTimeout: 10, TLSTimeout: 10, WriteDeadline: time.Minute,
	}
}

func listening(cfg *config.Config, host string, port int, passwords map[string]string) (*server.Options, error) {
	options := baseOptions(cfg.DataDir)
	if err := grantRights(options, passwords); err != nil {
		return nil, fmt.Errorf("set up the embedded NATS server's accounts: %w", err)
	}
	options.Host, options.Port, options.MaxConn = host, port, maxClients
	if net.ParseIP(host).IsLoopback() {
		options.NoAuthUser = subscriber
	}
	if files := cfg.NATS.TLS; files.CertFile != "" {
		var err error
		if options.TLSConfig, err = server.GenTLSConfig(&server.TLSConfigOpts{CertFile: files.CertFile, KeyFile: files.KeyFile}); err != nil {
			return nil, fmt.Errorf("cannot load nats.tls (%w); give a certificate and its key, in PEM", err)
		}
	}
	return options, nil
}

// splitAddress reads host:port, where a port of 0 or -1 asks for a free one.
func splitAddress(address string) (host string, port int, err error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, err
	}
	if host == "localhost" {
		host = "127.0.0.1"
	}
	port, err = strconv.Atoi(digits)
	return host, cmp.Or(port, server.RANDOM_PORT), err
}

func clientURL(bound *net.TCPAddr, secure bool) string {
	address := *bound
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if secure {
		return "tls://" + address.String()
	}
	return "nats://" + address.String()
}

// start returns once a new server is ready.
func (e *embedded) start(ctx context.Context) error {
	options, err := e.options()
	if err != nil {
		return err
	}
	address := net.JoinHostPort(options.Host, strconv.Itoa(options.Port))
	s, err := server.NewServer(options)
	if err != nil {
		return fmt.Errorf("cannot start the embedded NATS server: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s.SetLogger(serverLog{log: e.log, fatal: fail, writeFailed: e.writeFailed}, false, false)
	s.Start()
	for ctx.Err() == nil {
		if s.ReadyForConnections(25 * time.Millisecond) {
			e.running.Store(s)
			return nil
		}
	}
	shutDown(s)
	err = context.Cause(ctx)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("cannot listen for NATS on %s: the port is in use; stop what has it, or set nats.listen to another", address)
	}
	if _, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("cannot listen for NATS on %s (%w); set nats.listen to an address of this machine", address, err)
	}
	return fmt.Errorf("cannot start the embedded NATS server: %w", err)
}

// InProcessConn connects to whichever server is running now.
func (e *embedded) InProcessConn() (net.Conn, error) { return e.running.Load().InProcessConn() }

func (e *embedded) close() {
	if e.stop != nil {
		e.stop()
		<-e.stopped
	}
	if e.lock != nil {
		e.dir.forgetAddress()
		defer e.lock.Close()
	}
	if s := e.running.Load(); s != nil {
		shutDown(s)
	}
}

func shutDown(s *server.Server) {
	s.Shutdown()
	s.WaitForShutdown()
}
