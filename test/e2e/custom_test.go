package e2e

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/customtest"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/rig"
)

const customSecret = "hunter2-of-the-database"

// documentedRoles returns the rules of each role in docs/kubernetes.md, by its name without "rollcall-".
func (w *world) documentedRoles() map[string][]rbacv1.PolicyRule {
	page, err := os.ReadFile("../../docs/kubernetes.md")
	w.ok(err)
	documented := map[string][]rbacv1.PolicyRule{}
	for _, match := range documentedRole.FindAllSubmatch(page, -1) {
		var role rbacv1.ClusterRole
		w.ok(yaml.UnmarshalStrict(match[2], &role))
		documented[string(match[1])] = role.Rules
	}
	return documented
}

// grant leaves rollcall only the documented roles, in the test's namespace.
func (w *world) grant(roles ...string) {
	var rules []rbacv1.PolicyRule
	for _, name := range roles {
		rules = append(rules, w.documentedRoles()[name]...)
	}
	var err error
	w.kubeconfig, err = kube.KubeconfigFor(w.ctx, rules, w.kubeNS)
	w.ok(err)
}

func TestArgoRolloutStory(t *testing.T) {
	w := newWorld(t)
	w.ok(customtest.Rollouts.Install(w.ctx, kube))
	w.grant("watch", "act", "logs", "watch-custom", "act-custom")
	web, err := customtest.StartCanary(t, kube, w.kubeNS, "web", "shop/web:v1", 2, "[{setWeight: 20}, {pause: {}}, {setWeight: 50}, {pause: {}}]")
	w.ok(err)
	w.serve(onCallMayAct)
	w.cli(0, "wait ro/web")

	// Two people confirm a promotion at the same pause, and it passes one step.
	w.ok(web.Ship(w.ctx, "shop/web:v2", customSecret))
	canary := w.thread("revision 2", "v1 → v2", "env +KEY", "canary weight 20%", "⏸️ wait for promotion", "[Promote]")
	first := w.press(rig.OnCall, canary.Root, "Promote", "step 2 of 4", "next waits for promotion at step 4, at 50%")
	second := w.press(rig.Second, canary.Root, "Promote", "step 2 of 4")
	w.press(rig.OnCall, first, "Confirm", "promoted revision 2")
	w.thread("revision 2", "canary weight 50%", "✅ set weight to 50%", "[Promote]")
	afresh := w.press(rig.Second, second, "Confirm", "changed", "step 4 of 4", "goes on to 100%")
	w.ask(rig.Viewer, "status web --verbose", "canary weight 50%", "⏸️ wait for promotion", "Running")
	w.press(rig.Second, afresh, "Confirm", "promoted revision 2")
	w.cli(0, "wait web", "succeeded", "revision 2")
	w.ask(rig.OnCall, "promote web", "no update to promote")

	// Someone aborts a healthy canary, retries it with Argo's own tool, and its analysis fails.
	w.ok(web.Patch(w.ctx, "spec: {strategy: {canary: {steps: [{setWeight: 20}, {analysis: {}}]}}}"))
	w.ok(web.Ship(w.ctx, "shop/web:v3", customSecret))
	w.thread("revision 3", "🔵 analysis")
	w.ask(rig.OnCall, "promote web", "skips no step")
	w.cli(0, "abort web --yes", "aborted revision 3")
	w.await("web", "3", rollout.Cancelled)
	w.ok(web.SetStatus(w.ctx, customtest.Fields{"abort": false}))
	w.await("web", "3", rollout.Progressing)
	web.FailAnalysis(`Metric "success-rate" assessed Error due to consecutiveErrors (5) > consecutiveErrorLimit (4): "Error Message: token ` + customSecret + `"`)
	bad := w.thread("web failed", "AnalysisFailed", `Metric "success-rate" assessed Error`, "[Roll back to 2]")
	w.cli(1, "wait web", "AnalysisFailed")
	w.press(rig.OnCall, w.press(rig.OnCall, bad.Root, "Roll back", "from revision 3 to 2", "shop/web:v3 → shop/web:v2", "takes no steps"), "Confirm", "started a rollback")
	require.Equal(t, bad.Root.TS, w.thread("web is rolled back to revision 2", "by oncall").Root.TS)

	// A fault in the canary's pods is told as a Deployment's is.
	w.ok(web.Ship(w.ctx, "shop/web:v5-crash", customSecret))
	crashing := w.thread("web is failing", "CrashLoopBackOff", "1 of 1 new pod", "❌ set weight to 20%")
	w.press(rig.OnCall, w.press(rig.OnCall, crashing.Root, "Abort", "stable revision"), "Confirm", "aborted revision 5")
	events := w.await("web", "5", rollout.Failed)
	require.Equal(t, "CrashLoopBackOff", last(events).Cause.Reason)
	w.ask(rig.Viewer, "history web", "5 failed", "3 failed", "3 cancelled", "2 succeeded")
	w.cli(0, "check", "✓ cluster prod, rights to watch (rollout)", "✓ cluster prod, rights to act (rollout)")

	object, err := web.Get(w.ctx)
	w.ok(err)
	require.Contains(t, object.GetAnnotations()["rollcall/steered"], "abort of revision 5 by oncall")
	require.NotContains(t, fmt.Sprint(object.Object["spec"]), "rollouts-pod-template-hash")
	require.Empty(t, w.slack.Refused())
	require.NotContains(t, fmt.Sprint(w.slack.Transcript(), w.Log(), events), customSecret)
}

