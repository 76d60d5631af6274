// Package soak deploys to real Kubernetes and Nomad while it breaks everything
// around the real binary, and then compares the stream and Slack with its own
// record of what it deployed. By default it meets each kind of fault once;
// `make soak` gives it the flags for a long run.
package soak

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/rig"
)

var (
	seed = flag.Uint64("seed", 1, "chooses the rollouts and the faults, though not how they interleave")
	long = flag.Bool("long", false, "run at least 1,000 rollouts and 100 faults, and measure failover and growth")

	binary string
	kube   *kubetest.Cluster
	nomad  *nomadtest.Agent
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *testing.M) (err error) {
	dir, err := os.MkdirTemp("", "rollcall-soak-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx := context.Background()
	var starting errgroup.Group
	starting.Go(func() (err error) { binary, err = rig.Build(ctx, dir); return err })
	starting.Go(func() (err error) { kube, err = kubetest.Start(ctx, kubetest.Options{}); return err })
	starting.Go(func() (err error) { nomad, err = nomadtest.Start(ctx, nomadtest.Options{}); return err })
	if err = starting.Wait(); err == nil {
		m.Run()
	}
	if kube != nil {
		err = errors.Join(err, kube.Stop())
	}
	if nomad != nil {
		err = errors.Join(err, nomad.Stop())
	}
	return err
}
