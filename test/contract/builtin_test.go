package contract_test

import (
	"context"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/contract"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/watchers/kubernetes"
	"github.com/rollcall/rollcall/watchers/nomad"
)

func TestKubernetes(t *testing.T) {
	t.Parallel()
	statefulSet := kubetest.StatefulSet("web", 1, "shop/web:v1")
	statefulSet.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	for kind, object := range map[string]kubetest.Object{
		"deployment":  kubetest.Deployment("web", 2, "shop/web:v1"),
		"statefulset": statefulSet,
		"daemonset":   kubetest.DaemonSet("web", "shop/web:v1"),
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			namespace, err := kube.Namespace(t.Context())
			require.NoError(t, err)
			var web *kubetest.Workload
			contract.Run(t, contract.Fixture{
				Platform: open(t, &kubernetes.Settings{Kubeconfig: kube.Kubeconfig, Namespaces: []string{namespace}}),
				Workload: rollout.Workload{Cluster: cluster, Platform: "kubernetes", Namespace: namespace, Kind: kind, Name: "web"},
				Create: func(ctx context.Context) (err error) {
					web, err = kube.Create(ctx, namespace, object)
					return err
				},
				Change: func(ctx context.Context) error {
					return web.EditTemplate(ctx, func(t *corev1.PodTemplateSpec) {
						t.Spec.Containers[0].Image = "shop/web:v2-hold"
						t.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "KEY", Value: contract.Secret}}
					})
				},
				Break: func(context.Context) error {
					kube.Kubelet.SetBehaviour(namespace, "shop/web:v2-hold", kubetest.BadImage)
					return nil
				},
				Finish: func(context.Context) error {
					kube.Kubelet.Release(namespace, "shop/web:v2-hold")
					return nil
				},
				Delete:   func(ctx context.Context) error { return web.Delete(ctx) },
				Rollback: true,
			})
		})
	}
}

func TestNomad(t *testing.T) {
	t.Parallel()
	namespace, err := agent.Namespace(t.Context())
	require.NoError(t, err)
	run := func(script nomadtest.Script, edit func(*api.UpdateStrategy)) contract.Step {
		job := nomadtest.Service(namespace, "web", 1, script)
		edit(job.TaskGroups[0].Update)
		return func(ctx context.Context) error { return agent.Run(ctx, job) }
	}
	asBuilt := func(*api.UpdateStrategy) {}
	contract.Run(t, contract.Fixture{
		Platform: open(t, &nomad.Settings{Address: agent.Address, Namespaces: []string{namespace}}),
		Workload: rollout.Workload{Cluster: cluster, Platform: "nomad", Namespace: namespace, Kind: "job", Name: "web"},
		Create:   run(nomadtest.Healthy("v0"), asBuilt),
		Change:   run(nomadtest.Healthy(contract.Secret), func(u *api.UpdateStrategy) { u.HealthCheck = new("manual") }),
		Break:    run(nomadtest.Crashing(contract.Secret), asBuilt),
		Finish:   run(nomadtest.Healthy(contract.Secret), asBuilt),
		Delete: func(ctx context.Context) error {
			_, _, err := agent.Client.Jobs().Deregister("web", true, (&api.WriteOptions{Namespace: namespace}).WithContext(ctx))
			return err
		},
		Rollback: true,
	})
}
