package kubetest

import (
	"cmp"
	"context"
	"net"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// Nodes names the cluster's nodes. They are ready and have no taints.
var Nodes = []string{"node-1", "node-2", "node-3"}

const nodeIP = "127.0.0.1"

// Kubelet stands in for the scheduler and for the kubelets of all [Nodes]. It binds each pod, writes
// its status step by step as its [Behaviour] demands, serves its logs and finishes its deletion.
type Kubelet struct {
	core       *coreclient.CoreV1Client
	startDelay time.Duration
	logs       *httptest.Server

	ctx     context.Context // ends at stop
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	workers map[types.UID]*podWorker
	images  map[imageKey]Behaviour
	started int
}

type imageKey struct{ namespace, image string }

func startKubelet(ctx context.Context, core *coreclient.CoreV1Client, startDelay time.Duration) (*Kubelet, error) {
	k := &Kubelet{
		core: core, startDelay: startDelay,
		workers: map[types.UID]*podWorker{}, images: map[imageKey]Behaviour{},
	}
	// The zero logger drops client-go's complaints about cancelled writes and planned outages.
	k.ctx, k.cancel = context.WithCancel(klog.NewContext(context.WithoutCancel(ctx), klog.Logger{}))
	k.logs = httptest.NewTLSServer(k.logHandler())
	if err := k.registerNodes(ctx); err != nil {
		k.stop()
		return nil, err
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(core.RESTClient(), "pods", metav1.NamespaceAll, fields.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: k.observe,
			UpdateFunc: func(before, after any) {
				// A relist can show a StatefulSet's new pod as an update of its namesake.
				if before.(*corev1.Pod).UID != after.(*corev1.Pod).UID {
					k.forget(before)
				}
				k.observe(after)
			},
			DeleteFunc: k.forget,
		},
	})
	k.running.Go(func() { informer.RunWithContext(k.ctx) })
	return k, nil
}

func (k *Kubelet) stop() {
	k.cancel()
	k.running.Wait()
	k.logs.Close()
}

func (k *Kubelet) registerNodes(ctx context.Context) error {
	port := int32(k.logs.Listener.Addr().(*net.TCPAddr).Port)
	for _, name := range Nodes {
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{
				Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux"},
			},
			Status: corev1.NodeStatus{
				Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeIP}},
				DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: port}},
				Conditions: []corev1.NodeCondition{{
					Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
					LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
				}},
			},
		}
		if _, err := k.core.Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// SetBehaviour decides what containers of this image do in this namespace, now and from now on.
// Crash, OOM and FailingProbe also affect running containers, and Healthy heals any fault.
func (k *Kubelet) SetBehaviour(namespace, image string, behaviour Behaviour) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.images[imageKey{namespace, image}] = behaviour
	for _, w := range k.workers {
		if w.pod.Namespace == namespace {
			w.wake()
		}
	}
}

// Release lets held pods of this image start, and later ones too.
func (k *Kubelet) Release(namespace, image string) { k.SetBehaviour(namespace, image, Healthy) }

// SetPodBehaviour is SetBehaviour for the first container of one pod.
func (k *Kubelet) SetPodBehaviour(pod *corev1.Pod, behaviour Behaviour) {
	k.instruct(pod, func(w *podWorker) { w.override = behaviour })
}

// KeepTerminating makes the pod linger once it is deleted, until release is called.
func (k *Kubelet) KeepTerminating(pod *corev1.Pod) (release func()) {
	k.instruct(pod, func(w *podWorker) { w.linger = true })
	return func() { k.instruct(pod, func(w *podWorker) { w.linger = false }) }
}

func (k *Kubelet) observe(object any) {
	pod := object.(*corev1.Pod)
	if pod.Spec.NodeName != "" && !slices.Contains(Nodes, pod.Spec.NodeName) {
		return // It is another kubelet's.
	}
	k.instruct(pod, func(w *podWorker) { w.deleted = pod.DeletionTimestamp != nil })
}

func (k *Kubelet) forget(object any) {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	uid := object.(*corev1.Pod).UID
	k.mu.Lock()
	defer k.mu.Unlock()
	if w := k.workers[uid]; w != nil {
		w.cancel()
		delete(k.workers, uid)
	}
}

// instruct changes a worker's orders. It starts the worker if need be, since a caller can see a pod
// before the informer does.
func (k *Kubelet) instruct(pod *corev1.Pod, change func(*podWorker)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	w := k.workers[pod.UID]
	if w == nil {
		ctx, cancel := context.WithCancel(k.ctx)
		w = &podWorker{kubelet: k, pod: pod.DeepCopy(), number: k.started, cancel: cancel, woken: make(chan struct{}, 1)}
		k.started++
		k.workers[pod.UID] = w
		k.running.Go(func() { w.run(ctx) })
	}
	change(w)
	w.wake()
}

// orders is what a worker should do with its pod at one moment.
type orders struct {
	behaviours      map[string]Behaviour // by container name
	deleted, linger bool
}

func (k *Kubelet) ordersFor(w *podWorker) orders {
	k.mu.Lock()
	defer k.mu.Unlock()
	o := orders{behaviours: map[string]Behaviour{}, deleted: w.deleted, linger: w.linger}
	spec := w.pod.Spec
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		var override, annotated Behaviour
		if c.Name == spec.Containers[0].Name {
			override, annotated = w.override, Behaviour(w.pod.Annotations[BehaviourAnnotation])
		}
		o.behaviours[c.Name] = cmp.Or(override, k.images[imageKey{w.pod.Namespace, c.Image}], annotated, tagBehaviour(c.Image))
	}
	if len(spec.InitContainers) > 0 && o.behaviours[spec.Containers[0].Name] == FailingInit {
		o.behaviours[spec.InitContainers[0].Name] = Crash
	}
	return o
}
