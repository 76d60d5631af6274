package e2e

import (
	"fmt"
	"testing"

	"cloud.google.com/go/config/apiv1/configpb"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/infrastub"
	"github.com/rollcall/rollcall/test/rig"
)

func TestInfrastructureManagerStory(t *testing.T) {
	const location, password = "us-central1", "hunter2-of-the-database"
	w := newWorld(t)
	google, err := infrastub.Start()
	w.ok(err)
	t.Cleanup(google.Close)
	name := infrastub.Name(location, "network")
	deploy := func(n int) {
		google.Deploy(name, infrastub.Blueprint(fmt.Sprint("gs://blueprints/network.zip#10", n), "password", fmt.Sprint(password, n)))
	}
	deploy(0)
	google.Succeed(name)
	w.Env = append(w.Env, w.slack.SocketEnv()...)
	w.ok(w.Configure(w.slack.Section(), onCallMayAct, fmt.Sprintf(
		"clusters:\n  - {name: infra, inframanager: {project: %s, locations: [%s], endpoint: %q, poll: '@every 1s', poll_in_flight: 1s}}",
		infrastub.Project, location, google.Addr)))
	w.start()
	w.ask(rig.Viewer, "status network", "runs revision 0")

	// Revision 1 comes and goes at once, and revision 2 fails.
	deploy(1)
	google.Succeed(name)
	deploy(2)
	google.Step(name, configpb.DeploymentOperationMetadata_RUNNING_TF_APPLY)
	w.thread("network is rolling out", "revision 2", "input password changed", "running terraform apply")
	google.Fail(name, &configpb.TerraformError{ResourceAddress: "google_sql_user.app", ErrorDescription: "password " + password + "2 is too weak"})
	bad := w.thread("network failed", "google_sql_user.app: password … is too weak", "console.cloud.google.com", "[Roll back to 1]")
	w.cli(1, "wait network", "TerraformFailed")

	google.Edit(name, func(d *configpb.Deployment) { d.LockState = configpb.Deployment_LOCKED })
	w.press(rig.OnCall, bad.Root, "Roll back", "is locked")
	google.Edit(name, func(d *configpb.Deployment) { d.LockState = configpb.Deployment_UNLOCKED })
	preview := w.press(rig.OnCall, bad.Root, "Roll back", "from revision 2 to 1", "may destroy resources")
	w.press(rig.OnCall, preview, "Confirm", "started a rollback to revision 1")
	w.await("network", "3", rollout.Progressing)

	// The rollback ends while rollcall is down.
	w.Kill()
	google.Succeed(name)
	w.start()
	events := w.await("network", "3", rollout.Succeeded)
	require.Equal(t, []string{"1:succeeded", "2:failed", "3:succeeded"}, endings(events))
	require.Equal(t, "1", last(events).Restores)
	require.Equal(t, bad.Root.TS, w.thread("network is rolled back to revision 1").Root.TS)
	w.cli(0, "wait network", "rolled back to revision 1")
	w.ask(rig.Viewer, "history network", "3 succeeded", "2 failed", "1 succeeded", "0 succeeded")

	require.Equal(t, 1, google.Calls("UpdateDeployment"))
	require.Len(t, w.slack.Threads(rig.Channel), 2)
	require.Empty(t, w.slack.Refused())
	require.NotContains(t, fmt.Sprint(w.slack.Transcript(), w.Log(), events), password)
	require.NotContains(t, w.slack.Transcript(), "0 of 0")
}
