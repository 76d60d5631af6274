// Package argo judges Argo Rollouts, canary and blue-green, and plans actions on them.
package argo

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers/kubernetes/custom"
)

// Kind wires Argo Rollouts into Kubernetes.
var Kind = &custom.Kind{
	Group: "argoproj.io", Title: "Rollout", Name: "rollout", Aliases: []string{"rollouts", "ro"},
	Read: read, ReplicaSet: readReplicaSet,
}

const (
	prefix    = "rollout.argoproj.io/"
	hashLabel = "rollouts-pod-template-hash"
)

// resource is what is kept of a Rollout. Its texts are safe to publish.
type resource struct {
	name, uid string
	created   time.Time
	// generation is the Rollout's, and referredGeneration that of its workloadRef.
	generation, referredGeneration int64
	// number may lag, where a ReplicaSet's does not.
	number int64
	images []string
	spec   spec
	status status
	// invalid says why Argo rejects the specification, and refused why pods cannot be made.
	invalid, refused string
	// deadline is the ReplicaSet that has missed its progress deadline, at deadlineAt.
	deadline   string
	deadlineAt time.Time
	// aborted is why Argo aborted by itself, if it did.
	aborted *rollout.Cause
}

type spec struct {
	Replicas    *int
	Paused      bool
	WorkloadRef *struct{ Kind, Name string }
	Strategy    struct {
		Canary    struct{ Steps []step }
		BlueGreen *struct {
			AutoPromotionEnabled                        *bool
			AutoPromotionSeconds                        int
			PrePromotionAnalysis, PostPromotionAnalysis *struct{}
		}
	}
}

type step struct {
	SetWeight                                      *int
	Pause                                          *struct{ Duration *intstr.IntOrString }
	Analysis, Experiment                           *struct{}
	SetCanaryScale, SetHeaderRoute, SetMirrorRoute *struct{}
}

type status struct {
	ObservedGeneration, WorkloadObservedGeneration string
	Phase, CurrentPodHash, StableRS                string
	CurrentStepIndex                               int
	Abort                                          bool
	AbortedAt                                      time.Time
	Replicas, UpdatedReplicas, AvailableReplicas   int
	PauseConditions                                []struct {
		Reason    string
		StartTime time.Time
	}
	Canary struct {
		CurrentStepAnalysisRunStatus, CurrentBackgroundAnalysisRunStatus run
	}
	BlueGreen struct {
		ActiveSelector                                                string
		PrePromotionAnalysisRunStatus, PostPromotionAnalysisRunStatus run
	}
}

// run is an AnalysisRun.
type run struct{ Name, Status, Message string }

type condition struct {
	Type, Status, Reason, Message string
	LastUpdateTime                time.Time
}

// Argo's messages can quote a template or a metric's query, so only these parts of them are kept.
var (
	assessment   = regexp.MustCompile(`(?i)metric "[\w.-]+" assessed \w+ due to \w+ \(\d+\) > \w+ \(\d+\)`)
	timedOut     = regexp.MustCompile(`"([\w.-]+)" has timed out`)
	invalidField = regexp.MustCompile(`is invalid: \[?(spec[\w.\[\]]*)`)
	quota        = regexp.MustCompile(`quota: ([\w.-]+)`)
	// abortDetail is absent when a person aborts.
	abortDetail = regexp.MustCompile(`(?s)^Rollout (?:aborted update to revision \d+|is aborted):? ?`)
)

