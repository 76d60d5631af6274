package inframanager

import (
	"encoding/json"
	"fmt"
	"testing"

	"cloud.google.com/go/config/apiv1/configpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/infrastub"
	"github.com/rollcall/rollcall/watchers"
)

func TestRollbackHappensOnceThoughItsAnswerIsLost(t *testing.T) {
	h := newHarness(t)
	h.broken()
	h.stub.Edit(name, func(d *configpb.Deployment) { d.Labels, d.TfVersion = map[string]string{"team": "net"}, "1.6.0" })
	known := knownFrom(h.observe(watchers.Known{}))
	action := h.prepare("0")
	require.Contains(t, action.Effects[1], "may destroy resources")
	require.Contains(t, action.Warnings[0], "Terraform 1.5.7")

	h.stub.Break("UpdateDeployment", infrastub.Fault{Code: codes.Unavailable, AfterEffect: true})
	require.NoError(t, h.Apply(t.Context(), action, "oncall"))
	d, revisions := h.stub.Deployment(name)
	require.Equal(t, []int{2, 3}, []int{h.stub.Calls("UpdateDeployment"), revisions})
	require.True(t, proto.Equal(pinned(0), d.GetTerraformBlueprint()))
	require.Equal(t, "net", d.GetLabels()["team"])

	h.reopen()
	h.stub.Step(name, configpb.DeploymentOperationMetadata_RUNNING_TF_APPLY)
	v := head(h.observe(known))
	require.Equal(t, []string{action.ToContent, "running terraform apply", "oncall"}, []string{v.Content, v.Progress.Note, v.Description.Origin.Actor})

	h.stub.Succeed(name)
	h.stub.Edit(name, func(d *configpb.Deployment) { d.Annotations = nil })
	applied, err := h.Applied(t.Context(), action)
	require.NoError(t, err)
	require.True(t, applied)
}

func TestAnOperationThatFailsWithNoRevisionIsReportedAfterARestart(t *testing.T) {
	h := newHarness(t)
	h.applied(pinned(0), pinned(1))
	known := knownFrom(h.observe(watchers.Known{}))
	h.stub.HoldRevisions()
	require.NoError(t, h.Apply(t.Context(), h.prepare("0"), "oncall"))
	h.stub.Reject(name, configpb.Deployment_ACTIVE, "the object for "+secret+"-0 is gone")

	h.reopen()
	stop := h.watch()
	o := h.observe(known)
	require.Equal(t, []string{"1:succeeded", "unnumbered:failed"}, course(o))
	require.Contains(t, head(o).Cause.Message, "the object for … is gone")

	stop()
	h.applied(pinned(2))
	require.Equal(t, []string{"2:succeeded"}, course(h.observe(knownFrom(o))))
}

func TestRollbackRefusals(t *testing.T) {
	external := pinned(0)
	external.ExternalValues = map[string]*configpb.ExternalValueSource{"vpc": {}}
	branch := &configpb.TerraformBlueprint{Source: &configpb.TerraformBlueprint_GitSource{GitSource: &configpb.GitSource{Repo: new("https://example.com/r.git"), Ref: new("main")}}}
	h := newHarness(t)
	h.applied(pinned(0), infrastub.Blueprint("gs://blueprints/network.zip"), branch, external)
	h.stub.Deploy(name, pinned(4))
	refuses := func(verb watchers.Verb, to, text string) {
		_, err := h.Prepare(t.Context(), watchers.Intent{Verb: verb, Workload: network, To: to})
		h.refused(err, text)
	}
	refuses(watchers.Rollback, "0", "is UPDATING")
	h.stub.Fail(name)
	for to, text := range map[string]string{"1": "#GENERATION", "2": "commit hash", "3": "other deployments", "4": "never applied", "9": "no revision 9"} {
		refuses(watchers.Rollback, to, text)
	}
	refuses(watchers.Pause, "", "no pause")

	action := h.prepare("0")
	for _, lock := range []configpb.Deployment_LockState{configpb.Deployment_LOCKED, configpb.Deployment_LOCKING, configpb.Deployment_UNLOCK_FAILED, 42} {
		h.stub.Edit(name, func(d *configpb.Deployment) { d.LockState = lock })
		refuses(watchers.Rollback, "0", "is locked")
		h.refused(h.Apply(t.Context(), action, "oncall"), "is locked")
	}
	h.stub.Edit(name, func(d *configpb.Deployment) { d.LockState = configpb.Deployment_UNLOCKED })
	h.applied(pinned(5))
	require.ErrorIs(t, h.Apply(t.Context(), action, "oncall"), watchers.ErrMoved)
	require.Zero(t, h.stub.Calls("UpdateDeployment"))
}

