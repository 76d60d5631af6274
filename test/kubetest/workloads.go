package kubetest

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/rollcall/rollcall/test/tools"
)

// The names of the containers in built workloads. The init container is there only for [FailingInit].
const (
	Container     = "app"
	InitContainer = "migrate"
)

// Deployment builds a Deployment whose pods have the label app=name and a memory limit of 256Mi.
func Deployment(name string, replicas int32, image string) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: appLabel(name)},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector(name), Template: template(name, image)},
	}
}

// StatefulSet builds a StatefulSet with the same pods as [Deployment].
func StatefulSet(name string, replicas int32, image string) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: appLabel(name)},
		Spec: appsv1.StatefulSetSpec{
			ServiceName: name, Replicas: &replicas, Selector: selector(name), Template: template(name, image),
		},
	}
}

// DaemonSet builds a DaemonSet with the same pods as [Deployment], one on each of the [Nodes].
func DaemonSet(name, image string) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: appLabel(name)},
		Spec:       appsv1.DaemonSetSpec{Selector: selector(name), Template: template(name, image)},
	}
}

func appLabel(name string) map[string]string { return map[string]string{"app": name} }

func selector(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: appLabel(name)}
}

func template(name, image string) corev1.PodTemplateSpec {
	t := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: appLabel(name)},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: Container,
			Resources: corev1.ResourceRequirements{
				Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")},
			},
			ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{
				HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(8080)},
			}},
		}}},
	}
	setImage(&t.Spec, image)
	return t
}

func setImage(spec *corev1.PodSpec, image string) {
	spec.InitContainers = slices.DeleteFunc(spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == InitContainer && tagBehaviour(c.Image) == FailingInit
	})
	if tagBehaviour(image) == FailingInit && len(spec.InitContainers) == 0 {
		spec.InitContainers = []corev1.Container{{Name: InitContainer, Image: image}}
	}
	spec.Containers[0].Image = image
}

// Object is a *Deployment, *StatefulSet or *DaemonSet.
type Object interface {
	metav1.Object
	runtime.Object
}

// Workload is a handle on a workload of any kind.
type Workload struct {
	Namespace, Name string

	cluster  *Cluster
	resource string
	selector string
}

// Create creates the workload and returns at once.
func (c *Cluster) Create(ctx context.Context, namespace string, object Object) (*Workload, error) {
	v, err := viewOf(object)
	if err != nil {
		return nil, err
	}
	w := &Workload{
		Namespace: namespace, Name: object.GetName(),
		cluster: c, resource: v.resource, selector: metav1.FormatLabelSelector(v.selector),
	}
	if err := c.Apps.RESTClient().Post().Namespace(namespace).Resource(v.resource).Body(object).Do(ctx).Error(); err != nil {
		return nil, err
	}
	return w, nil
}

// SetImage changes the image of the first container, which starts a rollout.
func (w *Workload) SetImage(ctx context.Context, image string) error {
	return w.EditTemplate(ctx, func(t *corev1.PodTemplateSpec) { setImage(&t.Spec, image) })
}

// EditTemplate changes the pod template. After a conflict, edit is called again on a fresh copy.
func (w *Workload) EditTemplate(ctx context.Context, edit func(*corev1.PodTemplateSpec)) error {
	backoff := retry.DefaultRetry
	backoff.Steps = 100 // controllers write status in bursts
	return retry.RetryOnConflict(backoff, func() error {
		v, err := w.get(ctx)
		if err != nil {
			return err
		}
		edit(v.template)
		return w.request("PUT").Body(v.object).Do(ctx).Error()
	})
}

// Patch applies a JSON merge patch, such as {"spec":{"paused":true}}.
func (w *Workload) Patch(ctx context.Context, patch string) error {
	return w.request("PATCH").SetHeader("Content-Type", string(types.MergePatchType)).Body([]byte(patch)).Do(ctx).Error()
}

// Scale sets the replica count of a Deployment or StatefulSet.
func (w *Workload) Scale(ctx context.Context, replicas int32) error {
	return w.Patch(ctx, fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))
}

// Delete deletes the workload. The garbage collector then removes its pods.
func (w *Workload) Delete(ctx context.Context) error {
	return w.request("DELETE").Do(ctx).Error()
}

// Image returns the image that the template gives the first container.
func (w *Workload) Image(ctx context.Context) (string, error) {
	v, err := w.get(ctx)
	if err != nil {
		return "", err
	}
	return v.template.Spec.Containers[0].Image, nil
}

// Pods lists the workload's pods of every revision, terminating ones included.
func (w *Workload) Pods(ctx context.Context) ([]corev1.Pod, error) {
	list, err := w.cluster.Core.Pods(w.Namespace).List(ctx, metav1.ListOptions{LabelSelector: w.selector})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// WaitRolledOut waits until the controller reports every wanted pod updated and available, and no other.
func (w *Workload) WaitRolledOut(ctx context.Context) error {
	return tools.Poll(ctx, func(ctx context.Context) error {
		v, err := w.get(ctx)
		if err != nil {
			return err
		}
		if v.observed < v.object.GetGeneration() || v.total != v.wanted || v.updated != v.wanted || v.available != v.wanted {
			return fmt.Errorf("%s %s/%s wants %d pods and has %d, %d updated and %d available",
				w.resource, w.Namespace, w.Name, v.wanted, v.total, v.updated, v.available)
		}
		return nil
	})
}

func (w *Workload) request(verb string) *rest.Request {
	return w.cluster.Apps.RESTClient().Verb(verb).Namespace(w.Namespace).Resource(w.resource).Name(w.Name)
}

func (w *Workload) get(ctx context.Context) (view, error) {
	object, err := w.request("GET").Do(ctx).Get()
	if err != nil {
		return view{}, err
	}
	return viewOf(object)
}

// view is what the three kinds have in common. Its pointers lead into object.
type view struct {
	object   Object
	resource string
	selector *metav1.LabelSelector
	template *corev1.PodTemplateSpec
	observed int64

	wanted, total, updated, available int32
}

func viewOf(object runtime.Object) (view, error) {
	switch o := object.(type) {
	case *appsv1.Deployment:
		s := o.Status
		return view{o, "deployments", o.Spec.Selector, &o.Spec.Template, s.ObservedGeneration,
			replicasOf(o.Spec.Replicas), s.Replicas, s.UpdatedReplicas, s.AvailableReplicas}, nil
	case *appsv1.StatefulSet:
		s := o.Status
		return view{o, "statefulsets", o.Spec.Selector, &o.Spec.Template, s.ObservedGeneration,
			replicasOf(o.Spec.Replicas), s.Replicas, s.UpdatedReplicas, s.AvailableReplicas}, nil
	case *appsv1.DaemonSet:
		s := o.Status
		return view{o, "daemonsets", o.Spec.Selector, &o.Spec.Template, s.ObservedGeneration,
			s.DesiredNumberScheduled, s.CurrentNumberScheduled, s.UpdatedNumberScheduled, s.NumberAvailable}, nil
	}
	return view{}, fmt.Errorf("%T is not a Deployment, StatefulSet or DaemonSet", object)
}

func replicasOf(replicas *int32) int32 {
	if replicas == nil {
		return 1
	}
	return *replicas
}
