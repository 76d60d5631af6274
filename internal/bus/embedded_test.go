package bus_test

import (
	"bufio"
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/natstest"
)

func TestDataDirIsPrivateAndLocked(t *testing.T) {
	t.Parallel()
	cfg := embeddedConfig(t)
	var log journal
	b, err := bus.Open(t.Context(), cfg, log.logger())
	require.NoError(t, err)
	defer b.Close()
	assert.Empty(t, log.String(), "a clean start says nothing")
	for name, mode := range map[string]fs.FileMode{"": 0o700, "address": 0o600, "operator.password": 0o600, "reader.password": 0o600, "subscriber.password": 0o600} {
		info, err := os.Stat(filepath.Join(cfg.DataDir, name))
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode().Perm(), name)
	}

	_, err = bus.Open(t.Context(), cfg, quiet)
	require.ErrorContains(t, err, "another rollcall is using data_dir")
	dial(t, cfg) // the loser left the winner's files alone

	other := embeddedConfig(t)
	other.NATS.Listen = strings.TrimPrefix(b.Addr(), "nats://")
	_, err = bus.Open(t.Context(), other, quiet)
	require.EqualError(t, err, "cannot listen for NATS on "+other.NATS.Listen+": the port is in use; stop what has it, or set nats.listen to another")
	other.NATS.Listen = "127.0.0.1:-1"
	open(t, other)

	other.DataDir = filepath.Join(cfg.DataDir, "address", "below-a-file")
	_, err = bus.Open(t.Context(), other, quiet)
	assert.ErrorContains(t, err, "cannot use data_dir")
}

func TestRestartKeepsStateAndAppliesRetention(t *testing.T) {
	t.Parallel()
	cfg := embeddedConfig(t)
	b := open(t, cfg)
	readers := password(t, cfg, "reader")
	put(t, bus.NewBucket[int](b, "a"), "b", 1, 0)
	sequence := appendEvent(t, b, event("web", 1), 0)
	tell(t, b, 1)
	follower(t, b, "slack")
	tell(t, b, 2)
	b.Close()

	cfg.NATS.Retention = config.Retention{MaxAge: config.Duration(time.Second), MaxBytes: 2 << 20}
	b = open(t, cfg)
	assert.Equal(t, readers, password(t, cfg, "reader"))
	assert.Equal(t, map[string]int{"b": 1}, all(t, bus.NewBucket[int](b, "a")))
	batches, verdicts, _ := following(t, follower(t, b, "slack"))
	expect(t, batches, verdicts, 2)

	require.Eventually(t, func() bool {
		stream, err := b.JetStream().Stream(t.Context(), rollout.Stream)
		return err == nil && stream.CachedInfo().Config.MaxBytes == 2<<20 && stream.CachedInfo().State.Msgs == 0
	}, patience, tick)
	_, err := b.AppendEvent(t.Context(), event("web", 2), sequence)
	require.ErrorIs(t, err, bus.ErrConflict)
	appendEvent(t, b, event("web", 2), 0)
}

func TestReadingWritesNothingToDisk(t *testing.T) {
	t.Parallel()
	cfg := embeddedConfig(t)
	b := open(t, cfg)
	k := bus.NewBucket[int](b, "a")
	put(t, k, "b", 1, 0)
	files := func() map[string]time.Time {
		written := map[string]time.Time{}
		require.NoError(t, filepath.Walk(cfg.DataDir, func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				written[path] = info.ModTime()
			}
			return err
		}))
		return written
	}
	before := files()
	seen := watching(t, k)
	receive(t, seen)
	all(t, k)
	following(t, follower(t, b, ""))
	require.NoError(t, b.Healthy())
	assert.Equal(t, before, files())
}

func TestDial(t *testing.T) {
	t.Parallel()
	cfg := embeddedConfig(t)
	_, err := bus.Dial(t.Context(), cfg)
	require.ErrorIs(t, err, bus.ErrNoServer)
	assert.NoDirExists(t, cfg.DataDir)

	b := open(t, cfg)
	_, err = act.Call(t.Context(), dial(t, cfg), 1)
	require.ErrorIs(t, err, bus.ErrNoResponder)
	require.NoError(t, act.Serve(t.Context(), b, double))
	answer, err := act.Call(t.Context(), dial(t, cfg), 2)
	require.NoError(t, err)
	assert.Equal(t, 4, answer)

	pipeline := embeddedConfig(t)
	pipeline.NATS = config.NATS{Listen: strings.TrimPrefix(b.Addr(), "nats://"), User: "reader", Password: password(t, cfg, "reader")}
	_, err = act.Call(t.Context(), dial(t, pipeline), 2)
	require.ErrorIs(t, err, bus.ErrDenied)
	pipeline.NATS.Password = "wrong"
	_, err = bus.Dial(t.Context(), pipeline)
	require.ErrorContains(t, err, "refused the credential")

	// After a crash the address is left behind, and another server may have the port.
	b.Close()
	stranger := natstest.Start(t, natstest.Options{})
	cfg.NATS.Listen, pipeline.NATS.Listen = stranger.Addr(0), stranger.Addr(0)
	require.NoError(t, os.WriteFile(filepath.Join(cfg.DataDir, "address"), []byte(stranger.URL()), 0o600))
	_, err = bus.Dial(t.Context(), cfg)
	require.ErrorIs(t, err, bus.ErrNoServer)
	stats, err := stranger.Server(0).Varz(nil)
	require.NoError(t, err)
	assert.Zero(t, stats.TotalConnections)
	_, err = bus.Dial(t.Context(), pipeline)
	assert.ErrorIs(t, err, bus.ErrNoServer)
}

