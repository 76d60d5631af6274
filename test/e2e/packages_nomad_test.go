package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/slackstub"
	"github.com/rollcall/rollcall/test/tools"
)

const nomadFiles = "../../deploy/nomad/"

// serveRelease offers the binary as a release's page does, and returns the URL and the archive's sum.
func (w *world) serveRelease() (url, sum string) {
	program, err := os.ReadFile(binary)
	w.ok(err)
	var archive bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&archive, gzip.NoCompression)
	w.ok(err)
	files := tar.NewWriter(zipped)
	w.ok(errors.Join(files.AddFS(fstest.MapFS{"rollcall": {Data: program, Mode: 0o755}}), files.Close(), zipped.Close()))

	name := fmt.Sprintf("rollcall_%s_%s.tar.gz", runtime.GOOS, runtime.GOARCH)
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{name: {Data: archive.Bytes()}}))
	w.t.Cleanup(server.Close)
	return server.URL, fmt.Sprintf("%x", sha256.Sum256(archive.Bytes()))
}

// stopNomadJob waits for the task to end, since an agent that stops meanwhile leaves its executor running.
func (w *world) stopNomadJob() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	_, _, err := nomad.Client.Jobs().Deregister("rollcall", false, &api.WriteOptions{Namespace: w.nomadNS})
	w.ok(err)
	var allocations []*api.AllocationListStub
	w.ok(tools.Poll(ctx, func(context.Context) (err error) {
		allocations, _, err = nomad.Client.Jobs().Allocations("rollcall", true, &api.QueryOptions{Namespace: w.nomadNS})
		for _, allocation := range allocations {
			if allocation.ClientStatus == api.AllocClientStatusRunning {
				return errors.New("rollcall still runs")
			}
		}
		return err
	}))
	if !w.t.Failed() {
		return
	}
	for _, allocation := range allocations {
		w.t.Log(nomad.CLI(ctx, "alloc", "status", "-namespace", w.nomadNS, allocation.ID))
		w.t.Log(nomad.CLI(ctx, "alloc", "logs", "-stderr", "-namespace", w.nomadNS, allocation.ID))
	}
}

func TestNomadJobRunsRollcallUnderItsPolicy(t *testing.T) {
	w := newWorld(t)
	run := func(command string, args ...string) string {
		t.Helper()
		out, err := nomad.CLI(w.ctx, append(append(strings.Fields(command), "-namespace", w.nomadNS), args...)...)
		w.ok(err)
		return out
	}
	// Narrowed to this test's namespace, so that other tests' rollouts stay out of its Slack.
	policy, err := os.ReadFile(nomadFiles + "act.policy.hcl")
	w.ok(err)
	narrowed := filepath.Join(w.Dir, "policy.hcl")
	w.ok(os.WriteFile(narrowed, bytes.Replace(policy, []byte("*"), []byte(w.nomadNS), 1), 0o600))
	run("acl policy apply", "-job", "rollcall", w.nomadNS, narrowed)
	run("var put", "nomad/jobs/rollcall", "SLACK_BOT_TOKEN="+slackstub.BotToken, "SLACK_APP_TOKEN="+slackstub.AppToken,
		"config="+strings.Join([]string{w.slack.Section(), onCallMayAct, "nats: {listen: " + w.NATS + "}"}, "\n"))
	release, sum := w.serveRelease()
	// The race detector needs the memory.
	run("job run", "-detach", "-var=driver=raw_exec", "-var=memory=2048", "-var=cluster=edge", "-var=actions=true",
		"-var=release="+release, "-var=sha256="+sum, nomadFiles+"rollcall.nomad.hcl")
	t.Cleanup(w.stopNomadJob)
	job := w.runJob(nomadtest.Service(w.nomadNS, "packaged", 1, nomadtest.Healthy("v0")))
	_, err = nomad.WaitDeployment(w.ctx, w.liveJob("rollcall"), api.DeploymentStatusSuccessful)
	w.ok(err)
	w.ok(w.slack.WaitForSocket(w.ctx))

	nomadtest.SetScript(job, nomadtest.Crashing("v1"))
	w.ok(nomad.Run(w.ctx, job))
	bad := w.thread("packaged is failing", "edge/"+w.nomadNS, "[Roll back to 0]")
	w.press(rig.OnCall, w.press(rig.OnCall, bad.Root, "Roll back", "from revision 1 to 0"), "Confirm", "started a rollback")
	w.thread("packaged is rolled back to revision 0")
	w.shows(run("alloc exec", "-i=false", "-job", "rollcall", "local/rollcall", "history", "packaged"), "failed")
}

func TestNomadPoliciesAreTheDocumentedOnes(t *testing.T) {
	page, err := os.ReadFile("../../docs/nomad.md")
	assert.NoError(t, err)
	for _, name := range []string{"watch.policy.hcl", "act.policy.hcl"} {
		policy, err := os.ReadFile(nomadFiles + name)
		assert.NoError(t, err)
		assert.Contains(t, string(page), "```hcl\n"+string(policy)+"```")
	}
}
