package checkup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
)

// checkServing tries what serve needs of this machine and of NATS.
func checkServing(ctx context.Context, cfg *config.Config) []Finding {
	if cfg.NATS.URL != "" {
		return []Finding{found("NATS", "connected, with JetStream", bus.Check(ctx, cfg))}
	}
	b, err := bus.Dial(ctx, cfg)
	if err == nil {
		b.Close()
	}
	if !errors.Is(err, bus.ErrNoServer) {
		return []Finding{found("NATS", "embedded in the serve that is running", err)}
	}
	return []Finding{
		found("data_dir", cfg.DataDir+" can be written", writable(cfg.DataDir)),
		free("nats.listen", cfg.NATS.Listen),
		free("http.listen", cfg.HTTP.Listen),
	}
}

// writable tries dir or, if that is yet to be made, the nearest folder above it.
func writable(dir string) error {
	probe, err := os.CreateTemp(dir, ".check")
	switch {
	case errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir):
		return writable(filepath.Dir(dir))
	case err != nil:
		return fmt.Errorf("cannot write in %s (%w): give this user the right, or set data_dir to another folder", dir, errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

func free(key, address string) Finding {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return found(key, "", fmt.Errorf("%w: stop what is using it, or set %s to another address", err, key))
	}
	return found(key, address+" is free", listener.Close())
}
