// Package customtest installs custom kinds on a real API server, and writes their
// status as Argo Rollouts, the OpenEBS upgrader and Flux's helm-controller do.
package customtest

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/tools"
)

// CRD defines a kind, with a schema that allows anything.
type CRD struct {
	Group, Version, Kind string
	// NoStatus leaves out the status subresource.
	NoStatus, ClusterWide bool
}

// The kinds that are played here.
var (
	Rollouts     = CRD{Group: "argoproj.io", Version: "v1alpha1", Kind: "Rollout"}
	UpgradeTasks = CRD{Group: "openebs.io", Version: "v1alpha1", Kind: "UpgradeTask", NoStatus: true}
	HelmReleases = CRD{Group: "helm.toolkit.fluxcd.io", Version: "v2", Kind: "HelmRelease"}
)

var definitions = CRD{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

// Fields is an object, or part of one.
type Fields = map[string]any

func (d CRD) plural() string { return strings.ToLower(d.Kind) + "s" }

func (d CRD) client(c *kubetest.Cluster, namespace string) dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(c.Config).Resource(schema.GroupVersionResource{Group: d.Group, Version: d.Version, Resource: d.plural()}).Namespace(namespace)
}

// Install returns once the kind is served and can be discovered. It is harmless to repeat.
func (d CRD) Install(ctx context.Context, c *kubetest.Cluster) error {
	scope, subresources := "Namespaced", "{status: {}}"
	if d.ClusterWide {
		scope = "Cluster"
	}
	if d.NoStatus {
		subresources = "{}"
	}
	_, err := definitions.Create(ctx, c, "", d.plural()+"."+d.Group, fmt.Sprintf(`spec: {group: %s, scope: %s, names: {kind: %s, plural: %s}, versions: [
  {name: %s, served: true, storage: true, subresources: %s, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`,
		d.Group, scope, d.Kind, d.plural(), d.Version, subresources))
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return tools.Poll(ctx, func(ctx context.Context) error {
		if err := c.Core.RESTClient().Get().AbsPath("/apis", d.Group).Do(ctx).Error(); err != nil {
			return err
		}
		_, err := d.client(c, "").List(ctx, metav1.ListOptions{})
		return err
	})
}

// Remove begins to delete the kind and all its objects.
func (d CRD) Remove(ctx context.Context, c *kubetest.Cluster) error {
	return definitions.client(c, "").Delete(ctx, d.plural()+"."+d.Group, metav1.DeleteOptions{})
}

// Object is a handle on a custom resource.
type Object struct {
	Namespace, Name string

	crd    CRD
	client dynamic.ResourceInterface
}

// Create makes an object from YAML that lacks its kind and name.
func (d CRD) Create(ctx context.Context, c *kubetest.Cluster, namespace, name, manifest string) (*Object, error) {
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(manifest), &object.Object); err != nil {
		return nil, err
	}
	object.SetGroupVersionKind(schema.GroupVersionKind{Group: d.Group, Version: d.Version, Kind: d.Kind})
	object.SetName(name)
	o := &Object{Namespace: namespace, Name: name, crd: d, client: d.client(c, namespace)}
	_, err := o.client.Create(ctx, &object, metav1.CreateOptions{})
	return o, err
}

// Get reads the object.
func (o *Object) Get(ctx context.Context) (*unstructured.Unstructured, error) {
	return o.client.Get(ctx, o.Name, metav1.GetOptions{})
}

// Patch merges YAML into the object.
func (o *Object) Patch(ctx context.Context, patch string) error {
	data, err := yaml.YAMLToJSON([]byte(patch))
	if err == nil {
		_, err = o.client.Patch(ctx, o.Name, types.MergePatchType, data, metav1.PatchOptions{})
	}
	return err
}

// SetStatus merges fields into the status.
func (o *Object) SetStatus(ctx context.Context, status Fields) error {
	var subresources []string
	if !o.crd.NoStatus {
		subresources = []string{"status"}
	}
	data, err := json.Marshal(Fields{"status": status})
	if err == nil {
		_, err = o.client.Patch(ctx, o.Name, types.MergePatchType, data, metav1.PatchOptions{}, subresources...)
	}
	return err
}

// Delete deletes the object.
func (o *Object) Delete(ctx context.Context) error {
	return o.client.Delete(ctx, o.Name, metav1.DeleteOptions{})
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
