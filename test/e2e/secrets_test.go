package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/rig"
)

func TestValuesNeverLeaveTheCluster(t *testing.T) {
	const marker, variable = "hunter2marker", "DB_PASSWORD"
	w := newWorld(t).serve(onCallMayAct, "log: {level: debug}")
	var web, billing strings.Builder
	// tour runs every command on a failing workload, rolls it back, and keeps what the terminal printed.
	tour := func(s scene, printed *strings.Builder) {
		s.thread(s.name+" is failing", variable)
		for _, command := range []string{"status", "status --verbose", "status --verbose --json", "diff", "diff --json", "history --json"} {
			s.ask(rig.OnCall, command+" "+s.name)
			printed.WriteString(s.cli(0, command+" "+s.name).String())
		}
		s.ask(rig.OnCall, "rollback "+s.name, variable)
		printed.WriteString(s.cli(0, "rollback --yes "+s.name).String())
		printed.WriteString(s.cli(0, "wait "+s.name).String())
		printed.WriteString(s.cli(0, "audit --json "+s.name).String())
		s.thread(s.name + " is rolled back")
	}
	w.playScenes(map[string]func(scene){
		"web": func(s scene) {
			plant := func(t *corev1.PodTemplateSpec, value string) {
				t.Annotations = map[string]string{"vault.example.com/template": value}
				c := &t.Spec.Containers[0]
				c.Env = []corev1.EnvVar{{Name: variable, Value: value}}
				c.Command, c.Args = []string{"serve", value}, []string{"--password=" + value}
				c.ReadinessProbe.HTTPGet.Path = "/healthz?token=" + value
				c.ReadinessProbe.HTTPGet.HTTPHeaders = []corev1.HTTPHeader{{Name: "Authorization", Value: value}}
				c.LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"check", value}}}}
			}
			object := kubetest.Deployment(s.name, 1, s.image("v1"))
			plant(&object.Spec.Template, marker+"-1")
			workload := s.begin(object)
			s.ok(workload.Patch(s.ctx, `{"metadata":{"annotations":{
				"kubernetes.io/change-cause": "kubectl set env deployment/web `+variable+`=`+marker+` --record=true",
				"kubectl.kubernetes.io/last-applied-configuration": "{\"value\":\"`+marker+`\"}"}}}`))
			s.ok(workload.EditTemplate(s.ctx, func(t *corev1.PodTemplateSpec) {
				plant(t, marker+"-2")
				t.Spec.Containers[0].Image = s.image("v2-crash")
			}))
			tour(s, &web)
		},
		"billing": func(s scene) {
			job := s.service(1)
			task := job.TaskGroups[0].Tasks[0]
			plant := func(value string) {
				task.Env, task.Meta = map[string]string{variable: value}, map[string]string{"api_key": value}
				task.Templates = []*api.Template{{EmbeddedTmpl: new("password = " + value), DestPath: new("local/app.conf")}}
				job.SetMeta("licence", value)
			}
			plant(marker + "-1")
			s.beginJob(job)
			plant(marker + "-2")
			s.release(job, nomadtest.Crashing(marker))
			tour(s, &billing)

			// A driver's error quotes the command that it could not run.
			task.Config = map[string]any{"command": "/no/such/program", "args": []string{marker}}
			s.ok(nomad.Run(s.ctx, job))
			requireCause(s.t, last(s.await(s.name, "3", rollout.Failing)).Cause, "DriverFailure", "1 of 1 new allocation")
			s.thread("billing is failing", "DriverFailure")
		},
	})

	events, err := rig.Replay(w.ctx, w.NATS)
	w.ok(err)
	var published, stored strings.Builder
	for _, e := range events {
		published.Write(e.Payload)
	}
	metrics, err := w.Get(w.ctx, "/metrics")
	w.ok(err)
	w.ok(w.Stop())
	w.ok(filepath.WalkDir(w.DataDir(), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		stored.Write(content)
		return err
	}))
	// Each place must show something harmless, or the search of it proves nothing.
	for place, found := range map[string]struct{ text, harmless string }{
		"Slack": {w.slack.Dump(), variable}, "NATS": {published.String(), variable}, "data_dir": {stored.String(), variable},
		"the terminal": {web.String() + billing.String(), variable}, "the log": {w.Log(), "prod"}, "the metrics": {metrics, "prod"},
	} {
		require.True(t, strings.Contains(found.text, found.harmless), "%s lacks %s", place, found.harmless)
		if at := strings.Index(found.text, marker); at >= 0 {
			assert.Fail(t, "a value reached "+place, "%q", found.text[max(at-200, 0):at+len(marker)])
		}
	}
	require.NotContains(t, w.slack.Dump(), nomadtest.CrashLogLine, "logs were posted unasked")
}
