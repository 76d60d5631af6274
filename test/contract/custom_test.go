package contract_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/contract"
	"github.com/rollcall/rollcall/test/customtest"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/watchers/kubernetes"
	"github.com/rollcall/rollcall/watchers/kubernetes/argo"
	"github.com/rollcall/rollcall/watchers/kubernetes/generic"
	"github.com/rollcall/rollcall/watchers/kubernetes/openebs"
)

// customFixture begins a fixture, in a namespace of its own.
func customFixture(t *testing.T, crd customtest.CRD, kind, name string, resources ...generic.Settings) (f contract.Fixture, namespace string) {
	t.Parallel()
	require.NoError(t, crd.Install(t.Context(), kube))
	namespace, err := kube.Namespace(t.Context())
	require.NoError(t, err)
	settings := kubernetes.Driver(argo.Kind, openebs.Kind).NewSettings().(*kubernetes.Settings)
	settings.Kubeconfig, settings.Namespaces, settings.Resources = kube.Kubeconfig, []string{namespace}, resources
	f.Platform, f.Workload = open(t, settings), rollout.Workload{Cluster: cluster, Platform: "kubernetes", Namespace: namespace, Kind: kind, Name: name}
	return f, namespace
}

func TestArgoRollout(t *testing.T) {
	const next = "shop/web:v2-hold"
	f, namespace := customFixture(t, customtest.Rollouts, "rollout", "web")
	var web *customtest.Canary
	f.Create = func(context.Context) (err error) {
		web, err = customtest.StartCanary(t, kube, namespace, "web", "shop/web:v1", 2, "[{setWeight: 50}]")
		return err
	}
	f.Change = func(ctx context.Context) error { return web.Ship(ctx, next, contract.Secret) }
	f.Break = func(context.Context) error { kube.Kubelet.SetBehaviour(namespace, next, kubetest.BadImage); return nil }
	f.Finish = func(context.Context) error { kube.Kubelet.Release(namespace, next); return nil }
	f.Delete = func(ctx context.Context) error { return web.Delete(ctx) }
	f.Rollback = true
	contract.Run(t, f)
}

func TestOpenEBSUpgradeTask(t *testing.T) {
	f, namespace := customFixture(t, customtest.UpgradeTasks, "upgradetask", "upgrade-jiva-volume-pvc-1")
	var task *customtest.Upgrade
	f.Create = func(ctx context.Context) (err error) {
		task, err = customtest.StartUpgrade(ctx, kube, namespace, "pvc-1")
		return err
	}
	f.Break = func(ctx context.Context) error {
		return errors.Join(task.Begin(ctx, "REPLICA_UPGRADE"), task.Fail(ctx, "failed to patch replica deployment", `env[0]: Invalid value: "`+contract.Secret+`"`))
	}
	f.Finish = func(ctx context.Context) error { return errors.Join(task.Retry(ctx), task.End(ctx, "Success")) }
	f.Delete = func(ctx context.Context) error { return task.Delete(ctx) }
	contract.Run(t, f)
}

func TestAConfiguredKind(t *testing.T) {
	f, namespace := customFixture(t, customtest.HelmReleases, "helmrelease", "web", generic.Settings{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"})
	var release *customtest.Release
	f.Create = func(ctx context.Context) (err error) {
		release, err = customtest.InstallRelease(ctx, kube, namespace, "web", "6.5.0")
		return err
	}
	f.Change = func(ctx context.Context) error {
		return errors.Join(release.Change(ctx, "6.5.1", contract.Secret), release.Begin(ctx))
	}
	f.Break = func(ctx context.Context) error { return release.Fail(ctx, contract.Secret+" is too weak", false) }
	f.Finish = func(ctx context.Context) error { return release.Succeed(ctx) }
	f.Delete = func(ctx context.Context) error { return release.Delete(ctx) }
	contract.Run(t, f)
}
