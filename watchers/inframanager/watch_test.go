package inframanager

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/config/apiv1/configpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/contract"
	"github.com/rollcall/rollcall/test/infrastub"
	"github.com/rollcall/rollcall/watchers"
)

func TestContract(t *testing.T) {
	h := newHarness(t)
	h.schedule = often{}
	h.stub.LimitPages(2)
	step := func(do func()) contract.Step { return func(context.Context) error { do(); return nil } }
	contract.Run(t, contract.Fixture{
		Platform: h.platform, Workload: network, Rollback: true,
		Create: step(func() { h.applied(pinned(0)) }),
		Change: step(func() { h.stub.Deploy(name, pinned(1)) }),
		Break:  step(func() { h.stub.Fail(name, leaky) }),
		Finish: step(func() { h.applied(pinned(2)) }),
		Delete: step(func() { h.stub.Delete(name) }),
	})
}

func TestRevisionsBetweenPollsAreAllJudgedInOrder(t *testing.T) {
	h := newHarness(t)
	h.stub.LimitPages(3)
	for n := range 9 {
		h.applied(pinned(n))
	}
	h.stub.Deploy(name, pinned(9))
	known := knownFrom(h.observe(watchers.Known{}))

	h.stub.Deploy(name, pinned(10))
	h.stub.Fail(name, leaky, leaky)
	h.applied(pinned(11))
	o := h.observe(known)
	require.Equal(t, []string{"9:progressing", "10:failed", "11:succeeded"}, course(o))
	require.Equal(t, "TerraformFailed", o.Verdicts[1].Cause.Reason)
	require.Regexp(t, `^google_sql_user.app\[…\] \(HTTP 400\): Error creating user: password … is too weak \(and 1 more\); logs: https://console.cloud.google.com/`, o.Verdicts[1].Cause.Message)
	require.Equal(t, []rollout.Change{
		{Field: "source", Op: rollout.Modified, From: "gs://blueprints/network.zip#110", To: "gs://blueprints/network.zip#111"},
		{Field: "input", Name: "password", Op: rollout.Modified},
	}, head(o).Description.Changes)
}

func TestFirstSightKeepsTheLastGoodRevisionHoweverOld(t *testing.T) {
	h := newHarness(t)
	h.applied(pinned(0))
	for n := range 30 {
		h.stub.Deploy(name, pinned(n+1))
		h.stub.Fail(name)
	}
	steps := course(h.observe(watchers.Known{}))
	require.Len(t, steps, firstSightRevisions+1)
	require.Equal(t, []string{"0:succeeded", "11:failed"}, steps[:2])
}

func TestAnUpdateWithNoRevisionYetIsNotAccountedFor(t *testing.T) {
	h := newHarness(t)
	h.applied(pinned(0))
	known := knownFrom(h.observe(watchers.Known{}))
	h.stub.HoldRevisions()
	h.stub.Deploy(name, pinned(1))
	require.Zero(t, h.observe(known).Version.Generation)

	h.stub.Step(name, configpb.DeploymentOperationMetadata_RUNNING_TF_PLAN)
	o := h.observe(known)
	version, err := h.Head(t.Context(), network)
	require.NoError(t, err)
	require.Equal(t, version, o.Version)
	require.Equal(t, "running terraform plan", head(o).Progress.Note)
}

func TestPollingIsFastOnlyWhileSomethingIsInFlight(t *testing.T) {
	h := newHarness(t)
	h.stub.Deploy(name, pinned(0))
	h.watch()
	h.until(func() bool { return len(h.changes) >= 3 })
	known := knownFrom(h.observe(watchers.Known{}))
	h.observe(known)
	require.Equal(t, 1, h.stub.Calls("ListOperations"), "the operation is sought once, and then read by name")

	h.stub.Succeed(name)
	h.until(func() bool { e, _ := h.locations[here].recall(network.Name); return !e.busy() })
	require.Equal(t, rollout.Succeeded, head(h.observe(known)).State)
	e, _ := h.locations[here].recall(network.Name)
	changed, inFlight := h.locations[here].absorb(map[string]deployment{e.id: e.deployment}, true)
	require.Empty(t, changed)
	require.False(t, inFlight)
}

