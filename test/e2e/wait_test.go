package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
)

// waitStories must go the same way with a serve and without one.
var waitStories = map[string]func(scene){
	"applied": waitAfterApply, "failing": waitOnFailure, "overtaken": waitOvertaken, "held": waitOnHeldChange,
	"reverted": waitOnAutoRevert, "late": waitAfterRevertBegan, "team/api": waitOnSlashedName,
	"absent": func(s scene) { s.cli(1, "wait absent", "No workload or rollout matches") },
}

func TestWaitWithServe(t *testing.T) {
	w := newWorld(t)
	w.ok(w.Configure(w.clusters()))
	w.ok(w.Start(w.ctx))
	w.playScenes(waitStories)

	// A wait outlives the serve that it began with, however that ends.
	web := w.deploy(kubetest.Deployment("patient", 1, "shop/patient:v1"))
	w.ok(web.SetImage(w.ctx, "shop/patient:v2-hold"))
	waiting := w.beginCommand("wait patient")
	waiting.prints("is rolling out")
	w.ok(w.Stop())
	w.ok(w.Start(w.ctx))
	w.ok(web.Scale(w.ctx, 2))
	waiting.prints("0 of 2 new pods ready")
	w.Kill()
	kube.Kubelet.Release(w.kubeNS, "shop/patient:v2-hold")
	w.ok(w.Start(w.ctx))
	waiting.exits(0, "patient succeeded")
}

func TestWaitWithNoServe(t *testing.T) {
	w := newWorld(t)
	w.ok(w.Configure(w.clusters()))
	w.playScenes(waitStories)
	w.cli(0, "status applied", "applied runs revision 3", "2 of 2 pods ready")
	w.cli(1, "list", "start `rollcall serve`")
	require.NoDirExists(t, w.DataDir())
}

func TestWaitWithNoConfigurationAndRightsInOneNamespace(t *testing.T) {
	w := newWorld(t)
	kubeconfig, err := kube.KubeconfigFor(w.ctx, []rbacv1.PolicyRule{
		{APIGroups: []string{"apps"}, Resources: []string{"deployments", "replicasets"}, Verbs: []string{"list", "watch"}},
		{APIGroups: []string{""}, Resources: []string{"pods", "events"}, Verbs: []string{"list", "watch"}},
	}, w.kubeNS)
	w.ok(err)
	token, err := nomad.CreateToken(w.ctx, fmt.Sprintf(`namespace %q { capabilities = ["list-jobs", "read-job"] }`, w.nomadNS))
	w.ok(err)
	// pipeline gives a story an environment of its own, with no configuration file.
	pipeline := func(s scene, env ...string) {
		own := *s.Rollcall
		own.Env = append([]string{"HOME=" + s.Dir, "GORACE=halt_on_error=1 atexit_sleep_ms=0"}, env...)
		s.Rollcall = &own
	}
	w.playScenes(map[string]func(scene){
		"web": func(s scene) {
			pipeline(s, "KUBECONFIG="+kubeconfig)
			web := s.deploy(kubetest.Deployment(s.name, 1, s.image("v1")))
			s.ok(web.SetImage(s.ctx, s.image("v2-oom")))
			s.cli(1, "wait "+s.kubeNS+"/deployment/web --fail-fast", "OOMKilled")
			s.cli(1, "status kube-system/web", "cannot see cluster", "kube-system")
		},
		"team/api": func(s scene) {
			pipeline(s, "NOMAD_ADDR="+nomad.Address, "NOMAD_TOKEN="+token.SecretID)
			s.ok(nomad.Run(s.ctx, s.service(1)))
			s.cli(0, "wait team/api", "team/api succeeded")
			s.cli(0, "status "+s.nomadNS+"/team/api", "HEALTHY")
		},
	})
}

func waitAfterApply(s scene) {
	web, err := kube.Create(s.ctx, s.kubeNS, kubetest.Deployment(s.name, 2, s.image("v1")))
	s.ok(err)
	s.cli(0, "wait "+s.name, "applied succeeded", "revision 1")

	s.ok(web.SetImage(s.ctx, s.image("v2-hold")))
	waiting := s.beginCommand("wait " + s.name + " --revision 2")
	waiting.prints("is rolling out")
	s.cli(3, "wait "+s.name+" --timeout 1s", "timed out after 1s")
	kube.Kubelet.Release(s.kubeNS, s.image("v2-hold"))
	printed := waiting.exits(0, "applied succeeded", "2 of 2 new pods ready")
	require.NotContains(s.t, printed, "\x1b")
	require.NotContains(s.t, printed, "revision 1")

	s.ok(web.SetImage(s.ctx, s.image("v3")))
	done := decode[rollout.Rollout](s.world, "wait "+s.name)
	require.Equal(s.t, []string{"3:succeeded"}, course([]rollout.Rollout{done}))
	s.cli(1, "wait "+s.name+" --revision 2", "is at revision 3, not 2")
}