func TestOnlyACertainNoIsARefusal(t *testing.T) {
	h := newHarness(t)
	h.broken()
	action := h.prepare("0")
	answered := func(codes ...codes.Code) error {
		for _, code := range codes {
			h.stub.Break("UpdateDeployment", infrastub.Fault{Code: code, Message: "bad " + secret + "-0"})
		}
		return h.Apply(t.Context(), action, "oncall")
	}
	h.refused(answered(codes.PermissionDenied), "roles/iam.serviceAccountUser")
	h.refused(answered(codes.ResourceExhausted), "quota")
	h.refused(answered(codes.InvalidArgument), "bad …")
	require.ErrorIs(t, answered(codes.Aborted), watchers.ErrMoved)
	for _, err := range []error{answered(codes.Internal), answered(codes.Unavailable, codes.Aborted)} {
		require.ErrorContains(t, err, "no sure answer")
		require.NotErrorAs(t, err, new(watchers.Refusal))
		h.keepsSecret(err.Error())
	}
}

// plannedApply is the edit with which a plan deploys pinned(n).
func plannedApply(n int) watchers.Edit {
	return watchers.Edit{ID: rollout.Digest(fmt.Sprint(n)), Target: network, By: "oncall", Apply: json.RawMessage(fmt.Sprintf(
		`{"serviceAccount": %q, "labels": {"step%d": "x"}, "terraformBlueprint": {"gcsSource": %q, "inputValues": {"password": {"inputValue": "%s-%d"}}}}`,
		infrastub.ServiceAccount, n, pinned(n).GetGcsSource(), secret, n))}
}

func (h *harness) survey(e watchers.Edit) watchers.Standing {
	h.Helper()
	standing, err := h.Survey(h.Context(), e)
	require.NoError(h, err)
	h.keepsSecret(standing)
	return standing
}

func (h *harness) land(e watchers.Edit) watchers.Edit {
	h.Helper()
	standing := h.survey(e)
	require.True(h, standing.Needed && standing.Rolls && !standing.Landed)
	var err error
	e.Base = standing.Base
	e.Receipt, err = h.Edit(h.Context(), e)
	require.NoError(h, err)
	require.Contains(h, e.Receipt, "/operations/")
	return e
}

func TestAPlanCreatesUpdatesAndUndoes(t *testing.T) {
	h := newHarness(t)
	require.True(t, h.survey(plannedApply(0)).Gone)
	create := h.land(plannedApply(0))
	_, err := h.Edit(t.Context(), create)
	require.NoError(t, err)
	require.Equal(t, 1, h.stub.Calls("CreateDeployment", "UpdateDeployment"))
	require.False(t, h.survey(create).Steady)
	h.stub.Succeed(name)
	require.True(t, h.survey(create).Steady)

	again := plannedApply(0)
	again.ID = ""
	require.False(t, h.survey(again).Needed)
	_, err = h.Edit(t.Context(), plannedApply(1))
	require.ErrorIs(t, err, watchers.ErrMoved)
	_, err = h.Survey(t.Context(), watchers.Edit{Target: network, Undo: create.ID})
	h.refused(err, "deletes no deployment")

	update := h.land(plannedApply(1))
	h.stub.Fail(name, leaky)
	standing := h.survey(update)
	require.True(t, standing.Landed && !standing.Steady && h.survey(create).Landed)
	require.Len(t, standing.Labels, 2)

	h.land(watchers.Edit{ID: rollout.Digest("undo"), Target: network, Undo: update.ID})
	d, _ := h.stub.Deployment(name)
	require.True(t, proto.Equal(pinned(0), d.GetTerraformBlueprint()))
}

func TestAPlanFollowsItsOperationWithOrWithoutTheReceipt(t *testing.T) {
	h := newHarness(t)
	h.applied(pinned(0))
	h.stub.HoldRevisions()
	e := h.land(plannedApply(1))
	require.Empty(t, h.survey(e).Fault)
	h.stub.Reject(name, configpb.Deployment_ACTIVE, "no such object")
	for _, e.Receipt = range []string{e.Receipt, ""} {
		standing := h.survey(e)
		require.Contains(t, standing.Fault, "no such object")
		require.False(t, standing.Steady)
	}
}

func TestBadEditsAreRefused(t *testing.T) {
	h := newHarness(t)
	for apply, text := range map[string]string{
		`{"blueprint": 1}`: `unknown field "blueprint"`, `{"quotaValidation": "` + secret + `"}`: "not a Deployment",
		`{"state": "ACTIVE"}`: "cannot set state", `{}`: "give serviceAccount",
	} {
		_, err := h.Survey(t.Context(), watchers.Edit{Target: network, Apply: json.RawMessage(apply)})
		h.refused(err, text)
	}
	_, err := h.Survey(t.Context(), watchers.Edit{Target: network, Remove: true})
	h.refused(err, "can only be applied")
}
