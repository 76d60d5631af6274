package generic

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rollcall/rollcall/watchers/kubernetes/custom"
	"github.com/rollcall/rollcall/watchers/redact"
)

const maxRevision = 100

// resource is what is kept of an object.
type resource struct {
	generation int64
	// revision is empty if its expression gives nothing.
	revision string
	// current is true if the status describes the specification.
	current, suspended    bool
	done, failed, failing bool
	// reason is one word, and message is safe to publish.
	reason, message string
	// changed is when the Ready condition last did, if there is one.
	changed time.Time
}

type condition struct {
	Type, Status, Reason, Message string
	ObservedGeneration            int64
	LastTransitionTime            string
}

// trouble tells a Ready that is False for a fault from one that is merely not True yet.
var trouble = regexp.MustCompile(`(?i)fail|error|invalid|backoff|exceeded|denied`)

func (s Settings) read(o *unstructured.Unstructured) custom.Resource {
	conditions := custom.Decode[[]condition](o.Object, "status", "conditions")
	find := func(name string) (c condition) {
		if i := slices.IndexFunc(conditions, func(c condition) bool { return c.Type == name }); i >= 0 {
			c = conditions[i]
		}
		return c
	}
	ready, stalled := find("Ready"), find("Stalled")
	r := &resource{generation: o.GetGeneration(), revision: strconv.FormatInt(o.GetGeneration(), 10)}
	r.suspended = custom.Decode[bool](o.Object, "spec", "suspend") || custom.Decode[bool](o.Object, "spec", "paused")
	r.changed, _ = time.Parse(time.RFC3339, ready.LastTransitionTime)
	// Some controllers write it as a string, and some not at all.
	observed, _ := custom.Decode[json.Number](o.Object, "status", "observedGeneration").Int64()
	r.current = cmp.Or(observed, ready.ObservedGeneration, r.generation) >= r.generation

	// An expression that reads an absent field gives nothing. Its error may quote the object, and is dropped.
	r.done, r.failed = ready.Status == "True", stalled.Status == "True"
	if !s.Revision.IsZero() {
		revision, _ := s.Revision.Eval(o.Object)
		r.revision = string([]rune(revision)[:min(len([]rune(revision)), maxRevision)])
	}
	if !s.Done.IsZero() {
		r.done, _ = s.Done.Eval(o.Object)
	}
	if !s.Failed.IsZero() {
		r.failed, _ = s.Failed.Eval(o.Object)
	}
	r.done, r.failed = r.done && r.current, r.failed && r.current
	// A controller that is still retrying may say so in a condition, and leave observedGeneration behind.
	fresh := r.current || ready.ObservedGeneration >= r.generation
	r.failing = fresh && ready.Status == "False" && trouble.MatchString(ready.Reason)
	if !fresh || r.done && !r.failed {
		return r
	}
	telling := ready
	if stalled.Status == "True" && !r.failing {
		telling = stalled
	}
	if !s.Message.IsZero() {
		message, _ := s.Message.Eval(o.Object)
		telling.Message = cmp.Or(message, telling.Message)
	}
	if word.MatchString(telling.Reason) {
		r.reason = telling.Reason
	}
	r.message = custom.Excerpt(valuesIn(o).Hide(telling.Message))
	return r
}

var (
	// namingFields name things, unless they are within one of valueFields.
	namingFields = []string{"name", "kind", "namespace", "chart", "version", "releaseName", "targetNamespace", "image"}
	valueFields  = regexp.MustCompile(`(?i)value|env|arg|var|param|input|substitute|data`)
)

// valuesIn collects the values of a specification, since a controller's message can quote any of them.
func valuesIn(o *unstructured.Unstructured) redact.Values {
	values := redact.Values{}
	var walk func(field string, value any, within bool)
	walk = func(field string, value any, within bool) {
		switch v := value.(type) {
		case map[string]any:
			for key, item := range v {
				walk(key, item, within || valueFields.MatchString(key))
			}
		case []any:
			for _, item := range v {
				walk(field, item, within)
			}
		case string:
			if v != o.GetName() && v != o.GetNamespace() && (within || !slices.Contains(namingFields, field)) {
				values.Learn(v)
			}
		case float64:
			values.Learn(strconv.FormatFloat(v, 'f', -1, 64))
		case int64:
			if v >= 1000 { // Smaller ones are counts.
				values.Learn(strconv.FormatInt(v, 10))
			}
		}
	}
	walk("spec", o.Object["spec"], false)
	return values
}
