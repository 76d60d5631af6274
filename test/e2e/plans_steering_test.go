package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/rig"
)

const gatedPlans = `plans:
  - name: nodes
    params: {version: {pattern: 'v\d[\w-]*'}}
    steps:
      - targets: [a, b]
        image: shop/node:${version}
        gate: {url: "http://gate/health", expect: 'body.status == "green"', every: 5s}
  - name: rival
    steps: [{targets: [b], scale: 2}]`

func (p *planWorld) turn(colour string) {
	p.set(func() { p.health = func() string { return fmt.Sprintf(`{"status":%q}`, colour) } })
}

func TestARunIsHeldStoppedRetriedAndRolledBackInOneThread(t *testing.T) {
	p := newPlanWorld(t)
	p.deploy(kubetest.Deployment("a", 1, "shop/node:v1"))
	p.deploy(kubetest.Deployment("b", 1, "shop/node:v1"))
	p.turn("yellow")
	p.servePlans(gatedPlans)
	p.ask(rig.Viewer, "plan list", "2 plans", "/rollout plan run nodes version=VERSION")
	p.ask(rig.Viewer, "plan run nodes version=v2", "not allowed plan on prod/")
	p.ask(rig.OnCall, "plan run nodes version=latest", "does not match")

	p.press(rig.OnCall, p.ask(rig.OnCall, "plan run nodes version=v2-hold"), "Confirm run", "oncall started plan nodes")
	held := p.thread("Plan nodes is held", `body.status == "green" is false`, `{"status":"yellow"}`)
	p.ask(rig.OnCall, "plan run rival", "also a target of plan nodes")
	p.ask(rig.OnCall, "plan resume", "not paused but held")
	p.press(rig.OnCall, p.press(rig.OnCall, held.Root, "Pause"), "Confirm pause")
	p.turn("green")
	paused := p.thread("Plan nodes is paused")
	require.Empty(t, p.written())

	// A freeze that begins during a run holds it.
	p.cli(0, "freeze prod --for 1h sale --yes")
	p.press(rig.OnCall, p.press(rig.OnCall, paused.Root, "Resume"), "Confirm resume")
	p.thread("Plan nodes is held", "a change freeze covers a: sale")
	p.cli(0, "unfreeze prod --yes")
	p.thread("Plan nodes is running", "revision 2 is rolling out")

	kube.Kubelet.SetBehaviour(p.kubeNS, "shop/node:v2-hold", kubetest.OOM)
	failed := p.thread("Plan nodes failed", "OOMKilled: a, revision 2", "Written, but not seen to succeed: set a to shop/node:v2-hold. Not done: 1 step.")
	p.press(rig.OnCall, p.press(rig.OnCall, failed.Root, "Retry", "set b to"), "Confirm retry")
	again := p.thread("Plan nodes failed", "run 2")
	p.press(rig.OnCall, failed.Root, "Roll back", "has run again since run 1")

	// What failed may be what closed the gate, so it is undone regardless.
	p.turn("red")
	p.press(rig.OnCall, p.press(rig.OnCall, again.Root, "Roll back", "set a to shop/node:v1, without the gate", "now shop/node:v2-hold"), "Confirm rollback")
	p.inThread("Plan nodes has rolled back run 2", "oncall paused plan nodes")
	p.runs("a", "shop/node:v1", 1)
	require.Equal(t, []string{"PATCH a", "PATCH a"}, p.written())
	require.Len(t, p.slack.Threads(rig.Channel), 1)
	require.Empty(t, p.slack.Refused())
	p.await("nodes", "3", rollout.Succeeded)
	p.cli(0, "audit a", "set a to shop/node:v1", "plan nodes, run 3", "applied")
	metrics, err := p.Get(p.ctx, "/metrics")
	p.ok(err)
	p.shows(metrics, `rollcall_plan_writes_total{action="image",outcome="applied",plan="nodes"} 2`, `rollcall_state_changes_total{cluster="plans",state="failed"} 2`)
}

func TestAPlanObeysApprovalsFreezesAndReadOnlyClusters(t *testing.T) {
	p := newPlanWorld(t)
	p.deploy(kubetest.Deployment("a", 1, "shop/node:v1"))
	p.deploy(kubetest.Deployment("b", 1, "shop/node:v1"))
	p.runJob(nomadtest.Service(p.nomadNS, "job", 1, nomadtest.Healthy("v0")))
	p.sections[0] = strings.Replace(p.sections[0], "name: staging,", "name: staging, read_only: true,", 1)
	p.sections[2] = fmt.Sprintf("access:\n  - {users: [%s], allow: [plan], match: {name: a}}\n  - {users: [%[1]s, %s], allow: [plan], approval: true}", rig.OnCall, rig.Second)
	p.servePlans(gatedPlans + `
  - {name: locked, steps: [{targets: [job], scale: 2}]}
  - {name: long, steps: [{targets: [` + strings.Repeat("a, ", 80) + `b], image: "registry.example/a-team/a-project/node:v2"}]}
  - {name: typo, steps: [{targets: [a], patch: {spec: {replcas: 2}}}]}`)

	p.cli(1, "plan run locked --yes", "staging is read-only")
	p.cli(1, "plan run typo --yes", "nothing was changed", "names a field that deployments do not have")
	p.ask(rig.OnCall, "plan run long", "more steps than Slack can show")
	p.cli(0, "freeze prod --for 1h sale --yes")
	p.cli(1, "plan run nodes version=v2 --yes", "change freeze covers a: sale")
	p.cli(0, "unfreeze prod --yes")

	asked := p.press(rig.OnCall, p.ask(rig.OnCall, "plan run nodes version=v2", "A second person"), "Confirm", "needs a second person's approval")
	p.press(rig.Second, asked, "Confirm and approve", "approved by second")
	p.thread("Plan nodes is held")
	p.cli(0, "plan abort --yes", "Nothing was changed.")
	p.cli(0, "plan status", "was aborted", "rollcall plan retry nodes")
	require.Empty(t, p.written())

	// A run outlasts its plan's place in the configuration.
	p.cli(0, "plan retry nodes --yes --detach", "rollcall wait plan/nodes")
	p.ok(p.Stop())
	p.turn("green")
	p.servePlans("")
	p.cli(0, "wait plan/nodes", "Plan nodes succeeded")
	require.Equal(t, []string{"PATCH a", "PATCH b"}, p.written())
}

