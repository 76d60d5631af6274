package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollcall/rollcall/test/kubetest"
)

// The specimens. Each is the start of the names of its copies.
const (
	typical   = "app"
	huge      = "big"
	lean      = "lean"
	stateful  = "db"
	perNode   = "agent"
	baseImage = "registry.example.com/shop/app:v1"
)

// Names have one width, so that a copy is made by replacing bytes.
func nameOf(specimen string, i int) string { return fmt.Sprintf("%s-%05d", specimen, i) }
func namespaceOf(i int) string             { return fmt.Sprintf("team-%04d", i) }

// specimen is what etcd holds for one workload that has rolled out: itself, its revision and its pods.
type specimen []entry

// growSpecimens has real controllers roll out one workload of each sort.
func growSpecimens(ctx context.Context) (map[string]specimen, error) {
	c, err := kubetest.Start(ctx, kubetest.Options{})
	if err != nil {
		return nil, err
	}
	defer func() { _ = c.Stop() }() // It fails only to remove a temporary folder.
	if err := c.CreateNamespace(ctx, namespaceOf(0)); err != nil {
		return nil, err
	}
	specimens := map[string]specimen{}
	for sort, object := range map[string]kubetest.Object{
		typical:  furnish(kubetest.Deployment(nameOf(typical, 0), 2, baseImage), 20),
		huge:     furnish(kubetest.Deployment(nameOf(huge, 0), 2, baseImage), 400),
		lean:     kubetest.Deployment(nameOf(lean, 0), 1, baseImage),
		stateful: furnish(kubetest.StatefulSet(nameOf(stateful, 0), 2, baseImage), 20),
		perNode:  furnish(kubetest.DaemonSet(nameOf(perNode, 0), baseImage), 20),
	} {
		w, err := c.Create(ctx, namespaceOf(0), object)
		if err != nil {
			return nil, err
		}
		if err := w.WaitRolledOut(ctx); err != nil {
			return nil, err
		}
		for _, resource := range []string{"deployments", "statefulsets", "daemonsets", "replicasets", "controllerrevisions", "pods"} {
			entries, err := etcd(c.EtcdURL()).under(ctx, "/registry/"+resource+"/"+namespaceOf(0)+"/"+w.Name)
			if err != nil {
				return nil, err
			}
			specimens[sort] = append(specimens[sort], entries...)
		}
	}
	return specimens, nil
}

// furnish adds what a workload in production has: variables, probes, labels and a last-applied annotation.
func furnish(object kubetest.Object, variables int) kubetest.Object {
	var template *corev1.PodTemplateSpec
	switch o := object.(type) {
	case *appsv1.Deployment:
		template = &o.Spec.Template
	case *appsv1.StatefulSet:
		template = &o.Spec.Template
	case *appsv1.DaemonSet:
		template = &o.Spec.Template
	}
	app := &template.Spec.Containers[0]
	for i := range variables {
		app.Env = append(app.Env, corev1.EnvVar{Name: fmt.Sprint("SERVICE_SETTING_", i), Value: strings.Repeat("value-", 5)})
	}
	app.LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/livez", Port: intstr.FromInt32(8080)}}}
	object.SetLabels(map[string]string{"app": object.GetName(), "team": namespaceOf(0), "app.kubernetes.io/part-of": "shop"})
	applied, _ := json.Marshal(object) // API types always encode.
	object.SetAnnotations(map[string]string{corev1.LastAppliedConfigAnnotation: string(applied)})
	return object
}
