package kubernetes

import (
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// factsOf flattens a template. A value is shown only where this file says so;
// every other field is compared by name alone.
func factsOf(t corev1.PodTemplateSpec) watchers.Facts {
	f := watchers.Facts{}
	for key, value := range t.Annotations {
		switch {
		case key == restartAnnotation:
			f.Show("", rollout.FieldRestart, "", value)
		case !strings.HasPrefix(key, ownPrefix):
			f.Hide("", "annotation", key, value)
		}
	}
	for key, value := range t.Labels {
		f.Hide("", "label", key, value)
	}
	spec := t.Spec
	for _, c := range spec.InitContainers {
		addContainer(f, c)
	}
	for _, c := range spec.Containers {
		addContainer(f, c)
	}
	for _, v := range spec.Volumes {
		var items []corev1.KeyToPath
		switch {
		case v.ConfigMap != nil:
			f.Show("", "volume", v.Name, "ConfigMap "+v.ConfigMap.Name)
			items = v.ConfigMap.Items
		case v.Secret != nil:
			f.Show("", "volume", v.Name, "Secret "+v.Secret.SecretName)
			items = v.Secret.Items
		default:
			f.Hide("", "volume", v.Name, encode(v))
		}
		if items != nil {
			f.Hide("", "items of volume", v.Name, encode(items))
		}
	}
	f.Show("", "service account", "", spec.ServiceAccountName)
	addRest(f, "", spec, "initContainers", "containers", "volumes", "serviceAccountName", "serviceAccount")
	return f
}

func addContainer(f watchers.Facts, c corev1.Container) {
	f.Show(c.Name, rollout.FieldImage, "", c.Image)
	for name, amount := range c.Resources.Limits {
		f.Show(c.Name, string(name)+" limit", "", amount.String())
	}
	for name, amount := range c.Resources.Requests {
		f.Show(c.Name, string(name)+" request", "", amount.String())
	}
	for _, v := range c.Env {
		f.Hide(c.Name, "env", v.Name, encode(v))
	}
	for _, from := range c.EnvFrom {
		if from.ConfigMapRef != nil {
			f.Hide(c.Name, "env from ConfigMap", from.ConfigMapRef.Name, encode(from))
		}
		if from.SecretRef != nil {
			f.Hide(c.Name, "env from Secret", from.SecretRef.Name, encode(from))
		}
	}
	for _, mount := range c.VolumeMounts {
		f.Hide(c.Name, "mount", mount.MountPath, encode(mount))
	}
	addProbe(f, c.Name, "readiness probe", c.ReadinessProbe)
	addProbe(f, c.Name, "liveness probe", c.LivenessProbe)
	addProbe(f, c.Name, "startup probe", c.StartupProbe)
	addRest(f, c.Name, c, "name", "image", "resources", "env", "envFrom", "volumeMounts", "readinessProbe", "livenessProbe", "startupProbe")
}

// addProbe shows a probe's timing, and hides its command, path and headers.
func addProbe(f watchers.Facts, container, field string, p *corev1.Probe) {
	if p == nil {
		return
	}
	f.Show(container, field, "", fmt.Sprintf("delay %ds, period %ds, timeout %ds, %d failures",
		p.InitialDelaySeconds, p.PeriodSeconds, p.TimeoutSeconds, p.FailureThreshold))
	f.Hide(container, field+" target", "", encode(p.ProbeHandler))
}

// addRest hides each field of v, under its name in a manifest, but for those that are covered.
func addRest(f watchers.Facts, part string, v any, covered ...string) {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal([]byte(encode(v)), &fields) // v is a struct.
	for _, name := range covered {
		delete(fields, name)
	}
	for name, value := range fields {
		f.Hide(part, name, "", string(value))
	}
}
