package kubernetes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Grace periods, for evidence that is normal for a while.
const (
	probeGrace    = 30 * time.Second
	scheduleGrace = 30 * time.Second
	newNodeGrace  = 5 * time.Minute
	mountGrace    = 2 * time.Minute
	// A container that runs again after a crash is still at fault for this long.
	readyAfterCrash   = 10 * time.Second
	unreadyAfterCrash = time.Minute
)

const (
	crashLoop = "CrashLoopBackOff"
	oomKilled = "OOMKilled"
	unit      = "pod"
)

// class groups the reasons that one fault alternates between. Lower ones say more.
type class int

const (
	memoryFault class = iota
	imageFault
	startFault
	crashFault
	otherFault
)

func classOf(reason string) class {
	switch reason {
	case oomKilled:
		return memoryFault
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable":
		return imageFault
	case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
		return startFault
	case crashLoop:
		return crashFault
	}
	return otherFault
}

func sameFault(a, b string) bool {
	return a == b || classOf(a) == classOf(b) && classOf(a) != otherFault
}

// fault is one thing wrong with one pod. It counts after from and before until, where they are set.
type fault struct {
	reason string
	// what goes before the count of pods, and detail after it.
	what, detail string
	from, until  time.Time
}

func (f fault) crash() bool { return f.reason == oomKilled || f.reason == crashLoop }

func faultsOf(p *pod, events []*event) (faults []fault) {
	if p.unschedulable != "" {
		grace := scheduleGrace
		if latest(events, triggeredScaleUp, nominated) != nil {
			grace = newNodeGrace
		}
		return []fault{{reason: "Unschedulable", what: "scheduling fails", detail: p.unschedulable, from: p.created.Add(grace)}}
	}
	// Volumes are mounted before any container is tried.
	mounted := p.ready
	for _, c := range p.containers {
		mounted = mounted || c.waiting != "ContainerCreating" && c.waiting != "PodInitializing"
		faults = append(faults, c.faults(events)...)
	}
	if e := latest(events, failedMount, failedAttach); e != nil && !mounted {
		f := fault{reason: failedMount, what: "a volume cannot be mounted", detail: e.detail}
		if e.detail == "" {
			f.from = p.created.Add(mountGrace)
		}
		faults = append(faults, f)
	}
	return faults
}

func (c container) title() string {
	if c.init {
		return "init container " + c.name
	}
	return "container " + c.name
}

func (c container) faults(events []*event) (faults []fault) {
	switch classOf(c.waiting) {
	case imageFault:
		return []fault{{reason: c.waiting, what: "image " + c.image + " cannot be pulled", detail: c.detail}}
	case startFault:
		return []fault{{reason: c.waiting, what: c.title() + " cannot start", detail: c.detail}}
	}
	probe := latest(slices.DeleteFunc(slices.Clone(events), func(e *event) bool { return e.container != "" && e.container != c.name }), unhealthy)
	if f, crashed := c.crash(probe); crashed {
		faults = append(faults, f)
	}
	if !c.ready && !c.runningSince.IsZero() && (c.probe != "" || probe != nil) {
		f := fault{reason: "ProbeFailed", from: c.runningSince.Add(max(c.warmUp, probeGrace))}
		name := c.probe
		if probe != nil {
			name, f.detail = cmp.Or(name, probe.probe), probe.detail
		}
		f.what = c.title() + " fails its " + cmp.Or(name, "readiness") + " probe"
		faults = append(faults, f)
	}
	return faults
}

// crash finds an OOM kill, or a second exit. CrashLoopBackOff alone would not
// do, since it is absent whenever the container is being tried again.
func (c container) crash(probe *event) (fault, bool) {
	f := fault{reason: crashLoop, what: c.title() + " keeps crashing"}
	if c.exit == nil {
		return f, c.waiting == crashLoop
	}
	exits := c.restarts
	if c.stopped {
		exits++
	}
	switch {
	case c.exit.reason == oomKilled && c.memoryLimit != "":
		f.reason, f.what = oomKilled, c.title()+" exceeded "+c.memoryLimit
	case c.exit.reason == oomKilled:
		f.reason, f.what = oomKilled, c.title()+", which has no memory limit, ran out of memory"
	case exits < 2 && c.waiting != crashLoop:
		return f, false
	default:
		f.what, f.detail = fmt.Sprintf("%s keeps exiting with code %d", c.title(), c.exit.code), c.exit.detail
		if probe != nil && (probe.probe == "liveness" || probe.probe == "startup") {
			f.detail = strings.TrimSuffix("its "+probe.probe+" probe fails, "+probe.detail, ", ")
		}
	}
	switch {
	case c.ready:
		f.until = c.exit.at.Add(readyAfterCrash)
	case !c.runningSince.IsZero():
		f.until = c.exit.at.Add(unreadyAfterCrash)
	}
	return f, true
}

