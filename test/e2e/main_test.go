// Package e2e runs the real binary against real Kubernetes, Nomad and NATS
// servers and the Slack stand-in, and checks what a person or a subscriber sees.
package e2e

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

// Every test has its own rollcall, Slack and namespaces on these.
var (
	binary string
	kube   *kubetest.Cluster
	nomad  *nomadtest.Agent
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them run at once than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		log.Fatal(err)
	}
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *testing.M) (err error) {
	dir, err := os.MkdirTemp("", "rollcall-e2e-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx := context.Background()
	if binary, err = rig.Build(ctx, dir); err != nil {
		return err
	}
	var starting errgroup.Group
	starting.Go(func() (err error) { kube, err = kubetest.Start(ctx, kubetest.Options{}); return err })
	starting.Go(func() (err error) { nomad, err = nomadtest.Start(ctx, nomadtest.Options{ACL: true}); return err })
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
