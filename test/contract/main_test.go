package contract_test

import (
	"context"
	"errors"
	"flag"
	"log"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/watchers"
)

const cluster = "test"

var (
	kube  *kubetest.Cluster
	agent *nomadtest.Agent
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them run at once than there are cores.
	err := flag.Set("test.parallel", "12")
	var starting errgroup.Group
	starting.Go(func() (err error) { kube, err = kubetest.Start(context.Background(), kubetest.Options{}); return err })
	starting.Go(func() (err error) {
		agent, err = nomadtest.Start(context.Background(), nomadtest.Options{})
		return err
	})
	if err = errors.Join(err, starting.Wait()); err == nil {
		m.Run()
	}
	if kube != nil {
		err = errors.Join(err, kube.Stop())
	}
	if agent != nil {
		err = errors.Join(err, agent.Stop())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func open(t *testing.T, settings watchers.Settings) watchers.Platform {
	platform, err := settings.Open(watchers.Options{Cluster: cluster, Path: func(p string) string { return p }, Log: slog.New(slog.NewTextHandler(t.Output(), nil))})
	require.NoError(t, err)
	return platform
}
