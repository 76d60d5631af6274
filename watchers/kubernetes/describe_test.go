package kubernetes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/watchers"
)

func TestChanges(t *testing.T) {
	withConfig := func(name string) corev1.PodTemplateSpec {
		spec := kubetest.Deployment("web", 1, "web:v1").Spec.Template
		source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
		spec.Spec.Volumes = []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: source}}}
		return spec
	}
	after := withConfig("flags-2")
	after.Annotations = map[string]string{"template": marker}
	after.Spec.Hostname = marker
	c := &after.Spec.Containers[0]
	c.Resources.Limits[corev1.ResourceMemory] = quantity.MustParse("1Gi")
	c.Command, c.ReadinessProbe.HTTPGet.Path = []string{marker}, marker
	c.Env = []corev1.EnvVar{{Name: "TOKEN", Value: marker}}
	assert.Equal(t, []rollout.Change{
		{Field: "volume", Name: "config", Op: rollout.Modified, From: "ConfigMap flags-1", To: "ConfigMap flags-2"},
		{Part: "app", Field: "memory limit", Op: rollout.Modified, From: "256Mi", To: "1Gi"},
		{Field: "annotation", Name: "template", Op: rollout.Added},
		{Field: "hostname", Op: rollout.Added},
		{Part: "app", Field: "command", Op: rollout.Added},
		{Part: "app", Field: "env", Name: "TOKEN", Op: rollout.Added},
		{Part: "app", Field: "readiness probe target", Op: rollout.Modified},
	}, watchers.Diff(factsOf(withConfig("flags-1")), factsOf(after)))
}

func TestOwners(t *testing.T) {
	helm := map[string]string{"meta.helm.sh/release-name": "shop"}
	instance := map[string]string{"app.kubernetes.io/instance": "shop"}
	for want, meta := range map[string]metav1.ObjectMeta{
		"helm rollback shop -n prod": {Annotations: helm, Labels: instance},
		"Argo CD application shop":   {Labels: instance, ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "argocd-controller"}}},
		"Flux HelmRelease shop":      {Annotations: helm, Labels: map[string]string{"helm.toolkit.fluxcd.io/name": "shop"}},
		"Flux Kustomization apps":    {Labels: map[string]string{"kustomize.toolkit.fluxcd.io/name": "apps"}},
		"change the Prometheus":      {Annotations: helm, OwnerReferences: []metav1.OwnerReference{{Kind: "Prometheus", Name: "main", Controller: new(true)}}},
	} {
		owner := ownerOf(&meta)
		assert.Contains(t, ownerWarning(*owner, "prod"), want)
		assert.Equal(t, owner.Kind != helmRelease, owner.Reconciles)
	}
	assert.Nil(t, ownerOf(&metav1.ObjectMeta{Labels: instance}))
}

func TestRecordedCommandsLoseTheirValues(t *testing.T) {
	for note, want := range map[string]string{
		"Raise the limit to 1Gi (ticket=7)":                  "Raise the limit to 1Gi (ticket=7)",
		"/usr/bin/kubectl patch deploy web --patch={secret}": "/usr/bin/kubectl patch deploy web …",
		"oc set env deploy/web A=secret --record=true":       "oc set env deploy/web …",
	} {
		assert.Equal(t, want, safeNote(note))
	}
}
