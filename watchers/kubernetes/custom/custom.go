// Package custom says what a kind of custom resource must provide. A kind only
// judges and plans, with no I/O. The Kubernetes platform finds it in a cluster,
// lists and watches it, reads its pods, and writes what it plans.
package custom

import (
	"encoding/json"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Kind is a custom kind's one line of wiring.
type Kind struct {
	// Group and Title are as in a manifest. The version is the one that the cluster prefers.
	Group, Title string
	// Name is Workload.Kind, and Aliases are other words for it.
	Name    string
	Aliases []string
	// Read keeps what is needed of an object, which it must not change or hold on to.
	Read func(*unstructured.Unstructured) Resource
	// ReplicaSet is set if the kind's resources are Owners. It reads one of their
	// ReplicaSets, and removes from its template what the controller has added.
	ReplicaSet func(*unstructured.Unstructured) Mark
	// NoActions is the refusal of every action. It is empty if the kind's resources are Actors.
	NoActions watchers.Refusal
}

// Words is as watchers.Driver.Kinds.
func (k *Kind) Words() map[string]string {
	words := map[string]string{k.Name: k.Name, strings.ToLower(k.Title) + "." + k.Group: k.Name}
	for _, word := range k.Aliases {
		words[word] = k.Name
	}
	return words
}

// Decode converts the part of an object at path. What does not fit is left zero, since a CRD may allow anything.
func Decode[T any](object map[string]any, path ...string) (value T) {
	part, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	if data, err := json.Marshal(part); err == nil {
		_ = json.Unmarshal(data, &value)
	}
	return value
}

// Resource is all that is cached of one object. It is never changed.
type Resource interface {
	// Generation is as in watchers.Version.
	Generation() int64
	// Judge is a pure function. known is zero unless it is of this very object.
	Judge(e Evidence, known watchers.Known, now time.Time) Finding
}

// Finding is a judge's share of a watchers.Observation.
type Finding struct {
	// Current is true if the finding accounts for the resource's Generation.
	Current  bool
	Held     string
	Verdicts []watchers.Verdict
}

// Owner is a Resource that keeps a ReplicaSet for each revision, as a Deployment does.
type Owner interface {
	Resource
	// Settled reports whether it can be judged with no Evidence.
	Settled(known watchers.Known) bool
	// Stamp changes whenever its ReplicaSets need to be read again.
	Stamp() string
}

// Evidence is what a resource does not say itself.
type Evidence struct {
	// Revisions are an Owner's, oldest first. They are nil if it is settled, or may not be read.
	Revisions []Revision
	// PodsKnown is true if the pods of the Revisions have been read.
	PodsKnown bool
}

// Mark is how a controller numbers and labels a ReplicaSet.
type Mark struct {
	Number int64
	// Formerly are the numbers that it had before it was restored.
	Formerly []int64
	// Hash stands for its template.
	Hash string
}

// Revision is a ReplicaSet.
type Revision struct {
	Mark
	Name    string
	Created time.Time
	Images  []string
	// Description compares it with the revision before.
	Description watchers.Description
	// Total and Ready count its pods: now if they are known, and otherwise when it was read.
	Total, Ready int
	// Fault is what is wrong with its pods, and Crash a crash loop or OOM kill among them.
	Fault, Crash *rollout.Cause
}

// Actor is a Resource that has actions. Its methods are pure, and refuse with a watchers.Refusal.
type Actor interface {
	Resource
	// Revisions is as in watchers.Actor.
	Revisions(e Evidence) ([]watchers.Revision, error)
	// Plan works out an action, for its preview and again just before it is written.
	Plan(e Evidence, intent watchers.Intent) (Plan, error)
	// Shows reports whether the resource shows the effect of a change of Status that was planned on premise.
	Shows(verb watchers.Verb, premise string) bool
}

// Plan is an action worked out. It sets Status, or else Spec and Restore, since one write cannot change both.
type Plan struct {
	// From to Warnings are as in watchers.Action.
	From, FromContent, ToContent string
	Effects, Warnings            []string
	// Premise is what the preview rests on. Nothing is written if it has changed.
	Premise string
	// Restore names the Revision whose template becomes spec.template.
	Restore string
	// Spec and Status map fields to their new values. A nil value removes its field.
	Spec, Status map[string]any
}
