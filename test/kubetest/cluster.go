// Package kubetest runs a real Kubernetes control plane on loopback: etcd, the API server and the
// workload controllers. Only the scheduler and the kubelet are played, by [Kubelet].
package kubetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/rollcall/rollcall/test/tools"
)

// Options adjusts a cluster. The zero value suits most tests.
type Options struct {
	// NoControllers leaves out the controller manager, for callers that write workload status themselves.
	NoControllers bool
	// StartDelay is how long each pod spends creating its containers.
	StartDelay time.Duration
}

// Cluster is a running control plane. It is safe for concurrent use, except for stopping and starting.
type Cluster struct {
	// Address is the API server's host and port.
	Address string
	// Kubeconfig is the path of the administrator's kubeconfig, whose only context is [Context].
	Kubeconfig string
	// Config is the administrator's too, and has no rate limit.
	Config *rest.Config

	Apps    *appsclient.AppsV1Client
	Core    *coreclient.CoreV1Client
	RBAC    *rbacclient.RbacV1Client
	Kubelet *Kubelet

	dir                          string
	etcdURL                      string
	etcd, apiServer, controllers *tools.Process
}

// Start returns once the cluster is ready. ctx bounds only the start: the cluster runs until Stop.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "rollcall-kube-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir}
	if err := c.start(ctx, opts); err != nil {
		return nil, errors.Join(fmt.Errorf("start Kubernetes: %w", err), c.Stop())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, opts Options) error {
	ports, err := tools.FreePorts(3)
	if err != nil {
		return err
	}
	c.Address = tools.Loopback(ports[0])
	if err := c.createCredentials(); err != nil {
		return err
	}
	if err := c.connect(); err != nil {
		return err
	}
	if err := c.startEtcd(ctx, ports[1], ports[2]); err != nil {
		return err
	}
	if err := c.StartAPIServer(ctx); err != nil {
		return err
	}
	if c.Kubelet, err = startKubelet(ctx, c.Core, opts.StartDelay); err != nil {
		return err
	}
	if opts.NoControllers {
		return nil
	}
	return c.StartControllers(ctx)
}

func (c *Cluster) connect() (err error) {
	if c.Apps, err = appsclient.NewForConfig(c.Config); err != nil {
		return err
	}
	if c.Core, err = coreclient.NewForConfig(c.Config); err != nil {
		return err
	}
	c.RBAC, err = rbacclient.NewForConfig(c.Config)
	return err
}

// Stop ends every process and removes every file of the cluster. It is harmless to repeat.
func (c *Cluster) Stop() error {
	if c.Kubelet != nil {
		c.Kubelet.stop()
	}
	for _, p := range []*tools.Process{c.controllers, c.apiServer, c.etcd} {
		if p != nil {
			p.Kill()
		}
	}
	return os.RemoveAll(c.dir)
}

// Namespace creates a namespace that nobody else uses and returns its name.
func (c *Cluster) Namespace(ctx context.Context) (string, error) {
	return c.createNamespace(ctx, metav1.ObjectMeta{GenerateName: "test-"})
}

// CreateNamespace creates a namespace with the given name.
func (c *Cluster) CreateNamespace(ctx context.Context, name string) error {
	_, err := c.createNamespace(ctx, metav1.ObjectMeta{Name: name})
	return err
}

func (c *Cluster) createNamespace(ctx context.Context, meta metav1.ObjectMeta) (string, error) {
	namespace, err := c.Core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return namespace.Name, nil
}

// Kubectl runs kubectl as the administrator and returns its standard output.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	path, err := tools.Binary(ctx, "kubectl")
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = []string{"KUBECONFIG=" + c.Kubeconfig, "HOME=" + c.dir, "PATH=" + os.Getenv("PATH")}
	return tools.Output(cmd)
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }
