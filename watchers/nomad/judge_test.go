package nomad

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rollcall/rollcall/rollout"
	_ "github.com/rollcall/rollcall/test/seeded"
	"github.com/rollcall/rollcall/watchers"
)

func TestJudgeFindsRollouts(t *testing.T) {
	a0, b1 := jobAt(0, "a"), jobAt(1, "b")
	first := knownAs(t, a0, rollout.Succeeded)
	inFlight := knownAs(t, b1, rollout.Progressing)
	failing := knownAs(t, b1, rollout.Failing)
	failing.Cause = &rollout.Cause{Reason: reasonCheck}
	otherLife := inFlight
	otherLife.Life = "earlier"
	pending := evaluations{{Status: "pending", CreateIndex: indexOf(2)}}
	crashed := all(placed(1, 0, exited(1)).dead())
	canary := counts{DesiredCanaries: 1, PlacedAllocs: 1, HealthyAllocs: 1}
	failed := func(description string, unhealthy int) deployments {
		return deployments{deployed(1, "failed", description, counts{PlacedAllocs: 2, UnhealthyAllocs: unhealthy})}
	}
	nowhere := successful(1, 2)
	nowhere.TaskGroups["web"] = &counts{}
	filtered := evaluations{unplaced(indexOf(1), api.AllocationMetric{NodesEvaluated: 1, ConstraintFiltered: map[string]int{"x": 1}})}

	for name, c := range map[string]struct {
		jobs  jobs
		s     snapshot
		known watchers.Known
		want  []string
	}{
		"running":                {s: snapshot{deployments: deployments{running(1)}}, want: []string{"1 progressing"}},
		"successful":             {s: snapshot{deployments: deployments{successful(1, 2)}}, want: []string{"1 succeeded"}},
		"paused":                 {s: snapshot{deployments: deployments{deployed(1, "paused", "", counts{})}}, want: []string{"1 paused"}},
		"failing outranks pause": {s: snapshot{deployments: deployments{deployed(1, "paused", "", counts{})}, allocations: crashed}, want: []string{"1 failing TaskFailed"}},
		"initializing":           {s: snapshot{deployments: deployments{deployed(1, "initializing", "", counts{})}}, want: []string{"1 progressing"}},
		"pending":                {s: snapshot{deployments: deployments{deployed(1, "pending", "", counts{})}}, want: []string{"1 progressing"}},
		"blocked":                {s: snapshot{deployments: deployments{deployed(1, "blocked", "", counts{})}}, want: []string{"1 progressing"}},
		"unblocking":             {s: snapshot{deployments: deployments{deployed(1, "unblocking", "", counts{})}}, want: []string{"1 progressing"}},
		"blocked by a failure": {
			s: snapshot{deployments: deployments{deployed(1, "blocked", "", counts{})}, regions: []rollout.Region{{Status: "failed"}}}, want: []string{"1 paused"},
		},
		"healthy canaries": {jobs: jobs{jobAt(1, "b", withCanary(false))}, s: snapshot{deployments: deployments{deployed(1, "running", "", canary)}}, want: []string{"1 awaiting_promotion"}},
		"auto-promotion":   {jobs: jobs{jobAt(1, "b", withCanary(true))}, s: snapshot{deployments: deployments{deployed(1, "running", "", canary)}}, want: []string{"1 progressing"}},
		"young canaries": {
			jobs: jobs{jobAt(1, "b", withCanary(false))}, want: []string{"1 progressing"},
			s: snapshot{deployments: deployments{deployed(1, "running", "Deployment is running but requires manual promotion", counts{DesiredCanaries: 1})}},
		},
		"deadline":                {s: snapshot{deployments: failed("Failed due to progress deadline", 0)}, want: []string{"1 failed ProgressDeadlineExceeded"}},
		"failed with evidence":    {s: snapshot{deployments: failed("Failed due to unhealthy allocations", 1), allocations: crashed}, want: []string{"1 failed TaskFailed"}},
		"failed, evidence gone":   {s: snapshot{deployments: failed("Failed due to unhealthy allocations", 1)}, want: []string{"1 failed Unhealthy"}},
		"failed by a peer region": {s: snapshot{deployments: failed("Failed because of an error in peer region", 0)}, want: []string{"1 failed RegionFailed"}},
		"aborted while well":      {s: snapshot{deployments: failed(markedFailed, 0)}, known: inFlight, want: []string{"1 cancelled Aborted"}},
		"aborted while failing":   {s: snapshot{deployments: failed(markedFailed, 0)}, known: failing, want: []string{"1 failed HealthCheckFailed"}},
		"replaced while well": {
			jobs: jobs{b1, jobAt(2, "c")}, s: snapshot{deployments: deployments{replaced(1), running(2)}}, known: inFlight, want: []string{"1 progressing", "2 progressing"},
		},
		"replaced while failing": {
			jobs: jobs{b1, jobAt(2, "c")}, s: snapshot{deployments: deployments{replaced(1), running(2)}, allocations: crashed}, known: inFlight,
			want: []string{"1 failing TaskFailed", "2 progressing"},
		},
		"stopped midway": {jobs: jobs{b1, jobAt(2, "b", stopped)}, s: snapshot{deployments: deployments{running(1)}}, known: inFlight, want: []string{"1 cancelled Stopped"}},
		"stopped after":  {jobs: jobs{b1, jobAt(2, "b", stopped)}, s: snapshot{deployments: deployments{successful(1, 2)}}, known: inFlight, want: []string{"1 succeeded"}},
		"started again": {
			jobs: jobs{b1, jobAt(2, "b", stopped), jobAt(3, "b")}, s: snapshot{deployments: deployments{successful(1, 2), running(3)}}, known: inFlight,
			want: []string{"1 succeeded", "3 progressing"},
		},
		"restarted": {
			jobs: jobs{b1, jobAt(2, "b", withMeta(metaRestartID, "x"))}, s: snapshot{deployments: deployments{successful(1, 2), running(2)}}, known: inFlight,
			want: []string{"1 succeeded", "2 progressing"},
		},
		"scaled midway, before the new deployment": {
			jobs: jobs{b1, jobAt(2, "b", scaledTo(1))}, known: inFlight, want: []string{"1 progressing"},
			s: snapshot{deployments: deployments{replaced(1)}, evaluations: pending, allocations: all(placed(1, 0).up(time.Hour))},
		},
		"scaled midway, to the end": {
			jobs: jobs{b1, jobAt(2, "b", scaledTo(3))}, s: snapshot{deployments: deployments{replaced(1), successful(2, 3)}}, known: inFlight, want: []string{"1 succeeded"},
		},
		"scaling that fails": {
			jobs: jobs{b1, jobAt(2, "b", scaledTo(3))}, s: snapshot{deployments: deployments{successful(1, 2), deployed(2, "failed", "", counts{})}}, want: []string{"1 succeeded"},
		},
		"scaled past the kept versions": {
			jobs: jobs{jobAt(8, "b"), jobAt(9, "b", scaledTo(3))}, known: inFlight, want: []string{"1 succeeded"},
			s: snapshot{deployments: deployments{successful(6, 2), successful(7, 2), successful(9, 3)}},
		},
		"came and went unseen": {
			jobs: jobs{jobAt(4, "e")}, known: first, want: []string{"0 succeeded", "1 failed DeploymentFailed", "2 succeeded", "4 progressing"},
			s: snapshot{deployments: deployments{
				successful(0, 2), deployed(1, "failed", "", counts{}), successful(2, 2), successful(3, 5), deployed(4, "running", "", counts{DesiredTotal: 5}),
			}},
		},
		"an unseen version, since scaled": {
			jobs: jobs{jobAt(2, "b", scaledTo(3))}, known: first, want: []string{"0 succeeded", "1 succeeded"},
			s: snapshot{deployments: deployments{successful(0, 2), successful(1, 2), successful(2, 3)}},
		},
		"first sight shows the healthy past": {
			jobs: jobs{jobAt(0, "a", stable), b1, jobAt(2, "c", stable), jobAt(3, "d"), jobAt(4, "e")}, known: otherLife,
			s:    snapshot{deployments: deployments{deployed(1, "failed", "", counts{}), successful(2, 2), running(4)}},
			want: []string{"0 succeeded", "2 succeeded", "4 progressing"},
		},
		"found unhealthy":         {s: snapshot{deployments: deployments{successful(1, 2)}, allocations: crashed}, want: []string{"1 succeeded unproven"}},
		"count 0":                 {jobs: jobs{jobAt(1, "b", scaledTo(0))}, want: []string{"1 succeeded unproven"}},
		"no deployment, settled":  {s: snapshot{allocations: all(placed(1, 0).up(time.Minute), placed(1, 1).up(time.Minute))}, want: []string{"1 succeeded"}},
		"no deployment, too new":  {s: snapshot{allocations: all(placed(1, 0).up(time.Minute), placed(1, 1).up(time.Second))}, want: []string{"1 progressing"}},
		"no deployment, crashing": {s: snapshot{allocations: crashed}, want: []string{"1 failing TaskFailed"}},
		"no deployment, long ago": {
			jobs: jobs{jobAt(1, "b", func(j *api.Job) { j.SubmitTime = new(noon.Add(-48 * time.Hour).UnixNano()) })},
			s:    snapshot{allocations: append(all(placed(1, 1).up(time.Hour)), crashed...)}, want: []string{"1 succeeded unproven"},
		},
		"system job, one node to go": {
			jobs: jobs{jobAt(1, "b", system)}, s: snapshot{allocations: all(placed(1, 0).up(time.Minute), placed(0, 0).up(time.Hour))}, want: []string{"1 progressing"},
		},
		"system job that skips nodes": {
			jobs: jobs{jobAt(1, "b", system)}, s: snapshot{allocations: all(placed(1, 0).up(time.Minute)), evaluations: filtered}, want: []string{"1 succeeded"},
		},
		"system job that fits no node": {
			jobs: jobs{jobAt(1, "b", system)}, s: snapshot{deployments: deployments{nowhere}, evaluations: filtered}, want: []string{"1 failing PlacementFailed"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.jobs == nil {
				c.jobs = jobs{a0, b1}
			}
			c.s.versions = versionsOf(t, c.jobs...)
			var got []string
			for _, v := range judge(c.s, c.known, noon).Verdicts {
				line := v.Key + " " + string(v.State)
				if v.Cause != nil {
					line += " " + v.Cause.Reason
				}
				if v.Unproven {
					line += " unproven"
				}
				got = append(got, line)
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestJudgeFindsCauses(t *testing.T) {
	one := func(events ...*api.TaskEvent) allocations { return all(placed(1, 0, events...), placed(1, 1)) }
	missing := happened("Template", "Missing: vault.read("+marker+")")
	longMissing := *missing
	longMissing.Time = noon.Add(-time.Minute).UnixNano()
	oldCrash := exited(1)
	oldCrash.Time = epoch.UnixNano()
	short := api.AllocationMetric{NodesEvaluated: 5, NodesExhausted: 3, CoalescedFailures: 1, DimensionExhausted: map[string]int{"cpu": 1, "memory": 2}}
	check := func(name string) map[string]api.AllocCheckStatuses {
		return map[string]api.AllocCheckStatuses{"a1-0": {"id": {Check: name, Status: "failure", StatusCode: 503, Output: marker}}}
	}
	const ofTwo = " in 1 of 2 new allocations"

	for name, c := range map[string]struct {
		s         snapshot
		provider  string
		recorded  string
		want      string
		lookAgain time.Duration
	}{
		"exit code":              {s: snapshot{allocations: one(exited(2), restarting)}, want: "TaskFailed: task app exited with code 2" + ofTwo},
		"clean exit":             {s: snapshot{allocations: one(exited(0), restarting)}, want: "TaskFailed: task app exited with code 0" + ofTwo},
		"init task":              {s: snapshot{allocations: one(exited(0))}},
		"OOM kill":               {s: snapshot{allocations: one(oomKilled, restarting)}, want: "OOMKilled: task app exceeded 256 MiB" + ofTwo},
		"asked to go":            {s: snapshot{allocations: one(happened("Killing", ""), exited(130))}},
		"stopped while starting": {s: snapshot{allocations: one(happened("Killing", ""), started, exited(137))}},
		"re-rendered":            {s: snapshot{allocations: one(happened("Restart Signaled", "Template with change_mode restart re-rendered"), exited(130), restarting)}},
		"image":                  {s: snapshot{allocations: one(happened("Driver Failure", "Failed to pull `x`: "+marker))}, want: "ImagePullFailed: task app could not pull its image" + ofTwo},
		"driver":                 {s: snapshot{allocations: one(happened("Driver Failure", marker))}, want: "DriverFailure: task app could not be started by its driver" + ofTwo},
		"not allowed":            {s: snapshot{allocations: one(happened("Driver Failure", marker+": permission denied"))}, want: "DriverFailure: task app could not start (permission denied)" + ofTwo},
		"artifact":               {s: snapshot{allocations: one(happened("Failed Artifact Download", marker))}, want: "ArtifactFailed: task app could not download an artifact" + ofTwo},
		"setup":                  {s: snapshot{allocations: one(happened("Setup Failure", marker))}, want: "SetupFailed: task app could not be set up" + ofTwo},
		"check_restart": {
			s:    snapshot{allocations: one(happened("Restart Signaled", "healthcheck: check "+marker+" unhealthy"), exited(130))},
			want: "HealthCheckFailed: task app was restarted for failing a health check" + ofTwo,
		},
		"template in its grace": {s: snapshot{allocations: one(missing)}, lookAgain: 5 * time.Second},
		"template past it": {
			s: snapshot{allocations: one(&longMissing)}, want: "TemplateFailed: task app waits for a variable, secret or service that its template needs" + ofTwo,
		},
		"template that got its data": {s: snapshot{allocations: one(&longMissing, happened("Driver", "Downloading image"))}},
		"healthy deadline":           {s: snapshot{allocations: one(happened("Alloc Unhealthy", marker))}, want: "Unhealthy: task app was not healthy within 5m0s" + ofTwo},
		"old version's crash":        {s: snapshot{allocations: all(placed(0, 0, exited(1)).dead())}},
		"crash before an in-place update": {
			s: snapshot{allocations: all(placed(1, 0, oldCrash, started).up(time.Second).createdAt(indexOf(0)))},
		},
		"just restarted": {
			s:    snapshot{allocations: all(placed(1, 0, exited(1), started).up(time.Second), placed(1, 1))},
			want: "TaskFailed: task app exited with code 1" + ofTwo, lookAgain: 29 * time.Second,
		},
		"restarted and healthy": {s: snapshot{allocations: all(placed(1, 0, exited(1), started).up(time.Second).marked(true, 0))}},
		"being replaced": {
			s:    snapshot{allocations: all(placed(1, 0, exited(1)).dead(), placed(1, 0).createdAt(250), placed(1, 1))},
			want: "TaskFailed: task app exited with code 1" + ofTwo,
		},
		"replaced and healthy": {s: snapshot{allocations: all(placed(1, 0, exited(1)).dead(), placed(1, 0).createdAt(250).up(time.Minute).marked(true, 0))}},
		"the most telling":     {s: snapshot{allocations: all(placed(1, 0, exited(1)), placed(1, 1, oomKilled))}, want: "OOMKilled: task app exceeded 256 MiB" + ofTwo},
		"the one on record": {
			s: snapshot{allocations: all(placed(1, 0, exited(1)), placed(1, 1, oomKilled))}, recorded: reasonTask, want: "TaskFailed: task app exited with code 1" + ofTwo,
		},
		"check in its grace": {s: snapshot{allocations: all(placed(1, 0).up(10 * time.Second)), checks: check("alive")}, provider: "nomad", lookAgain: 20 * time.Second},
		"check past it": {
			s: snapshot{allocations: all(placed(1, 0).up(time.Minute)), checks: check("alive")}, provider: "nomad", lookAgain: checkPoll,
			want: "HealthCheckFailed: health check alive fails with HTTP 503 in 1 of 1 new allocation",
		},
		"check named by a variable": {
			s: snapshot{allocations: all(placed(1, 0).up(time.Minute)), checks: check(marker)}, provider: "nomad", lookAgain: checkPoll,
			want: "HealthCheckFailed: a health check fails with HTTP 503 in 1 of 1 new allocation",
		},
		"Consul check": {
			s: snapshot{allocations: all(placed(1, 0, happened("Alloc Unhealthy", "")).up(5*time.Minute).marked(false, 0))}, provider: "consul",
			want: "HealthCheckFailed: health checks did not pass within 5m0s in 1 of 1 new allocation",
		},
		"exhausted": {
			s: snapshot{evaluations: evaluations{unplaced(200, short)}}, want: "PlacementFailed: 2 of 2 new allocations of group web cannot be placed: memory is exhausted on 2 nodes",
		},
		"quota": {
			s:    snapshot{evaluations: evaluations{unplaced(200, api.AllocationMetric{QuotaExhausted: []string{"cpu exhausted"}})}},
			want: "PlacementFailed: 1 of 2 new allocations of group web cannot be placed: the quota is used up (cpu exhausted)",
		},
		"no nodes": {
			s:    snapshot{evaluations: evaluations{unplaced(200, api.AllocationMetric{})}},
			want: "PlacementFailed: 1 of 2 new allocations of group web cannot be placed: no node is ready in the job's datacenters and node pool",
		},
		"placed since":            {s: snapshot{evaluations: evaluations{unplaced(200, short), {Status: "complete", CreateIndex: 201, ModifyIndex: 220}}}},
		"old version's placement": {s: snapshot{evaluations: evaluations{unplaced(100, short)}}},
	} {
		t.Run(name, func(t *testing.T) {
			job := jobAt(1, "b")
			if c.provider != "" {
				withCheck(c.provider)(job)
			}
			c.s.versions, c.s.deployments = versionsOf(t, jobAt(0, "a"), job), deployments{running(1)}
			known := knownAs(t, job, rollout.Progressing)
			known.Cause = &rollout.Cause{Reason: c.recorded}
			o := judge(c.s, known, noon)
			require.Len(t, o.Verdicts, 1)
			if v := o.Verdicts[0]; c.want == "" {
				assert.Equal(t, rollout.Progressing, v.State, v.Cause)
			} else {
				require.Equal(t, rollout.Failing, v.State)
				assert.Equal(t, c.want, v.Cause.String())
			}
			if c.lookAgain == 0 {
				assert.Zero(t, o.LookAgain)
			} else {
				assert.Equal(t, c.lookAgain, o.LookAgain.Sub(noon))
			}
			assertNoSecret(t, o)
		})
	}
}

func TestJudgeFindsRelapse(t *testing.T) {
	for want, events := range map[string][]*api.TaskEvent{
		"":         {exited(1), restarting},
		reasonTask: {exited(1), restarting, started, exited(1), restarting},
		reasonOOM:  {oomKilled, restarting},
	} {
		s := snapshot{versions: versionsOf(t, jobAt(1, "b")), deployments: deployments{successful(1, 2)}, allocations: all(placed(1, 0, events...).marked(true, time.Minute))}
		known := knownAs(t, jobAt(1, "b"), rollout.Succeeded)
		assert.Nil(t, judge(s, known, noon).Verdicts[0].Relapse, "after probation")
		known.Probation = true
		v := judge(s, known, noon).Verdicts[0]
		assert.Equal(t, rollout.Succeeded, v.State)
		assert.Equal(t, want, value(v.Relapse).Reason)
	}
}

func TestJudgeDescribes(t *testing.T) {
	actor, commit := func(name string) func(*api.Job) { return withMeta("rollcall_actor", name) }, func(id string) func(*api.Job) {
		return withMeta("rollcall_commit_url", "https://git.example.com/"+id)
	}
	tagged := func(j *api.Job) { j.VersionTag = &api.JobVersionTag{Name: "v2", Description: "faster"} }
	reverting := deployments{deployed(2, "failed", "Failed due to progress deadline - rolling back to job version 1", counts{})}
	automatic := watchers.Description{Automatic: true, Restores: "0", Origin: rollout.Origin{Tool: "nomad"}}
	for name, c := range map[string]struct {
		jobs        jobs
		deployments deployments
		want        watchers.Description
	}{
		"fresh meta": {
			jobs: jobs{jobAt(0, "a", actor("ci"), commit("1")), jobAt(1, "b", actor("ci"), commit("2"), tagged)},
			want: watchers.Description{Origin: rollout.Origin{Actor: "ci", CommitURL: "https://git.example.com/2", Note: "v2: faster"}},
		},
		"carried-over meta": {jobs: jobs{jobAt(0, "a", actor("ci"), commit("1"), tagged), jobAt(1, "b", actor("ci"), commit("1"), tagged)}},
		"restored meta":     {jobs: jobs{jobAt(0, "a", actor("ci"), commit("1")), jobAt(1, "b", actor("oncall")), jobAt(2, "a", actor("ci"), commit("1"))}},
		"revert to a scaled version": {
			jobs: jobs{jobAt(0, "a"), jobAt(1, "a", scaledTo(3)), jobAt(2, "b"), jobAt(3, "a", scaledTo(3), stable)}, deployments: reverting, want: automatic,
		},
		"revert whose cause was collected": {
			jobs: jobs{jobAt(0, "a"), jobAt(1, "b"), jobAt(2, "a", stable, func(j *api.Job) { j.SubmitTime = new(epoch.UnixNano()) })}, want: automatic,
		},
	} {
		t.Run(name, func(t *testing.T) {
			verdicts := judge(snapshot{versions: versionsOf(t, c.jobs...), deployments: c.deployments}, watchers.Known{}, noon).Verdicts
			last := verdicts[len(verdicts)-1]
			assert.Equal(t, rollout.Progressing, last.State)
			require.Len(t, last.Description.Changes, 1)
			assert.Equal(t, last.Images[0], last.Description.Changes[0].To)
			last.Description.Changes = nil
			assert.Equal(t, c.want, *last.Description)
		})
	}
}

func TestChangesHideValues(t *testing.T) {
	after := jobAt(1, "b", withMeta("team", "shop"), withMeta("key", marker), withCheck("nomad"), func(j *api.Job) {
		g := j.TaskGroups[0]
		g.Services[0].Name, g.Services[0].Tags, g.Services[0].Checks[0].Path = "web", []string{marker}, marker
		task := g.Tasks[0]
		task.Env, task.KillTimeout = map[string]string{"EMPTY": ""}, new(time.Second)
		task.Config["auth"] = map[string]string{"password": marker}
		task.Templates = []*api.Template{{DestPath: new("local/app.conf"), EmbeddedTmpl: new(marker)}}
		task.Artifacts = []*api.TaskArtifact{{RelativeDest: new("local/"), GetterSource: new(marker)}}
	})
	versions := versionsOf(t, jobAt(0, "a"), after)
	added := func(part, field, name string) rollout.Change {
		return rollout.Change{Part: part, Field: field, Name: name, Op: rollout.Added}
	}
	assert.Equal(t, []rollout.Change{
		{Part: "app", Field: "image", Op: rollout.Modified, From: "a", To: "b"},
		{Field: "meta", Name: "team", Op: rollout.Added, To: "shop"},
		added("", "meta", "key"), added("app", "artifact", "local/"), added("app", "config", "auth"), added("app", "env", "EMPTY"),
		added("app", "kill timeout", ""), added("app", "template", "local/app.conf"), added("group web", "health check", "alive"), added("group web", "service", "web"),
	}, watchers.Diff(versions[0].facts, versions[1].facts))
	assert.NotContains(t, fmt.Sprintf("%+v", versions), marker, "a summary keeps no secret")
}

// However Nomad trims its history, whoever looks after every version sees one rollout for each change of image.
func TestKeysFollowContentAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			s     snapshot
			known watchers.Known
			image string
			began uint64
		)
		for number := range rapid.Uint64Range(1, 20).Draw(t, "versions") {
			next := rapid.SampledFrom([]string{image, image, image, "a", "b", "c"}).Draw(t, "image")
			if next != image {
				image, began = next, number
			}
			count := rapid.IntRange(1, 3).Draw(t, "count")
			s.versions = append(s.versions, versionsOf(t, jobAt(number, image, scaledTo(count)))...)
			if len(s.versions) > 6 {
				evicted := rapid.IntRange(0, 1).Draw(t, "evicted")
				s.versions = append(s.versions[:evicted], s.versions[evicted+1:]...)
			}
			s.deployments = append(s.deployments, successful(number, count))

			o := judge(s, known, noon)
			last := o.Verdicts[len(o.Verdicts)-1]
			require.Equal(t, revisionName(began), last.Key)
			require.LessOrEqual(t, len(o.Verdicts), 2)
			known = watchers.Known{Life: o.Version.Life, Key: last.Key, Content: last.Content, State: last.State}
		}
	})
}