// latest returns the newest event with one of the reasons, or nil.
func latest(events []*event, reasons ...string) (newest *event) {
	for _, e := range events {
		if slices.Contains(reasons, e.reason) && (newest == nil || e.at.After(newest.at)) {
			newest = e
		}
	}
	return newest
}

// diagnose names the fault that most of the pods show. It keeps to the one last
// reported while any pod still shows that.
func (j *hearing) diagnose(pods []*pod, reported *rollout.Cause, crashesOnly bool) *rollout.Cause {
	type tally struct {
		fault
		pods int
	}
	var tallies []tally
	for _, p := range pods {
		faults := faultsOf(p, j.events[p.uid])
		i := slices.IndexFunc(faults, func(f fault) bool { return (f.crash() || !crashesOnly) && j.holds(f) })
		if i < 0 {
			continue
		}
		f := faults[i]
		if i = slices.IndexFunc(tallies, func(t tally) bool { return sameFault(t.reason, f.reason) }); i < 0 {
			i, tallies = len(tallies), append(tallies, tally{fault: f})
		}
		tallies[i].pods++
		tallies[i].detail = cmp.Or(tallies[i].detail, f.detail)
	}
	if len(tallies) == 0 {
		return nil
	}
	worst := slices.MinFunc(tallies, func(a, b tally) int {
		return cmp.Or(cmp.Compare(b.pods, a.pods), cmp.Compare(classOf(a.reason), classOf(b.reason)))
	})
	for _, t := range tallies {
		if reported != nil && sameFault(t.reason, reported.Reason) {
			worst, worst.reason = t, reported.Reason
		}
	}
	message := worst.what + " in " + watchers.Among(worst.pods, len(pods), unit)
	if worst.detail == "" && reported != nil && strings.HasPrefix(reported.Message, worst.what) {
		// The kubelet drops the detail while it backs off.
		_, worst.detail, _ = strings.Cut(reported.Message, ": ")
	}
	if worst.detail != "" {
		message += ": " + worst.detail
	}
	return &rollout.Cause{Reason: worst.reason, Message: message}
}

// holds reports whether the fault counts now, and notes when that will change.
func (j *hearing) holds(f fault) bool {
	j.lookAgainAt(f.from)
	j.lookAgainAt(f.until)
	return !j.now.Before(f.from) && (f.until.IsZero() || j.now.Before(f.until))
}

// refusal finds that the API server will not create the revision's pods.
func (j *hearing) refusal(r revision, pods []*pod, started time.Time) *rollout.Cause {
	w := j.workload
	missing := w.wanted() - w.counts.updated
	// Quota comes free as terminating pods go.
	if missing <= 0 || slices.ContainsFunc(j.pods, func(p *pod) bool { return p.terminating }) {
		return nil
	}
	var why string
	// An event outlives its cause, so it counts only until the next pod is made.
	if e := latest(j.events[r.creator], failedCreate); e != nil && !e.at.Before(started.Truncate(time.Second)) &&
		!slices.ContainsFunc(pods, func(p *pod) bool { return p.created.After(e.at) }) {
		why = e.detail
	}
	switch c := w.replicaFailure; {
	case w.kind != deployment:
		if w.counts.total >= w.counts.desired {
			return nil
		}
	case c.reason == "":
		return nil
	case r.name != "" && strings.HasPrefix(c.subject, r.name+"-"), (c.subject == "" || r.name == "") && !c.at.Before(started.Truncate(time.Second)):
		// The condition may be left from another ReplicaSet, unless it names this one or came after it.
		why = c.detail
	}
	if why == "" {
		return nil
	}
	return &rollout.Cause{Reason: failedCreate, Message: watchers.Among(int(missing), int(w.wanted()), unit) + " cannot be created: " + why}
}