func read(o *unstructured.Unstructured) custom.Resource {
	annotations := o.GetAnnotations()
	r := &resource{
		name: o.GetName(), uid: string(o.GetUID()), created: o.GetCreationTimestamp().Time,
		generation: o.GetGeneration(), number: number(annotations[prefix+"revision"]),
		spec: custom.Decode[spec](o.Object, "spec"), status: custom.Decode[status](o.Object, "status"),
	}
	if r.spec.WorkloadRef != nil {
		r.referredGeneration = number(annotations[prefix+"workload-generation"])
	}
	for _, c := range custom.Decode[[]struct{ Image string }](o.Object, "spec", "template", "spec", "containers") {
		r.images = append(r.images, c.Image)
	}
	for _, analysis := range r.runs() {
		analysis.Message = assessment.FindString(analysis.Message)
	}
	for _, c := range custom.Decode[[]condition](o.Object, "status", "conditions") {
		switch {
		case c.Type == "InvalidSpec" && c.Status == "True":
			r.invalid = "Argo rejects its specification" + submatch(invalidField, c.Message, " at %s")
		case c.Type == "ReplicaFailure" && c.Status == "True" && strings.Contains(c.Message, r.name+"-"+r.status.CurrentPodHash):
			r.refused = "the API server refuses the new pods" + submatch(quota, c.Message, ": quota %s does not allow them")
		case c.Reason == "ProgressDeadlineExceeded":
			r.deadline, r.deadlineAt = submatch(timedOut, c.Message, "%s"), c.LastUpdateTime
		case c.Reason == "RolloutAborted" && r.status.Abort:
			r.aborted = whyAborted(abortDetail.ReplaceAllString(c.Message, ""))
		}
	}
	return r
}

func (r *resource) runs() []*run {
	s := &r.status
	return []*run{
		&s.Canary.CurrentStepAnalysisRunStatus, &s.Canary.CurrentBackgroundAnalysisRunStatus,
		&s.BlueGreen.PrePromotionAnalysisRunStatus, &s.BlueGreen.PostPromotionAnalysisRunStatus,
	}
}

func whyAborted(detail string) *rollout.Cause {
	switch lower := strings.ToLower(detail); {
	case detail == "":
		return nil
	case assessment.MatchString(detail):
		return &rollout.Cause{Reason: analysisFailed, Message: assessment.FindString(detail)}
	case timedOut.MatchString(detail):
		return missedDeadline
	case strings.Contains(lower, "analysis"):
		return &rollout.Cause{Reason: analysisFailed, Message: "an analysis failed or could not be run"}
	case strings.Contains(lower, "experiment"):
		return &rollout.Cause{Reason: "ExperimentFailed", Message: "an experiment failed"}
	}
	return &rollout.Cause{Reason: "RolloutAborted", Message: "Argo aborted it: kubectl argo rollouts status says why"}
}

// submatch formats the pattern's first group, or returns "" if there is no match.
func submatch(pattern *regexp.Regexp, text, format string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return fmt.Sprintf(format, match[1])
	}
	return ""
}

// number returns 0 for anything but a number.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

func readReplicaSet(o *unstructured.Unstructured) custom.Mark {
	annotations := o.GetAnnotations()
	mark := custom.Mark{Number: number(annotations[prefix+"revision"]), Hash: o.GetLabels()[hashLabel]}
	for text := range strings.SplitSeq(annotations[prefix+"revision-history"], ",") {
		if n := number(text); n > 0 {
			mark.Formerly = append(mark.Formerly, n)
		}
	}
	remove := func(path ...string) { prune(o.Object, append([]string{"spec", "template"}, path...)) }
	remove("metadata", "labels", hashLabel)
	// These are the labels and annotations that a pod has only while it is a canary, or stable.
	var ephemeral map[string]map[string]string
	_ = json.Unmarshal([]byte(annotations[prefix+"ephemeral-metadata"]), &ephemeral) // Most have none.
	for section, values := range ephemeral {
		for key := range values {
			remove("metadata", section, key)
		}
	}
	// Argo's antiAffinity is a term that selects by its own label.
	for _, strength := range []string{"required", "preferred"} {
		path := []string{"spec", "template", "spec", "affinity", "podAntiAffinity", strength + "DuringSchedulingIgnoredDuringExecution"}
		terms, found, _ := unstructured.NestedSlice(o.Object, path...)
		terms = slices.DeleteFunc(terms, func(term any) bool { return strings.Contains(fmt.Sprint(term), "key:"+hashLabel) })
		if len(terms) > 0 {
			_ = unstructured.SetNestedSlice(o.Object, terms, path...) // The path has just been read.
		} else if found {
			prune(o.Object, path)
		}
	}
	return mark
}

// prune removes a field, and each object that this leaves empty.
func prune(object map[string]any, path []string) {
	if len(path) > 1 {
		inner, ok := object[path[0]].(map[string]any)
		if !ok {
			return
		}
		if prune(inner, path[1:]); len(inner) > 0 {
			return
		}
	}
	delete(object, path[0])
}
