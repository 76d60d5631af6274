package kubernetes

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/customtest"
	"github.com/rollcall/rollcall/test/tools"
	"github.com/rollcall/rollcall/watchers"
	"github.com/rollcall/rollcall/watchers/kubernetes/argo"
	"github.com/rollcall/rollcall/watchers/kubernetes/custom"
	"github.com/rollcall/rollcall/watchers/kubernetes/generic"
)

func TestResourcesThatCannotWorkAreRefused(t *testing.T) {
	for remedy, r := range map[string]generic.Settings{
		"a group and a kind":   {Kind: "HelmRelease"},
		"before the slash":     {Group: "helm.toolkit.fluxcd.io/v2", Kind: "HelmRelease"},
		"as in a manifest":     {Group: "example.com", Kind: "helm releases"},
		"letters, digits":      {Group: "example.com", Kind: "Thing", Name: "a/b"},
		"a name of its own":    {Group: "apps.kruise.io", Kind: "StatefulSet"},
		"is followed already:": {Group: "argoproj.io", Kind: "Rollout", Name: "mine"},
	} {
		_, err := (&Settings{builtIn: []*custom.Kind{argo.Kind}, Resources: []generic.Settings{r}}).guests()
		assert.ErrorContains(t, err, remedy)
	}
}

func TestAClusterWideKindIsFollowedUnderItsName(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	crd := customtest.CRD{Group: "example.com", Version: "v1beta1", Kind: "StatefulSet", ClusterWide: true}
	require.NoError(t, crd.Install(t.Context(), r.cluster))
	object, err := crd.Create(t.Context(), r.cluster, "", "pool", "spec: {}")
	require.NoError(t, err)
	require.NoError(t, object.SetStatus(t.Context(), customtest.Fields{"conditions": []customtest.Fields{{"type": "Ready", "status": "True"}}}))
	r.open(Settings{Kubeconfig: r.cluster.Kubeconfig, Namespaces: []string{r.namespace}, Resources: []generic.Settings{{Group: crd.Group, Kind: crd.Kind, Name: "pool"}}})
	r.start()

	name := rollout.Workload{Cluster: "test", Platform: platformName, Kind: "pool", Name: "pool"}
	var o watchers.Observation
	require.NoError(t, tools.Poll(t.Context(), func(ctx context.Context) (err error) {
		o, err = r.Observe(ctx, name, watchers.Known{})
		return err
	}))
	require.Equal(t, rollout.Succeeded, o.Verdicts[0].State)
	head, err := r.Head(t.Context(), name)
	require.NoError(t, err)
	require.Equal(t, head, o.Version)
}
