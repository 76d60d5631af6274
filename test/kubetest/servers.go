package kubetest

import (
	"context"
	"errors"
	"net"
	"os/exec"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/test/tools"
)

func (c *Cluster) run(ctx context.Context, name string, args ...string) (*tools.Process, error) {
	path, err := tools.Binary(ctx, name)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, args...)
	// Nothing is inherited, so no ambient setting or proxy applies. GOGC trades memory for scarcer CPU.
	cmd.Env = []string{"HOME=" + c.dir, "TMPDIR=" + c.dir, "GOGC=300"}
	return tools.Start(cmd, c.path(name+".log"))
}

func (c *Cluster) startEtcd(ctx context.Context, clientPort, peerPort int) (err error) {
	c.etcdURL = "http://" + tools.Loopback(clientPort)
	peerURL := "http://" + tools.Loopback(peerPort)
	c.etcd, err = c.run(ctx, "etcd",
		"--data-dir="+c.path("etcd"),
		"--listen-client-urls="+c.etcdURL,
		"--advertise-client-urls="+c.etcdURL,
		"--listen-peer-urls="+peerURL,
		"--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster=default="+peerURL,
		"--unsafe-no-fsync",
		"--logger=zap",
		"--log-level=warn",
	)
	if err != nil {
		return err
	}
	return c.etcd.WaitReady(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", tools.Loopback(clientPort))
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// StopAPIServer kills the API server. Everything else keeps running, and etcd keeps its data.
func (c *Cluster) StopAPIServer() { c.apiServer.Kill() }

// StartAPIServer brings the API server back after StopAPIServer, with the same address and credentials.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	host, port, err := net.SplitHostPort(c.Address)
	if err != nil {
		return err
	}
	server, err := c.run(ctx, "kube-apiserver",
		"--etcd-servers="+c.etcdURL,
		"--bind-address="+host,
		"--advertise-address="+host,
		"--secure-port="+port,
		"--endpoint-reconciler-type=none",
		"--tls-cert-file="+c.path(certFile),
		"--tls-private-key-file="+c.path(keyFile),
		"--token-auth-file="+c.path(tokenFile),
		"--authorization-mode=RBAC",
		"--service-account-key-file="+c.path(keyFile),
		"--service-account-signing-key-file="+c.path(keyFile),
		"--service-account-issuer=https://"+host,
		"--service-cluster-ip-range=10.0.0.0/16",
		// Both plugins wait for controllers that do not run here.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
		"--kubelet-preferred-address-types=InternalIP",
		"--enable-priority-and-fairness=false",
	)
	if err != nil {
		return err
	}
	c.apiServer = server
	return server.WaitReady(ctx, func(ctx context.Context) error {
		if err := c.Core.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		_, err := c.Core.Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

// EtcdURL is where etcd takes clients, for callers that load more than the API server could take in time.
func (c *Cluster) EtcdURL() string { return c.etcdURL }

// StartControllers starts what [Options.NoControllers] left out. It returns once a controller has acted:
// the manager has no port on which to say so.
func (c *Cluster) StartControllers(ctx context.Context) (err error) {
	c.controllers, err = c.run(ctx, "kube-controller-manager",
		"--kubeconfig="+c.Kubeconfig,
		"--leader-elect=false",
		"--secure-port=0",
		"--controllers=deployment,replicaset,statefulset,daemonset,garbagecollector,resourcequota",
		"--kube-api-qps=1000",
		"--kube-api-burst=2000",
	)
	if err != nil {
		return err
	}
	deployments := c.Apps.Deployments(metav1.NamespaceSystem)
	probe, err := deployments.Create(ctx, Deployment("probe", 0, "probe:v1"), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	err = c.controllers.WaitReady(ctx, func(ctx context.Context) error {
		seen, err := deployments.Get(ctx, probe.Name, metav1.GetOptions{})
		if err == nil && seen.Status.ObservedGeneration == 0 {
			return errors.New("no controller has seen a new Deployment")
		}
		return err
	})
	if err != nil {
		return err
	}
	return deployments.Delete(ctx, probe.Name, metav1.DeleteOptions{})
}