func TestOnlyWhatIsDownPassesAClosedGate(t *testing.T) {
	p := newPlanWorld(t)
	for _, name := range []string{"a", "b", "c"} {
		_, err := kube.Create(p.ctx, p.kubeNS, unthreaded(kubetest.Deployment(name, 1, "shop/node:v1-crash")))
		p.ok(err)
	}
	p.deploy(kubetest.Deployment("up", 1, "shop/node:v1"))
	p.turn("red")
	p.servePlans(`plans:
  - name: all
    steps:
      - {targets: [a, b], image: "shop/node:v2-hold", at_once_if_down: true, gate: &green {url: "http://gate", expect: 'body.status == "green"', every: 5s}}
  - name: each
    steps:
      - {targets: [c, up], image: "shop/node:v2", bypass_if_down: true, gate: *green, timeout: 1h}`)

	// Both are written while neither has become ready.
	p.cli(0, "plan run all --yes --detach", "all are changed at once")
	p.await("a", "2", rollout.Progressing)
	p.await("b", "2", rollout.Progressing)
	kube.Kubelet.SetBehaviour(p.kubeNS, "shop/node:v2-hold", kubetest.Healthy)
	p.cli(0, "wait plan/all", "succeeded")

	p.cli(0, "plan run each --yes --detach", "bypasses the gate")
	p.await("each", "1", rollout.Paused)
	p.cli(0, "plan status each", "is held", "✅ set c to shop/node:v2", `last answer: {"status":"red"}`)
	require.Equal(t, []string{"PATCH a", "PATCH b", "PATCH c"}, p.written())
}

func TestAPlanEditsNomadJobs(t *testing.T) {
	p := newPlanWorld(t)
	job := nomadtest.Service(p.nomadNS, "db", 1, nomadtest.Healthy("v0"))
	// No driver here runs images, so the group that has one has no allocations.
	job.AddTaskGroup(api.NewTaskGroup("idle", 0).AddTask(api.NewTask("side", "docker").SetConfig("image", "shop/side:v1")))
	p.runJob(job)
	p.runJob(nomadtest.Service(p.nomadNS, "surplus", 1, nomadtest.Healthy("v0")))
	p.servePlans(`plans:
  - name: db
    steps:
      - {targets: [db], check: {from: v1, to: v2}}
      - {targets: [db], part: web, scale: 0}
      - {targets: [db], image: "shop/side:v2"}
      - {targets: [db], patch: {TaskGroups: [{Name: web, Tasks: [{Name: app, Env: {MODE: fast}}]}]}}
      - {targets: [db], part: web, scale: restore}
      - {targets: [db], part: web, scale: 2}
      - {targets: [surplus], remove: true}`)

	p.cli(0, "plan run db --yes", "Plan db succeeded")
	live := p.liveJob("db")
	web := live.LookupTaskGroup("web")
	require.Equal(t, []any{2, "fast", "raw_exec", "shop/side:v2"}, []any{*web.Count, web.Tasks[0].Env["MODE"], web.Tasks[0].Driver, live.LookupTaskGroup("idle").Tasks[0].Config["image"]})
	require.Equal(t, "dead", *p.liveJob("surplus").Status)
	require.Len(t, p.written(), 6)
}

func TestAPlanRollsAStuckStatefulSetBackToItsLastGoodImage(t *testing.T) {
	p := newPlanWorld(t)
	db := p.deploy(kubetest.StatefulSet("db", 2, "shop/db:v1"))
	p.servePlans(`plans: [{name: up, params: {to: {}}, steps: [{targets: [db], image: "shop/db:${to}"}]}]`)
	p.cli(1, "plan run up to=v2-crash --yes", "CrashLoopBackOff")
	p.cli(1, "plan run up to=v3-oom --yes", "deletes db-1", "OOMKilled")
	p.cli(0, "plan rollback up --yes", "set db to shop/db:v1", "deletes db-1", "has rolled back run 2")
	p.ok(db.WaitRolledOut(p.ctx))
	p.cli(0, "history plan/up", "undoes run 2")
}

func TestARunStopsIfTheOutageThatItSkippedIsNeededAfterAll(t *testing.T) {
	p := newPlanWorld(t)
	web := p.deploy(kubetest.Deployment("web", 1, "shop/web:v2"))
	p.servePlans(`plans:
  - name: offline
    steps:
      - {targets: [web], scale: 0}
      - {targets: [web], patch: {spec: {template: {spec: {containers: [{name: app, image: "shop/web:v2"}]}}}}}
      - {targets: [web], scale: restore}`)
	preview := p.ask(rig.OnCall, "plan run offline", "nothing is left to do", "sets spec.template.spec.containers[app].image")
	p.ok(web.SetImage(p.ctx, "shop/web:v3"))
	p.press(rig.OnCall, preview, "Confirm", "started")
	p.cli(1, "wait plan/offline", "web has changed since the preview")
	require.Empty(t, p.written())
}
