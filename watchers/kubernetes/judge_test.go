package kubernetes

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// summary words an observation, so that a table can state one in a line.
func summary(o watchers.Observation) string {
	var lines []string
	if o.Held != "" {
		lines = append(lines, "held")
	}
	for _, v := range o.Verdicts {
		line := v.Revision + " " + string(v.State)
		if v.Unproven {
			line += " unproven"
		}
		if v.Progress.Note != "" {
			line += " (" + v.Progress.Note + ")"
		}
		if v.Cause != nil {
			line += " " + v.Cause.String()
		}
		if v.Relapse != nil {
			line += " relapse " + v.Relapse.String()
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}

type judgeCase struct {
	name string
	kind kind
	set  func(*scenario)
	want string
}

// run judges each case, for every kind if it names none.
func run(t *testing.T, cases []judgeCase) {
	for _, c := range cases {
		for k := range kinds {
			if c.kind == "" || c.kind == k {
				t.Run(c.name+"/"+string(k), func(t *testing.T) {
					s := newScenario(k)
					c.set(s)
					assert.Equal(t, c.want, summary(judge(s.snapshot, s.known, noon)))
				})
			}
		}
	}
}

func TestJudgeStates(t *testing.T) {
	deadline := func(s *scenario, subject string, age time.Duration) {
		s.w.progressing = condition{reason: timedOut, subject: subject, at: noon.Add(-age)}
	}
	const missed = "2 failed ProgressDeadlineExceeded: no progress for 10m0s, with 0 of 4 new pods ready"
	run(t, []judgeCase{
		{"under way", "", func(*scenario) {}, "2 progressing"},
		{"done", "", func(s *scenario) { s.count(4, 4, 4, 4) }, "2 succeeded"},
		{"status of the spec before", "", func(s *scenario) { s.count(4, 4, 4, 4); s.w.generation++ }, ""},
		{"new number before its status", deployment, func(s *scenario) { s.knows(1, rollout.Succeeded); s.count(4, 4, 4, 4); s.w.observed-- }, "2 progressing"},
		{"status ahead of the revisions", "", func(s *scenario) { s.count(4, 4, 4, 4); s.w.template.content, s.w.updateRevision = "3", "web-3" }, ""},
		{"revisions ahead of the status", "", func(s *scenario) {
			s.count(4, 4, 4, 4)
			s.w.template, s.w.updateRevision = s.history[0].template, "web-1"
		}, ""},
		{"old replicas terminating", "", func(s *scenario) { s.count(4, 5, 4, 5); s.podsKnown = false }, "2 progressing (waiting for old pods to terminate)"},
		{"updated but unready", "", func(s *scenario) { s.count(4, 4, 4, 3) }, "2 progressing"},
		{"partition under way", statefulSet, func(s *scenario) { s.w.strategy.partition = 2; s.count(4, 4, 1, 4) }, "2 progressing"},
		{"partition reached", statefulSet, func(s *scenario) { s.w.strategy.partition = 2; s.count(4, 4, 2, 4) },
			"2 succeeded (partition 2 keeps 2 of 4 pods on an earlier revision)"},
		{"partition holds all", statefulSet, func(s *scenario) { s.w.strategy.partition = 4; s.count(4, 4, 0, 4) }, "2 paused (partition 4 holds back every pod)"},
		{"undo stuck on its bad pod", statefulSet, func(s *scenario) { s.w.currentRevision = "web-2"; s.count(4, 4, 3, 3); s.unknown() }, "2 progressing"},
		{"OnDelete", daemonSet, func(s *scenario) { s.w.strategy.onDelete = true; s.count(5, 5, 2, 5) }, "2 progressing (waiting for pods to be deleted, 2 of 5 updated)"},
		{"OnDelete done", statefulSet, func(s *scenario) { s.w.strategy.onDelete = true; s.count(5, 5, 5, 5) }, "2 succeeded"},
		{"Recreate with no pods and the last rollout's condition", deployment, func(s *scenario) {
			s.w.strategy.recreate, s.history[1].name, s.w.progressing = true, "", condition{reason: completed, subject: "web-1"}
			s.count(4, 0, 0, 0)
		}, "2 progressing (waiting for old pods to stop)"},
		{"paused", deployment, func(s *scenario) { s.w.strategy.paused = true }, "2 paused"},
		{"failing outranks paused", deployment, func(s *scenario) { s.w.strategy.paused = true; s.pod(2, crashing) },
			"2 failing CrashLoopBackOff: container app keeps exiting with code 3 in 1 of 1 new pod"},
		{"edit while paused midway", deployment, func(s *scenario) { s.w.strategy.paused, s.w.template.content = true, "3" }, "held; 2 paused"},
		{"edit while paused at first sight", deployment, func(s *scenario) {
			s.w.strategy.paused, s.w.template.content, s.history[0].total, s.history[1].total = true, "3", 0, 4
			s.count(4, 4, 0, 4)
			s.unknown()
		}, "held; 2 succeeded"},
		{"created paused", deployment, func(s *scenario) { s.w.strategy.paused, s.history = true, history{} }, "held"},
		{"zero replicas", "", func(s *scenario) { s.count(0, 0, 0, 0) }, "2 succeeded unproven"},
		{"success stays", "", func(s *scenario) { s.knows(2, rollout.Succeeded); s.pod(2, crashing) }, "2 succeeded unproven"},
		{"missed deadline", deployment, func(s *scenario) { deadline(s, "web-2", 0) }, missed},
		{"missed deadline keeps the cause", deployment, func(s *scenario) { deadline(s, "web-2", 0); s.pod(2, crashing) },
			"2 failed CrashLoopBackOff: container app keeps exiting with code 3 in 1 of 1 new pod"},
		{"another revision's deadline", deployment, func(s *scenario) { deadline(s, "web-1", 0) }, "2 progressing"},
		{"an earlier turn's deadline", deployment, func(s *scenario) { s.history[1].restored = true; deadline(s, "web-2", time.Hour) }, "2 progressing"},
		{"recovery after the deadline", deployment, func(s *scenario) { s.knows(2, rollout.Failed); s.count(4, 4, 4, 4) }, "2 succeeded"},
		{"replaced midway", "", func(s *scenario) { s.knows(1, rollout.Progressing); s.history[0].available = 1 }, "2 progressing"},
		{"finished unseen, then replaced", "", func(s *scenario) { s.knows(1, rollout.Progressing); s.pod(1); s.pod(1); s.pod(1) }, "1 succeeded; 2 progressing"},
		{"came and went unseen", "", func(s *scenario) {
			s.knows(1, rollout.Succeeded)
			s.pod(2, crashing)
			s.history = append(s.history, revision{name: "web-3", number: 3, template: template{content: "3"}})
			s.w.template, s.w.updateRevision = s.history[2].template, "web-3"
		}, "2 failing CrashLoopBackOff: container app keeps exiting with code 3 in 1 of 1 new pod; 3 progressing"},
		{"made again", "", func(s *scenario) { s.knows(2, rollout.Succeeded); s.known.Life, s.history[0].total = "other", 0 }, "2 progressing"},
		{"defaults added by an upgrade", "", func(s *scenario) { s.knows(2, rollout.Succeeded); s.known.Key = "2-before" }, "2 succeeded unproven"},
	})
}

func TestJudgeFirstSight(t *testing.T) {
	alone := func(s *scenario, available int32) {
		s.unknown()
		s.history[0].total = 0
		s.count(4, 4, 4, available)
	}
	fellSick := func(p *corev1.Pod) { unready(p); p.Status.Conditions[0].LastTransitionTime = ago(time.Minute) }
	run(t, []judgeCase{
		{"in flight", "", func(s *scenario) { s.unknown(); s.pod(1) }, "1 succeeded; 2 progressing"},
		{"in flight over a sick revision", "", func(s *scenario) { s.unknown(); s.pod(1, unready); s.history[0].available = 2 }, "2 progressing"},
		{"last pod starting", "", func(s *scenario) { alone(s, 3); s.pod(2); s.pod(2, unready) }, "2 progressing"},
		{"scaling", deployment, func(s *scenario) { alone(s, 2); s.w.progressing = condition{reason: completed, subject: "web-2"} }, "2 succeeded unproven"},
		{"scaling", statefulSet, func(s *scenario) { alone(s, 2); s.w.currentRevision = "web-2" }, "2 succeeded unproven"},
		{"new node", daemonSet, func(s *scenario) { alone(s, 3); s.pod(2); s.pod(2, unready, madeAgo(time.Second)) }, "2 succeeded unproven"},
		{"sick pod", daemonSet, func(s *scenario) { alone(s, 3); s.pod(2); s.pod(2, fellSick) }, "2 succeeded unproven"},
		{"long since rolled out", daemonSet, func(s *scenario) { alone(s, 3); s.history[1].created = noon.Add(-time.Hour) }, "2 succeeded unproven"},
		{"created under watch", daemonSet, func(s *scenario) { alone(s, 3); s.w.witnessed = true; s.pod(2); s.pod(2, fellSick) }, "2 progressing"},
	})
}

func TestJudgeCauses(t *testing.T) {
	const (
		fine    = "2 progressing"
		failing = "2 failing "
		crash   = "CrashLoopBackOff: container app keeps exiting with code 3 in "
		quota   = `pods "web-2-x" is forbidden: exceeded quota: team, requested: pods=1, used: pods=5, limited: pods=5`
		refused = failing + "FailedCreate: 2 of 4 new pods cannot be created: "
	)
	one := func(edits ...func(*corev1.Pod)) func(*scenario) { return func(s *scenario) { s.pod(2, edits...) } }
	refusal := func(age time.Duration, message string) func(*scenario) {
		return func(s *scenario) {
			s.count(4, 3, 2, 1)
			s.w.replicaFailure = condition{reason: failedCreate, subject: "web-1-x", detail: "stale"}
			s.event(s.history[1].creator, age, failedCreate, message)
		}
	}
	run(t, []judgeCase{
		{"crash loop", "", func(s *scenario) { s.pod(2, crashing); s.pod(2, crashing); s.pod(2); s.pod(1) }, failing + crash + "2 of 3 new pods"},
		{"old pods' crashes", "", func(s *scenario) { s.pod(1, crashing) }, fine},
		{"terminating pod", "", one(crashing, terminating), fine},
		{"one exit", "", one(unready, runningFor(0), exited("Error", 3, 1, 0)), fine},
		{"between crashes", "", one(unready, runningFor(0), exited("Error", 3, 2, 20*time.Second)), failing + crash + "1 of 1 new pod"},
		{"recovered", "", one(runningFor(time.Minute), exited("Error", 3, 5, time.Minute)), fine},
		{"ready between crashes", "", func(s *scenario) {
			s.knows(2, rollout.Failing)
			s.count(1, 1, 1, 1)
			s.pod(2, runningFor(0), exited("Error", 3, 2, time.Second))
		}, failing + crash + "1 of 1 new pod"},
		{"OOM", "", one(unready, runningFor(0), exited(oomKilled, 137, 1, 0)), failing + "OOMKilled: container app exceeded 256Mi in 1 of 1 new pod"},
		{"init", "", one(crashing, inInit), failing + "CrashLoopBackOff: init container app keeps exiting with code 3 in 1 of 1 new pod"},
		{"liveness", "", func(s *scenario) {
			s.event(s.pod(2, crashing).uid, 0, unhealthy, "Liveness probe failed: "+marker)
		}, failing + crash + "1 of 1 new pod: its liveness probe fails"},
		{"image", "", one(waiting("ErrImagePull", "401 Unauthorized "+marker)), failing + "ErrImagePull: image web:v2 cannot be pulled in 1 of 1 new pod: access denied"},
		{"keeps to its wording", "", func(s *scenario) {
			s.known.Cause = &rollout.Cause{Reason: "ErrImagePull", Message: "image web:v2 cannot be pulled in 1 of 1 new pod: not found"}
			s.pod(2, crashing)
			s.pod(2, crashing)
			s.pod(2, waiting("ImagePullBackOff", "Back-off"))
		}, failing + "ErrImagePull: image web:v2 cannot be pulled in 1 of 3 new pods: not found"},
		{"missing ConfigMap", "", one(waiting("CreateContainerConfigError", `configmap "flags" not found`)),
			failing + "CreateContainerConfigError: container app cannot start in 1 of 1 new pod: ConfigMap flags does not exist"},
		{"missing key", "", one(waiting("CreateContainerConfigError", "couldn't find key url in Secret shop/db")),
			failing + "CreateContainerConfigError: container app cannot start in 1 of 1 new pod: Secret db has no key url"},
		{"bad command", "", one(waiting("RunContainerError", `exec: "`+marker+`": executable file not found in $PATH`)),
			failing + "RunContainerError: container app cannot start in 1 of 1 new pod: its executable was not found"},
		{"missing mounted Secret", "", func(s *scenario) {
			s.event(s.pod(2, waiting("ContainerCreating", ""), madeAgo(0)).uid, 0, failedMount, `MountVolume.SetUp failed for volume "tls" : secret "tls" not found`)
		}, failing + "FailedMount: a volume cannot be mounted in 1 of 1 new pod: Secret tls does not exist"},
		{"volume still attached elsewhere", "", func(s *scenario) {
			s.event(s.pod(2, waiting("ContainerCreating", ""), madeAgo(time.Minute)).uid, 0, failedAttach, "Multi-Attach error")
		}, fine},
		{"mounted since", "", func(s *scenario) {
			s.event(s.pod(2, unready, runningFor(0)).uid, 0, failedMount, `secret "tls" not found`)
		}, fine},
		{"probe during start-up", "", one(unready, runningFor(29*time.Second)), fine},
		{"probe", "", func(s *scenario) {
			s.event(s.pod(2, unready, runningFor(30*time.Second)).uid, 0, unhealthy, "Readiness probe failed: "+marker)
		}, failing + "ProbeFailed: container app fails its readiness probe in 1 of 1 new pod"},
		{"slow start that its probe allows", "", one(unready, runningFor(4*time.Minute), func(p *corev1.Pod) {
			p.Spec.Containers[0].StartupProbe = &corev1.Probe{PeriodSeconds: 10, FailureThreshold: 30}
		}), fine},
		{"briefly unschedulable", "", one(unschedulable, madeAgo(29*time.Second)), fine},
		{"node on its way", "", func(s *scenario) {
			s.event(s.pod(2, unschedulable, madeAgo(4*time.Minute)).uid, 0, triggeredScaleUp, "")
		}, fine},
		{"unschedulable", "", one(unschedulable), failing + "Unschedulable: scheduling fails in 1 of 1 new pod: 0/3 nodes are available: 3 Insufficient cpu"},
		{"quota", "", refusal(0, quota), refused + "quota team is used up (requested pods=1, used pods=5, limit pods=5)"},
		{"admission", "", refusal(0, `admission webhook "policy.example" denied the request: `+marker), refused + "admission webhook policy.example denied it"},
		{"an earlier revision's refusal", "", refusal(time.Hour, quota), fine},
		{"a pod was made since", "", func(s *scenario) { refusal(time.Minute, quota)(s); s.pod(2, madeAgo(0)) }, fine},
		{"quota is coming free", "", func(s *scenario) { refusal(0, quota)(s); s.pod(1, terminating) }, fine},
		{"relapse", "", func(s *scenario) {
			s.knows(2, rollout.Succeeded)
			s.known.Probation = true
			s.count(4, 4, 4, 4)
			s.pod(2, crashing)
			s.pod(2, unschedulable)
		}, "2 succeeded relapse " + crash + "1 of 2 new pods"},
	})
}

func TestJudgeLooksAgainWhenGraceEnds(t *testing.T) {
	s := newScenario(deployment)
	s.pod(2, unready, runningFor(10*time.Second))
	s.pod(2, unschedulable, madeAgo(25*time.Second))
	assert.Equal(t, noon.Add(5*time.Second), judge(s.snapshot, s.known, noon).LookAgain)
}

func TestJudgeLeavesNoStallClockOnWhatWaitsForAPerson(t *testing.T) {
	s := newScenario(statefulSet)
	assert.True(t, judge(s.snapshot, s.known, noon).Verdicts[0].NoDeadline)
	s.w.strategy.onDelete = true
	assert.False(t, judge(s.snapshot, s.known, noon).Verdicts[0].NoDeadline)
}
