package nomadtest

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/test/tools"
)

func start(t *testing.T, opts Options) *Agent {
	t.Helper()
	a, err := Start(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, a.Stop()) })
	return a
}

func TestTasksRunAndEndWithTheAgent(t *testing.T) {
	t.Setenv("NOMAD_REGION", "elsewhere")
	ctx, a := t.Context(), start(t, Options{})
	namespace, err := a.Namespace(ctx)
	require.NoError(t, err)

	pidFile := filepath.Join(t.TempDir(), "pids")
	service := Service(namespace, "web", 1, Script("echo $$,$PPID >"+pidFile+"; ")+Healthy("v1"))
	jobs := map[*api.Job]string{
		service:                                  api.DeploymentStatusSuccessful,
		System(namespace, "logs", Healthy("v1")): api.DeploymentStatusSuccessful,
		FailFast(Service(namespace, "bad", 1, Crashing("v1"))): api.DeploymentStatusFailed,
	}
	for job := range jobs {
		require.NoError(t, a.Run(ctx, job))
	}
	for job, status := range jobs {
		_, err := a.WaitDeployment(ctx, job, status)
		require.NoError(t, err)
	}
	out, err := a.CLI(ctx, "job", "status", "-namespace", namespace, "web")
	require.NoError(t, err)
	assert.Contains(t, out, "Deployment completed successfully")

	pids, err := os.ReadFile(pidFile)
	require.NoError(t, err)
	taskOrExecutorRuns := func() bool {
		states, _ := tools.Output(exec.Command("ps", "-o", "stat=", "-p", strings.TrimSpace(string(pids))))
		return slices.ContainsFunc(strings.Fields(states), func(state string) bool { return state[0] != 'Z' })
	}
	require.True(t, taskOrExecutorRuns())
	require.NoError(t, a.Stop())
	assert.NoDirExists(t, a.dir)
	require.NoError(t, tools.Poll(ctx, func(context.Context) error {
		if taskOrExecutorRuns() {
			return errors.New("the task or its executor outlived the agent")
		}
		return nil
	}))
}

func TestRegionsShareACLsAndTLS(t *testing.T) {
	east := start(t, Options{Region: "east", ACL: true, TLS: true})
	west := start(t, Options{Region: "west", Join: east})
	regions, err := west.Client.Regions().List()
	require.NoError(t, err)
	assert.Equal(t, []string{"east", "west"}, regions)

	namespace, err := west.Namespace(t.Context())
	require.NoError(t, err)
	token, err := east.CreateToken(t.Context(), `namespace "`+namespace+`" { policy = "read" }`)
	require.NoError(t, err)
	_, _, err = east.Client.Jobs().List(&api.QueryOptions{Namespace: namespace, AuthToken: token.SecretID})
	require.NoError(t, err)
	_, _, err = east.Client.Jobs().List(&api.QueryOptions{AuthToken: token.SecretID})
	require.ErrorContains(t, err, "Permission denied")

	config := east.Config()
	config.TLSConfig = &api.TLSConfig{CACert: east.TLS.CACert}
	uncertified, err := api.NewClient(config)
	require.NoError(t, err)
	_, err = uncertified.Regions().List()
	require.Error(t, err)
}
