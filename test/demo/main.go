// Command demo runs rollcall against real Kubernetes and Nomad servers on
// loopback and the Slack stand-in, and plays a story on both platforms.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/slackstub"
	"github.com/rollcall/rollcall/test/tools"
)

const namespace = "shop"

func main() {
	once := flag.Bool("once", false, "play the story, check it and exit")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *once)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && (*once || !interrupted) {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// stage is everything that the story is played on.
type stage struct {
	kube     *kubetest.Cluster
	nomad    *nomadtest.Agent
	slack    rig.Slack
	rollcall *rig.Rollcall
	// pause gives a viewer time to read between scenes.
	pause time.Duration
}

func run(ctx context.Context, once bool) (err error) {
	s := stage{pause: 4 * time.Second}
	if once {
		s.pause = 0
	}
	dir, err := os.MkdirTemp("", "rollcall-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	fmt.Println("Building rollcall, and starting Kubernetes, Nomad and a Slack stand-in on loopback…")
	binary, err := rig.Build(ctx, dir)
	if err != nil {
		return err
	}
	if s.kube, err = kubetest.Start(ctx, kubetest.Options{StartDelay: s.pause / 3}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.kube.Stop()) }()
	if s.nomad, err = nomadtest.Start(ctx, nomadtest.Options{}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.nomad.Stop()) }()
	if s.slack, err = rig.StartSlack(slackstub.Options{}); err != nil {
		return err
	}
	defer s.slack.Close()
	if s.rollcall, err = rig.New(binary, dir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.rollcall.Stop()) }()

	if err := s.play(ctx); err != nil {
		return err
	}
	if once {
		fmt.Println("The story played as it should on both platforms.")
		return nil
	}
	if err := s.handOver(ctx); err != nil {
		return err
	}
	<-ctx.Done()
	fmt.Println("\nStopping everything…")
	return nil
}

func (s stage) startRollcall(ctx context.Context) error {
	s.rollcall.Env = append(s.rollcall.Env, s.slack.SocketEnv()...)
	err := s.rollcall.Configure(
		fmt.Sprintf("clusters:\n  - {name: prod, kubernetes: {kubeconfig: %q}}\n  - {name: edge, nomad: {address: %q}}", s.kube.Kubeconfig, s.nomad.Address),
		s.slack.Section(),
		fmt.Sprintf("access:\n  - users: [%s, %s]\n    allow: [rollback, promote, pause, resume, restart, abort, freeze, logs]", rig.OnCall, rig.Second),
	)
	if err != nil {
		return err
	}
	if err := s.rollcall.Start(ctx); err != nil {
		return err
	}
	fmt.Printf("\n    Open %s\n\n", s.slack.PageURL())
	return s.slack.WaitForSocket(ctx)
}

// handOver leaves a failing rollout for the viewer, and says what to try.
func (s stage) handOver(ctx context.Context) error {
	if err := s.breakSearch(ctx); err != nil {
		return err
	}
	kubectl, err := tools.Binary(ctx, "kubectl")
	if err != nil {
		return err
	}
	fmt.Printf(`
Your turn: search is failing. At %s press its buttons, or type /rollout help.
In another terminal:

    alias rollcall='%s --config %s'
    alias kubectl='%s --kubeconfig %s -n %s'
    kubectl set image deploy/checkout app=shop/checkout:v2-crash   # or -oom, -pull, -probe, or just v2
    rollcall wait checkout --fail-fast

Nomad is at %s and NATS at nats://%s. Ctrl-C stops everything.
`, s.slack.PageURL(), s.rollcall.Binary, s.rollcall.ConfigFile(), kubectl, s.kube.Kubeconfig, namespace, s.nomad.Address, s.rollcall.NATS)
	return nil
}
