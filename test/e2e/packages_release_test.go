package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/tools"
)

const chartDir = "../../charts/rollcall"

// helm runs a Helm command on the chart, as release "rollcall", with values written in YAML.
func (w *world) helm(values string, args ...string) (string, error) {
	path, err := tools.Binary(w.ctx, "helm")
	w.ok(err)
	cmd := exec.CommandContext(w.ctx, path, append(args, "rollcall", chartDir, "--values=-")...)
	cmd.Env = []string{"KUBECONFIG=" + kube.Kubeconfig, "HOME=" + w.Dir}
	cmd.Stdin = strings.NewReader(values)
	return tools.Output(cmd)
}

// chartRelease is the chart as installed in a namespace of its own, where restricted Pod Security is enforced.
type chartRelease struct {
	*world
	namespace string
	live      *appsv1.Deployment
}

func (w *world) installChart(values string) *chartRelease {
	w.t.Helper()
	namespace, err := kube.Core.Namespaces().Create(w.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "chart-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{})
	w.ok(err)
	r := &chartRelease{world: w, namespace: namespace.Name}
	r.upgrade(values)
	return r
}

// upgrade returns once the API server has admitted every pod.
func (r *chartRelease) upgrade(values string) {
	r.t.Helper()
	_, err := r.helm(values, "upgrade", "--install", "--namespace", r.namespace)
	r.ok(err)
	r.eventually(func() (err error) {
		if r.live, err = kube.Apps.Deployments(r.namespace).Get(r.ctx, "rollcall", metav1.GetOptions{}); err != nil {
			return err
		}
		status := r.live.Status
		for _, condition := range status.Conditions {
			require.NotEqual(r.t, appsv1.DeploymentReplicaFailure, condition.Type, condition.Message)
		}
		if status.ObservedGeneration < r.live.Generation || status.UpdatedReplicas < *r.live.Spec.Replicas {
			return fmt.Errorf("the chart's pods are not all there: %+v", status)
		}
		return nil
	})
}

func (r *chartRelease) pod() corev1.PodSpec         { return r.live.Spec.Template.Spec }
func (r *chartRelease) container() corev1.Container { return r.pod().Containers[0] }

func (r *chartRelease) kubectl(args ...string) string {
	r.t.Helper()
	out, err := kube.Kubectl(r.ctx, append([]string{"--namespace", r.namespace}, args...)...)
	r.ok(err)
	return out
}

// launchPod does a kubelet's work: it starts rollcall with the pod's volumes, variables and service account.
// Only what a container would isolate is changed: paths move into a folder, and ports onto loopback.
func (r *chartRelease) launchPod() *rig.Rollcall {
	r.t.Helper()
	process, err := rig.New(binary, r.t.TempDir())
	r.ok(err)
	container := r.container()
	moves := []string{"0.0.0.0:4222", process.NATS, "127.0.0.1:4222", process.NATS, "listen: :8080", "listen: " + process.HTTP}
	for _, mount := range container.VolumeMounts {
		moves = append(moves, mount.MountPath, filepath.Join(process.Dir, mount.MountPath))
	}
	move := strings.NewReplacer(moves...).Replace

	for _, mount := range container.VolumeMounts {
		for name, content := range r.volumeFiles(mount.Name) {
			path := filepath.Join(process.Dir, mount.MountPath)
			if mount.SubPath == "" {
				path = filepath.Join(path, name)
			} else if mount.SubPath != name {
				continue
			}
			r.ok(os.MkdirAll(filepath.Dir(path), 0o700))
			r.ok(os.WriteFile(path, []byte(move(content)), 0o400))
		}
	}
	for _, source := range container.EnvFrom {
		for name, value := range r.secret(source.SecretRef.Name) {
			process.Env = append(process.Env, name+"="+string(value))
		}
	}
	for _, variable := range container.Env {
		process.Env = append(process.Env, variable.Name+"="+move(variable.Value))
	}
	if *r.pod().AutomountServiceAccountToken {
		process.Env = append(process.Env, "KUBECONFIG="+r.accountKubeconfig(process.Dir))
	}

	require.Equal(r.t, []string{"serve"}, container.Args)
	r.ok(process.Launch())
	r.t.Cleanup(func() {
		if err := process.Stop(); err != nil || r.t.Failed() {
			r.t.Errorf("%v; the log of the pod in %s:\n%s", err, r.namespace, process.Log())
		}
	})
	return process
}

func (r *chartRelease) secret(name string) map[string][]byte {
	secret, err := kube.Core.Secrets(r.namespace).Get(r.ctx, name, metav1.GetOptions{})
	r.ok(err)
	return secret.Data
}

func (r *chartRelease) volumeFiles(name string) map[string]string {
	files := map[string]string{}
	for _, volume := range r.pod().Volumes {
		switch {
		case volume.Name != name:
		case volume.ConfigMap != nil:
			configMap, err := kube.Core.ConfigMaps(r.namespace).Get(r.ctx, volume.ConfigMap.Name, metav1.GetOptions{})
			r.ok(err)
			files = configMap.Data
		case volume.Secret != nil:
			for _, item := range volume.Secret.Items {
				files[item.Path] = string(r.secret(volume.Secret.SecretName)[item.Key])
			}
		case volume.PersistentVolumeClaim != nil:
			_, err := kube.Core.PersistentVolumeClaims(r.namespace).Get(r.ctx, volume.PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
			r.ok(err)
		}
	}
	return files
}

func (r *chartRelease) accountKubeconfig(dir string) string {
	kubeconfig, err := clientcmd.LoadFromFile(kube.Kubeconfig)
	r.ok(err)
	kubeconfig.AuthInfos[kubetest.Context].Token = strings.TrimSpace(r.kubectl("create", "token", r.pod().ServiceAccountName))
	path := filepath.Join(dir, "kubeconfig")
	r.ok(clientcmd.WriteToFile(*kubeconfig, path))
	return path
}

// awaitProbes waits until the pod would be started, alive and in its Service.
func (r *chartRelease) awaitProbes(process *rig.Rollcall) {
	r.t.Helper()
	container := r.container()
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		r.ok(process.Process.WaitReady(r.ctx, func(ctx context.Context) error {
			_, err := process.Get(ctx, probe.HTTPGet.Path)
			return err
		}))
	}
}

// exec runs a command with the container's environment, as kubectl exec does.
func (r *chartRelease) exec(process *rig.Rollcall, status int, line string, texts ...string) {
	r.t.Helper()
	inPod := *r.world
	inPod.Rollcall = process
	inPod.cli(status, line, texts...)
}

// may asks the API server whether the chart's service account may do something.
func (r *chartRelease) may(verb, resource, namespace string) bool {
	r.t.Helper()
	answer, err := kube.Kubectl(r.ctx, "auth", "can-i", verb, resource, "--namespace", namespace,
		"--as", "system:serviceaccount:"+r.namespace+":"+r.pod().ServiceAccountName)
	require.Contains(r.t, []string{"yes\n", "no\n"}, answer, err)
	return answer == "yes\n"
}