func waitOnFailure(s scene) {
	web := s.deploy(kubetest.Deployment(s.name, 1, s.image("v1")))
	s.ok(web.SetImage(s.ctx, s.image("v2-oom")))
	patient := s.beginCommand("wait " + s.name)
	s.cli(1, "wait "+s.name+" --fail-fast", "is failing", "exceeded 256Mi")
	patient.prints("is failing")
	s.ok(web.Patch(s.ctx, `{"spec":{"progressDeadlineSeconds":1}}`))
	patient.exits(1, "failing failed", "OOMKilled")
}

func waitOvertaken(s scene) {
	db := s.deploy(kubetest.DaemonSet(s.name, s.image("v1")))
	s.ok(db.SetImage(s.ctx, s.image("v2-hold")))
	waiting := s.beginCommand("wait " + s.name + " --revision 2")
	waiting.prints("is rolling out")
	s.ok(db.SetImage(s.ctx, s.image("v3-hold")))
	waiting.exits(1, "was superseded", "Revision 3 took over")

	waiting = s.beginCommand("wait " + s.name)
	waiting.prints("is rolling out")
	s.ok(db.Delete(s.ctx))
	waiting.exits(1, "was cancelled", "deleted")
}

func waitOnHeldChange(s scene) {
	web := s.deploy(kubetest.Deployment(s.name, 1, s.image("v1")))
	s.ok(web.Patch(s.ctx, `{"spec":{"paused":true}}`))
	s.ok(web.SetImage(s.ctx, s.image("v2")))
	waiting := s.beginCommand("wait " + s.name)
	waiting.prints("until it is resumed")
	s.ok(web.Patch(s.ctx, `{"spec":{"paused":false}}`))
	waiting.exits(0, "held succeeded", "revision 2")
}

func waitOnAutoRevert(s scene) {
	job := s.runJob(selfReverting(s.service(1)))
	// The bad version is not healthy yet, and crashes once the wait has begun.
	trigger := filepath.Join(s.t.TempDir(), "crash")
	job.TaskGroups[0].Update.MinHealthyTime = new(*job.TaskGroups[0].Update.HealthyDeadline / 2)
	s.release(job, nomadtest.Script(fmt.Sprintf("until [ -e %s ]; do sleep 0.2; done; exit 7", trigger)))
	waiting := s.beginCommand("wait " + s.name)
	waiting.prints("is rolling out")
	s.ok(os.WriteFile(trigger, nil, 0o600))
	waiting.exits(1, "reverted failed", "code 7", "is rolled back to revision 0")
}

func waitAfterRevertBegan(s scene) {
	job := s.runJob(selfReverting(s.service(1)))
	s.release(job, nomadtest.Crashing("v1"))
	s.eventually(func() error {
		if version := *s.liveJob(s.name).Version; version < 2 {
			return fmt.Errorf("the job is at version %d", version)
		}
		return nil
	})
	s.cli(1, "wait "+s.name, "late failed", "revision 1", "is rolled back to revision 0")
	s.cli(1, "wait "+s.name+" --revision 1", "late failed")
	s.cli(0, "wait "+s.name+" --revision 2", "is rolled back to revision 0")
}

func waitOnSlashedName(s scene) {
	job := s.service(1)
	s.ok(nomad.Run(s.ctx, job))
	s.cli(0, "wait team/api", "team/api succeeded", "revision 0")
	s.release(job, nomadtest.Healthy("v1"))
	s.cli(0, "wait edge/"+s.nomadNS+"/team/api", "team/api succeeded", "revision 1")
	d, err := nomad.WaitDeployment(s.ctx, job, api.DeploymentStatusSuccessful)
	s.ok(err)
	s.cli(0, "wait "+d.ID[:8], "team/api succeeded", "revision 1")
}

// runningCommand is a terminal command that the test does not wait for at once.
type runningCommand struct {
	w      *world
	output string
	// status is set before ended is closed.
	status int
	ended  chan struct{}
}

func (w *world) beginCommand(line string) *runningCommand {
	w.t.Helper()
	output, err := os.CreateTemp(w.t.TempDir(), "output")
	w.ok(err)
	defer output.Close()
	cmd := w.Command(w.ctx, strings.Fields(line)...)
	cmd.Stdout, cmd.Stderr = output, output
	w.ok(cmd.Start())
	c := &runningCommand{w: w, output: output.Name(), ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The status says as much.
		c.status = cmd.ProcessState.ExitCode()
		close(c.ended)
	}()
	return c
}

func (c *runningCommand) printed() string {
	text, err := os.ReadFile(c.output)
	c.w.ok(err)
	return string(text)
}

// prints waits until the command has printed text, and requires it to be still running.
func (c *runningCommand) prints(text string) {
	c.w.t.Helper()
	c.w.eventually(func() error {
		select {
		case <-c.ended:
			require.FailNow(c.w.t, "the command ended early", "%s(exit status %d)", c.printed(), c.status)
		default:
		}
		if printed := c.printed(); !strings.Contains(printed, text) {
			return fmt.Errorf("want %q in:\n%s", text, printed)
		}
		return nil
	})
}

// exits waits for the end, requires the status and all the texts, and returns what was printed.
func (c *runningCommand) exits(status int, texts ...string) string {
	c.w.t.Helper()
	<-c.ended
	printed := c.printed()
	require.Equal(c.w.t, status, c.status, printed)
	c.w.shows(printed, texts...)
	return printed
}
