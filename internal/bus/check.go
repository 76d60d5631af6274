package bus

import (
	"context"
	"fmt"

	"github.com/rollcall/rollcall/internal/config"
)

// Check connects to the external server as serve would, and makes nothing there.
func Check(ctx context.Context, cfg *config.Config) error {
	b, err := Dial(ctx, cfg)
	if err != nil {
		return err
	}
	defer b.Close()
	if cfg.Agent {
		return nil // An agent has no right to ask about its account.
	}
	if _, err := b.js.AccountInfo(ctx); err != nil {
		return fmt.Errorf("connected, but JetStream does not answer (%w): enable it on the server, and for this user's account", err)
	}
	return nil
}
