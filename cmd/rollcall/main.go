// Command rollcall follows rollouts, publishes them on NATS, and keeps one Slack thread for each.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // Freeze windows name time zones, which a bare image lacks.

	"github.com/rollcall/rollcall/internal/cli"
	"github.com/rollcall/rollcall/watchers"
	"github.com/rollcall/rollcall/watchers/inframanager"
	"github.com/rollcall/rollcall/watchers/kubernetes"
	"github.com/rollcall/rollcall/watchers/kubernetes/argo"
	"github.com/rollcall/rollcall/watchers/kubernetes/openebs"
	"github.com/rollcall/rollcall/watchers/nomad"
)

// drivers is the only place outside their folders that names the platforms.
var drivers = []watchers.Driver{
	kubernetes.Driver(
		argo.Kind,
		openebs.Kind,
	),
	nomad.Driver,
	inframanager.Driver,
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// Once draining has begun, a second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	app := cli.App{Drivers: drivers, In: os.Stdin, Out: os.Stdout, Err: os.Stderr}
	os.Exit(app.Run(ctx, os.Args[1:]))
}
