package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/slackstub"
	"github.com/rollcall/rollcall/test/tools"
)

func TestBadInputGivesOneLine(t *testing.T) {
	w := newWorld(t)
	refuses := func(texts ...string) {
		t.Helper()
		result := w.Run(w.ctx, "serve")
		require.NotZero(t, result.Status, result)
		require.Equal(t, 1, strings.Count(result.Stderr, "\n"), result)
		w.shows(result.Stderr, texts...)
	}

	w.ok(w.Configure("clusers: []"))
	refuses("rollcall.yaml:4", "clusers", "clusters")
	w.cli(2, "list", "clusers")

	w.ok(w.Configure("clusters: [{name: prod, kubernetes: {kubeconfig: missing.yaml}}]"))
	refuses("cluster prod", "missing.yaml")

	w.ok(w.Configure(w.clusters()))
	for key, address := range map[string]string{"http.listen": w.HTTP, "nats.listen": w.NATS} {
		taken, err := net.Listen("tcp", address)
		w.ok(err)
		refuses(address, key)
		w.ok(taken.Close())
	}

	w.cli(1, "list", "start `rollcall serve`")
	w.cli(2, "stauts web", "did you mean stats or status")
	w.cli(2, "status", "needs a TARGET")
	w.ok(w.Start(w.ctx))
	refuses("data_dir")
	w.ok(w.Stop())

	w.configure()
	w.Env = append(w.Env, "SLACK_BOT_TOKEN=xoxb-revoked", "SLACK_APP_TOKEN="+slackstub.AppToken)
	refuses("SLACK_BOT_TOKEN", "invalid_auth")
}

func TestAnUnreachableClusterStopsNoOther(t *testing.T) {
	w := newWorld(t)
	ports, err := tools.FreePorts(1)
	w.ok(err)
	w.Env = append(w.Env, w.slack.SocketEnv()...)
	away := fmt.Sprintf("\n  - {name: away, nomad: {address: %q}}", "http://"+tools.Loopback(ports[0]))
	w.ok(w.Configure(w.clusters()+away, w.slack.Section(), "watch: {report_lost_after: 1s}"))
	w.ok(w.Launch())
	w.eventually(func() error {
		if body, err := w.Get(w.ctx, "/readyz"); !strings.HasPrefix(body, "cluster away: ") || strings.Count(body, "\n") != 1 {
			return errors.Join(err, errors.New("only the cluster that is away should be unready"))
		}
		return nil
	})
	w.deploy(kubetest.Deployment("web", 1, "shop/web:v1"))
	w.thread("web succeeded")
	w.thread("cannot see cluster away")
	w.ok(w.slack.WaitForSocket(w.ctx))
	w.ask(rig.Viewer, "list", "Stale", "away")
}

func TestWithNoFileTheEnvironmentIsEnough(t *testing.T) {
	w := newWorld(t)
	web := w.deploy(kubetest.Deployment("unconfigured", 1, "shop/web:v1"))
	w.Env = slices.DeleteFunc(w.Env, func(v string) bool { return strings.HasPrefix(v, "ROLLCALL_CONFIG=") })
	w.cli(2, "serve", "no cluster to watch", "KUBECONFIG")

	kubeconfig, err := os.ReadFile(kube.Kubeconfig)
	w.ok(err)
	w.ok(os.Mkdir(filepath.Join(w.Dir, ".kube"), 0o700))
	w.ok(os.WriteFile(filepath.Join(w.Dir, ".kube", "config"), kubeconfig, 0o600))
	w.ok(web.SetImage(w.ctx, "shop/web:v2"))
	w.cli(0, "wait "+w.kubeNS+"/unconfigured", "succeeded", "revision 2", kubetest.Context+"/"+w.kubeNS)
}
