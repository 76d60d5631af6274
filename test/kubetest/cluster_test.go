package kubetest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/test/tools"
)

func TestCluster(t *testing.T) {
	c, err := Start(t.Context(), Options{})
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, c.Stop())
		assert.NoDirExists(t, c.dir)
		_, err := net.Dial("tcp", c.Address)
		assert.Error(t, err)
	})

	t.Run("every kind rolls out", func(t *testing.T) { testRollouts(t, c) })
	t.Run("faults show and heal", func(t *testing.T) { testFaults(t, c) })
	t.Run("one pod crashes and lingers", func(t *testing.T) { testOnePod(t, c) })
	t.Run("a limited user is limited", func(t *testing.T) { testLimitedUser(t, c) })
	t.Run("rollouts go on after an outage", func(t *testing.T) {
		w := create(t, c, Deployment("web", 1, "web:v1-hold"))
		waitForPod(t, w, "ContainerCreating")
		c.StopAPIServer()
		require.Error(t, w.Scale(t.Context(), 2))
		c.Kubelet.Release(w.Namespace, "web:v1-hold")
		require.NoError(t, c.StartAPIServer(t.Context()))
		require.NoError(t, w.WaitRolledOut(t.Context()))
	})
}

func testRollouts(t *testing.T, c *Cluster) {
	for _, object := range []Object{Deployment("web", 3, "web:v1"), StatefulSet("db", 3, "web:v1"), DaemonSet("agent", "web:v1")} {
		w := create(t, c, object)
		require.NoError(t, w.WaitRolledOut(t.Context()))
		require.NoError(t, w.SetImage(t.Context(), "web:v2"))
		require.NoError(t, w.WaitRolledOut(t.Context()))
		pods, err := w.Pods(t.Context())
		require.NoError(t, err)
		assert.Len(t, slices.DeleteFunc(pods, func(p corev1.Pod) bool { return p.Spec.Containers[0].Image != "web:v2" }), 3)
	}
}

func testFaults(t *testing.T, c *Cluster) {
	for behaviour, text := range map[Behaviour]string{
		Crash:         "Reason:CrashLoopBackOff",
		OOM:           "ExitCode:137",
		BadImage:      "Reason:ImagePullBackOff",
		MissingSecret: `secret "db-credentials" not found`,
		FailingInit:   "restarting failed container=migrate",
		FailingProbe:  "Phase:Running",
		Unschedulable: "Reason:Unschedulable",
	} {
		t.Run(string(behaviour), func(t *testing.T) {
			t.Parallel()
			image := "web:v1-" + string(behaviour)
			w := create(t, c, Deployment("web", 1, image))
			assert.Contains(t, waitForPod(t, w, text).Status.String(), "Status:False")
			require.NoError(t, tools.Poll(t.Context(), func(ctx context.Context) error {
				events, err := c.Core.Events(w.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning"})
				if err == nil && len(events.Items) == 0 {
					return errors.New("no warning")
				}
				return err
			}))
			c.Kubelet.SetBehaviour(w.Namespace, image, Healthy)
			require.NoError(t, w.WaitRolledOut(t.Context()))
		})
	}
}

func testOnePod(t *testing.T, c *Cluster) {
	w := create(t, c, Deployment("web", 1, "web:v1"))
	require.NoError(t, w.WaitRolledOut(t.Context()))
	pod := waitForPod(t, w, "Phase:Running")
	c.Kubelet.SetPodBehaviour(pod, Crash)
	waitForPod(t, w, "Reason:CrashLoopBackOff")
	log, err := c.Kubectl(t.Context(), "logs", "-n", w.Namespace, pod.Name, "--previous", "--tail=1")
	require.NoError(t, err)
	assert.Equal(t, CrashLogLine+"\n", log)

	pods := c.Core.Pods(w.Namespace)
	release := c.Kubelet.KeepTerminating(pod)
	require.NoError(t, w.SetImage(t.Context(), "web:v2"))
	require.NoError(t, w.WaitRolledOut(t.Context()))
	lingering, err := pods.Get(t.Context(), pod.Name, metav1.GetOptions{})
	require.NoError(t, err)
	assert.NotNil(t, lingering.DeletionTimestamp)
	release()
	require.NoError(t, tools.Poll(t.Context(), func(ctx context.Context) error {
		if _, err := pods.Get(ctx, pod.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("the pod is not gone"), err)
		}
		return nil
	}))
}

func testLimitedUser(t *testing.T, c *Cluster) {
	rules := []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}}}
	local, err := c.KubeconfigFor(t.Context(), rules, "default")
	require.NoError(t, err)
	global, err := c.KubeconfigFor(t.Context(), rules)
	require.NoError(t, err)

	_, err = c.Kubectl(t.Context(), "--kubeconfig", local, "get", "pods")
	require.NoError(t, err)
	_, err = c.Kubectl(t.Context(), "--kubeconfig", local, "get", "pods", "-A")
	require.ErrorContains(t, err, "forbidden")
	_, err = c.Kubectl(t.Context(), "--kubeconfig", global, "get", "pods", "-A")
	require.NoError(t, err)
}

func create(t *testing.T, c *Cluster, object Object) *Workload {
	t.Helper()
	namespace, err := c.Namespace(t.Context())
	require.NoError(t, err)
	w, err := c.Create(t.Context(), namespace, object)
	require.NoError(t, err)
	return w
}

// waitForPod waits for a pod whose printed status contains text.
func waitForPod(t *testing.T, w *Workload, text string) (found *corev1.Pod) {
	t.Helper()
	require.NoError(t, tools.Poll(t.Context(), func(ctx context.Context) error {
		pods, err := w.Pods(ctx)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(pods, func(p corev1.Pod) bool { return strings.Contains(p.Status.String(), text) })
		if i < 0 {
			return fmt.Errorf("none of %d pods shows %q", len(pods), text)
		}
		found = &pods[i]
		return nil
	}))
	return found
}