func TestEmbeddedTLS(t *testing.T) {
	t.Parallel()
	cfg := embeddedConfig(t)
	cfg.NATS.TLS = natstest.Certificate(t)
	b := open(t, cfg)
	require.NoError(t, query.Serve(t.Context(), b, double))
	_, err := query.Call(t.Context(), dial(t, cfg), 1)
	require.NoError(t, err)

	conn, err := nats.Connect(b.Addr(), nats.RootCAs(cfg.NATS.TLS.CAFile), nats.Timeout(patience))
	require.NoError(t, err)
	defer conn.Close()
	assert.True(t, conn.TLSRequired())
}

func TestOnlyLoopbackIsOpenToAnyone(t *testing.T) {
	t.Parallel()
	for host, anyone := range map[string]bool{"127.0.0.1": true, "localhost": true, "::1": true, "": false, "0.0.0.0": false, "::": false, "192.0.2.1": false, "nats.example.com": false} {
		options, err := bus.Listening(embeddedConfig(t), net.JoinHostPort(host, "4222"))
		require.NoError(t, err)
		assert.Equal(t, anyone, options.NoAuthUser != "", host)
		assert.Len(t, options.Users, 4)
	}
}

const childVariable = "BUS_TEST_CHILD"

// child runs the calling test again in a process of its own, with a value in childVariable.
func child(t *testing.T, value string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), childVariable+"="+value)
	return cmd
}

func TestUnacknowledgedComesFirstAfterKill(t *testing.T) {
	t.Parallel()
	if dir := os.Getenv(childVariable); dir != "" {
		b := open(t, &config.Config{DataDir: dir, NATS: config.NATS{Listen: "127.0.0.1:0"}})
		tell(t, b, 0)
		f := follower(t, b, "slack")
		tell(t, b, 1)
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		require.NoError(t, f.Run(ctx, func(ctx context.Context, _ []int) error {
			tell(t, b, 2)
			fmt.Println("holding")
			<-ctx.Done()
			return ctx.Err()
		}))
		return
	}
	cfg := embeddedConfig(t)
	cmd := child(t, cfg.DataDir)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	line, _ := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, cmd.Process.Kill())
	require.Error(t, cmd.Wait())
	require.Equal(t, "holding\n", line)

	batches, verdicts, _ := following(t, follower(t, open(t, cfg), "slack"))
	expect(t, batches, verdicts, 1, 2)
}

// A limit on the size of files stands for a full disk. It binds the whole process.
func TestFullDisk(t *testing.T) {
	t.Parallel()
	if os.Getenv(childVariable) == "" {
		out, err := child(t, "limited").CombinedOutput()
		require.NoError(t, err, "%s", out)
		return
	}
	var room syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &room))
	survivesFullDisk(t, embeddedConfig(t),
		func() error {
			return syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 64 << 10, Max: room.Max})
		},
		func() error { return syscall.Setrlimit(syscall.RLIMIT_FSIZE, &room) })
}

func survivesFullDisk(t *testing.T, cfg *config.Config, fill, free func() error) {
	b := open(t, cfg)
	addr, small, big := b.Addr(), bus.NewBucket[int](b, "small"), bus.NewBucket[string](b, "big")
	seen := watching(t, small)
	require.Equal(t, "caught up", receive(t, seen))
	batches, verdicts, _ := following(t, follower(t, b, "slack"))
	require.NoError(t, act.Serve(t.Context(), b, double))

	require.NoError(t, fill())
	stored := map[string]string{}
	for i := range 100 {
		key, value := fmt.Sprint(i), strings.Repeat("x", 10_000)
		if _, err := big.Put(t.Context(), key, value, 0); err != nil {
			require.ErrorContains(t, err, "free space on its disk")
			break
		}
		stored[key] = value
	}
	require.ErrorContains(t, b.Healthy(), "cannot write to data_dir")
	require.Len(t, all(t, big), len(stored), "reading goes on")

	require.NoError(t, free())
	eventually(t, b.Healthy)
	put(t, small, "a", 1, 0)
	tell(t, b, 7)
	assert.Equal(t, stored, all(t, big))
	assert.Equal(t, "a=1", receive(t, seen))
	expect(t, batches, verdicts, 7)
	assert.Equal(t, addr, b.Addr())
	_, err := act.Call(t.Context(), dial(t, cfg), 1)
	require.NoError(t, err)
	_, err = connect(t, addr, "", "").js.Stream(t.Context(), rollout.Stream)
	assert.NoError(t, err)
}
