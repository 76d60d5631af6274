package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/tools"
)

// scene is one step of the story: what is done, and what a thread then has to show.
type scene struct {
	says  string
	does  func() error
	shows []string
}

func (s stage) play(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	checkout, billing, err := s.deployFirstVersions(ctx)
	if err != nil {
		return err
	}
	if err := s.startRollcall(ctx); err != nil {
		return err
	}
	runBilling := func(script nomadtest.Script) func() error {
		return func() error {
			nomadtest.SetScript(billing, script)
			return s.nomad.Run(ctx, billing)
		}
	}
	s.kube.Kubelet.SetBehaviour(namespace, "shop/checkout:v1.42.0", kubetest.OOM)
	for _, scene := range []scene{
		{"Kubernetes: checkout v1.41.2 rolls out well", func() error { return checkout.SetImage(ctx, "shop/checkout:v1.41.2") }, []string{"checkout succeeded", "10 of 10"}},
		{"Nomad: billing rolls out well", runBilling(nomadtest.Healthy("v8")), []string{"billing succeeded", "3 of 3"}},
		{"Nomad: the next billing crashes", runBilling(nomadtest.Crashing("v9")), []string{"billing is failing"}},
		{"Nomad: on-call rolls billing back", func() error { return s.rollBack(ctx, "billing") }, []string{"billing is rolled back to revision 1"}},
		{"Kubernetes: checkout v1.42.0 gets half the memory", func() error { return checkout.EditTemplate(ctx, halveMemory) }, []string{"checkout is failing", "OOMKilled"}},
		{"Kubernetes: on-call rolls checkout back", func() error { return s.rollBack(ctx, "checkout") }, []string{"checkout is rolled back to revision 2"}},
	} {
		loop.Sleep(ctx, s.pause)
		fmt.Println("•", scene.says)
		if err := scene.does(); err != nil {
			return err
		}
		thread, err := s.slack.AwaitThread(ctx, scene.shows...)
		if err != nil {
			return err
		}
		headline, _, _ := strings.Cut(thread.Root.Visible(), "\n")
		fmt.Println("   ", headline)
	}
	return s.check(ctx, checkout)
}

func (s stage) deployFirstVersions(ctx context.Context) (checkout *kubetest.Workload, billing *api.Job, err error) {
	if err = s.kube.CreateNamespace(ctx, namespace); err != nil {
		return nil, nil, err
	}
	if err = s.nomad.CreateNamespace(ctx, namespace); err != nil {
		return nil, nil, err
	}
	billing = nomadtest.Service(namespace, "billing", 3, nomadtest.Healthy("v7"))
	if err = s.nomad.Run(ctx, billing); err != nil {
		return nil, nil, err
	}
	first := kubetest.Deployment("checkout", 10, "shop/checkout:v1.41.1")
	first.Spec.Template.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory] = resource.MustParse("512Mi")
	for _, object := range []kubetest.Object{kubetest.Deployment("search", 4, "shop/search:v3.8.0"), first} {
		if checkout, err = s.kube.Create(ctx, namespace, object); err != nil {
			return nil, nil, err
		}
		if err = checkout.WaitRolledOut(ctx); err != nil {
			return nil, nil, err
		}
	}
	_, err = s.nomad.WaitDeployment(ctx, billing, api.DeploymentStatusSuccessful)
	return checkout, billing, err
}

func halveMemory(template *corev1.PodTemplateSpec) {
	app := &template.Spec.Containers[0]
	app.Image, app.Env = "shop/checkout:v1.42.0", []corev1.EnvVar{{Name: "FEATURE_X", Value: "on"}}
	app.Resources.Limits[corev1.ResourceMemory] = resource.MustParse("256Mi")
}

// rollBack presses the thread's button and then Confirm, as a person would.
func (s stage) rollBack(ctx context.Context, name string) error {
	thread, err := s.slack.AwaitThread(ctx, name+" is failing", "[Roll back")
	if err != nil {
		return err
	}
	preview, err := s.slack.Press(ctx, rig.OnCall, thread.Root, "Roll back")
	if err != nil {
		return err
	}
	loop.Sleep(ctx, s.pause)
	_, err = s.slack.Press(ctx, rig.OnCall, preview, "Confirm")
	return err
}

// check compares the end of the story with the platforms, the stream and Slack.
func (s stage) check(ctx context.Context, checkout *kubetest.Workload) error {
	if image, err := checkout.Image(ctx); err != nil || image != "shop/checkout:v1.41.2" {
		return fmt.Errorf("checkout runs %q after its rollback (%w)", image, err)
	}
	job, _, err := s.nomad.Client.Jobs().Info("billing", &api.QueryOptions{Namespace: namespace})
	if err != nil {
		return err
	}
	if args := fmt.Sprint(job.TaskGroups[0].Tasks[0].Config["args"]); !strings.Contains(args, string(nomadtest.Healthy("v8"))) {
		return fmt.Errorf("billing runs %s after its rollback", args)
	}
	if threads := len(s.slack.Threads(rig.Channel)); threads != 4 {
		return fmt.Errorf("four rollouts and their two rollbacks made %d threads", threads)
	}
	return tools.Poll(ctx, func(ctx context.Context) error {
		events, err := rig.Replay(ctx, s.rollcall.NATS)
		endings := map[string][]rollout.State{}
		for _, e := range events {
			if e.Data.State.Final() {
				endings[e.Data.Workload.Name] = append(endings[e.Data.Workload.Name], e.Data.State)
			}
		}
		want := []rollout.State{rollout.Succeeded, rollout.Failed, rollout.Succeeded}
		if err == nil && (!slices.Equal(endings["checkout"], want) || !slices.Equal(endings["billing"], want)) {
			err = fmt.Errorf("the stream's final states are %v", endings)
		}
		return err
	})
}

func (s stage) breakSearch(ctx context.Context) error {
	loop.Sleep(ctx, s.pause)
	const image = "shop/search:v3.9.0"
	s.kube.Kubelet.SetBehaviour(namespace, image, kubetest.Crash)
	if _, err := s.kube.Kubectl(ctx, "-n", namespace, "set", "image", "deploy/search", "app="+image); err != nil {
		return err
	}
	_, err := s.slack.AwaitThread(ctx, "search is failing")
	return err
}