func TestAPartialListIsNoDeletion(t *testing.T) {
	h := newHarness(t)
	h.stub.LimitPages(1)
	h.applied(pinned(0))
	h.watch()
	known := knownFrom(h.observe(watchers.Known{}))

	h.stub.SetUnreachable(here, true)
	h.Relist()
	h.until(func() bool { return h.sights[len(h.sights)-1] != nil })
	h.locked(func() {
		require.ErrorContains(t, h.sights[len(h.sights)-1], "cannot reach "+infrastub.Parent(here))
		require.Equal(t, []rollout.Workload{network}, h.lists[here])
	})
	require.False(t, h.observe(known).Gone)
	_, err := h.Observe(t.Context(), network, watchers.Known{})
	require.ErrorContains(t, err, "Unavailable")

	h.stub.Delete(name)
	h.stub.SetUnreachable(here, false)
	h.until(func() bool { return h.sights[len(h.sights)-1] == nil && len(h.lists[here]) == 0 })
	require.True(t, h.observe(known).Gone)
}

func TestMissingRightsAreNamed(t *testing.T) {
	h := newHarness(t)
	denied := infrastub.Fault{Code: codes.PermissionDenied, Message: "denied"}
	h.stub.Break("ListDeployments", denied)
	h.watch()
	h.until(func() bool { return slices.Contains(h.sights, nil) })
	h.locked(func() { require.ErrorContains(t, h.sights[0], "roles/config.viewer") })

	h.stub.Break("ListOperations", denied)
	rights, err := h.Rights(t.Context())
	require.NoError(t, err)
	require.Contains(t, rights[0].Lack, "roles/config.viewer")
}

func TestAFullLocationStaysWithinItsQuota(t *testing.T) {
	h := newHarness(t)
	reads, writes := newMetered(nil).budget, newWriteBudget()
	require.Less(t, reads.Burst()+int(reads.Limit()*60), infrastub.RequestsPerMinute)
	require.Less(t, writes.Burst()+int(writes.Limit()*60), infrastub.MutationsPerMinute)
	for n := range infrastub.MaxDeployments {
		name := infrastub.Name(here, fmt.Sprint("d", n))
		h.stub.Deploy(name, pinned(0))
		h.stub.Succeed(name)
	}
	h.watch()
	require.Len(t, h.lists[here], infrastub.MaxDeployments)
	require.Equal(t, 4+1, h.stub.Calls("ListDeployments"), "four pages here, and one there")

	// What is recorded as healthy costs nothing, even just after a start.
	for _, w := range h.lists[here] {
		e, _ := h.locations[here].recall(w.Name)
		_, err := h.Observe(t.Context(), w, watchers.Known{Life: e.version().Life, Key: "r-0", State: rollout.Succeeded, Described: true})
		require.NoError(t, err)
	}
	require.Zero(t, h.stub.Calls("GetDeployment", "ListRevisions"))

	// A first sight costs one request each. Unpaced, two of them would pass the quota.
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	for _, w := range slices.Concat(h.lists[here], h.lists[here]) {
		_, _ = h.Observe(ctx, w, watchers.Known{})
	}
	require.Less(t, h.stub.Calls("GetDeployment", "ListRevisions"), 120)
	require.Zero(t, h.stub.Calls(infrastub.OverQuota))
}

func TestInspecting(t *testing.T) {
	h := newHarness(t)
	h.broken()
	instances, err := h.Instances(t.Context(), network, "1")
	require.NoError(t, err)
	require.Equal(t, []string{"google_sql_user.app[…]", "failed", "reconciled"}, []string{instances[0].ID, instances[0].Status, instances[1].Status})
	logs, err := h.Logs(t.Context(), network, "1", 30)
	require.NoError(t, err)
	require.Contains(t, logs.Text, "is too weak\ngs://")
	h.keepsSecret(logs)
	_, err = h.Logs(t.Context(), network, "0", 30)
	h.refused(err, "no Terraform errors")
}