func TestOpenEBSUpgradeStory(t *testing.T) {
	w := newWorld(t)
	w.ok(customtest.UpgradeTasks.Install(w.ctx, kube))
	w.grant("watch", "act", "logs", "watch-custom", "act-custom")
	w.serve(onCallMayAct)
	task, err := customtest.StartUpgrade(w.ctx, kube, w.kubeNS, "pvc-1")
	w.ok(err)
	w.ok(errors.Join(task.Begin(w.ctx, "PRE_UPGRADE"), task.Pass(w.ctx), task.Begin(w.ctx, "REPLICA_UPGRADE")))
	w.thread("is rolling out", "1.12.0 → 2.0.0", "✅ pre-upgrade", "🔵 replica upgrade", "▫️ target upgrade", "▫️ verify")

	w.ok(task.Fail(w.ctx, "failed to patch replica deployment", "context deadline exceeded"))
	bad := w.thread("is failing", "ReplicaUpgradeFailed", "failed to patch replica deployment: context deadline exceeded", "❌ replica upgrade", "no rollback")
	require.NotContains(t, bad.Root.Visible(), "[Roll back")
	w.ask(rig.OnCall, "rollback utask/"+task.Name, "an OpenEBS upgrade has no rollback")

	// The next attempt ends while rollcall is down.
	w.Kill()
	w.ok(task.Retry(w.ctx))
	for _, step := range []string{"PRE_UPGRADE", "REPLICA_UPGRADE", "TARGET_UPGRADE", "VERIFY"} {
		w.ok(errors.Join(task.Begin(w.ctx, step), task.Pass(w.ctx)))
	}
	w.ok(task.End(w.ctx, "Success"))
	w.start()
	require.Equal(t, []string{"2.0.0:progressing", "2.0.0:failing", "2.0.0:succeeded"}, course(w.await(task.Name, "2.0.0", rollout.Succeeded)))
	require.Equal(t, bad.Root.TS, w.thread("succeeded", "✅ verify").Root.TS)
	w.cli(0, "wait "+task.Name, "succeeded")
	w.ask(rig.Viewer, "history "+task.Name, "2.0.0 succeeded")

	quiet, err := customtest.StartUpgrade(w.ctx, kube, w.kubeNS, "pvc-2")
	w.ok(err)
	quiet.Ago = time.Hour
	w.ok(errors.Join(quiet.SetStatus(w.ctx, customtest.Fields{"startTime": nil}), quiet.Begin(w.ctx, "VERIFY")))
	w.thread("pvc-2 is failing", "Stalled", "no progress for 10 min, stuck at verify")
	require.Len(t, w.slack.Threads(rig.Channel), 2)
	require.Empty(t, w.slack.Refused())
}

var documentedResources = regexp.MustCompile("(?s)\n      resources:\n.*?```")

// The CRD comes after rollcall has started, and the settings are those of docs/platforms.md.
func TestHelmReleaseStory(t *testing.T) {
	w := newWorld(t)
	page, err := os.ReadFile("../../docs/platforms.md")
	w.ok(err)
	w.Env = append(w.Env, w.slack.SocketEnv()...)
	w.ok(w.Configure(w.slack.Section(), onCallMayAct, "routes: [{channels: ["+rig.Channel+"], match: {kind: HelmRelease}}]",
		fmt.Sprintf("clusters:\n  - name: prod\n    kubernetes:\n      kubeconfig: %q\n      namespaces: [%s]%s",
			w.kubeconfig, w.kubeNS, strings.TrimSuffix(documentedResources.FindString(string(page)), "```"))))
	w.start()
	w.cli(0, "check", "no kind HelmRelease")

	w.ok(customtest.HelmReleases.Install(w.ctx, kube))
	release, err := customtest.InstallRelease(w.ctx, kube, w.kubeNS, "web", "6.5.0")
	w.ok(err)
	w.await("web", "6.5.0#1", rollout.Succeeded)

	// Until Flux takes up a change, wait does not settle for the release before.
	w.ok(release.Change(w.ctx, "6.5.1", customSecret))
	w.cli(3, "wait helmrelease/web --timeout 1s")
	w.ok(release.Begin(w.ctx))
	w.thread("web is rolling out", "revision 6.5.1#2")
	w.ok(release.Fail(w.ctx, "password "+customSecret+" is too weak", false))
	w.thread("web is failing", "UpgradeFailed", "podinfo@6.5.1: password … is too weak")
	w.ok(release.Fail(w.ctx, "context deadline exceeded", true))
	bad := w.thread("web failed", "context deadline exceeded")
	require.NotContains(t, bad.Root.Visible(), "[Roll back")
	w.cli(1, "wait web", "UpgradeFailed")
	w.ask(rig.OnCall, "rollback web", "change it at its source")

	w.ok(errors.Join(release.Change(w.ctx, "6.5.2", customSecret), release.Begin(w.ctx)))
	w.ask(rig.Viewer, "status web", "web")
	w.await("web", "6.5.2#3", rollout.Progressing)
	w.ok(customtest.HelmReleases.Remove(w.ctx, kube))
	events := w.await("web", "6.5.2#3", rollout.Cancelled)
	require.Equal(t, []string{"6.5.0#1:succeeded", "6.5.1#2:failing", "6.5.1#2:failed", "6.5.2#3:cancelled"}, endings(events))
	w.ok(w.WaitReady(w.ctx))
	require.NotContains(t, fmt.Sprint(w.slack.Transcript(), w.Log(), events), customSecret)
}

func TestACustomKindWithoutRightsStopsNothing(t *testing.T) {
	w := newWorld(t)
	w.ok(customtest.Rollouts.Install(w.ctx, kube))
	w.grant("watch")
	w.serve()
	w.deploy(kubetest.Deployment("web", 1, "shop/web:v1"))
	w.await("web", "1", rollout.Succeeded)
	require.Equal(t, 1, strings.Count(w.Log(), "may not list and watch rollouts"))
	w.cli(0, "check", "rights to watch (rollout): rollcall may not list rollouts")
}
