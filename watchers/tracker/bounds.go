package tracker

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Whatever a workload holds, its events stay far below NATS's payload limit.
const (
	maxText        = 1000
	maxItems       = 100
	maxChangeBytes = 48 << 10
	maxLabelBytes  = 8 << 10
)

// bounded shortens a verdict's texts and lists, leaving the original as it was.
func bounded(v watchers.Verdict) watchers.Verdict {
	v.Cause, v.Relapse = boundedCause(v.Cause), boundedCause(v.Relapse)
	v.Progress.Note = clip(v.Progress.Note)
	v.Progress.Groups = v.Progress.Groups[:min(len(v.Progress.Groups), maxItems)]
	v.Progress.Steps = slices.Clone(v.Progress.Steps[:min(len(v.Progress.Steps), maxItems)])
	for i, step := range v.Progress.Steps {
		v.Progress.Steps[i].Name, v.Progress.Steps[i].Detail = clip(step.Name), clip(step.Detail)
	}
	v.Images = slices.Clone(v.Images[:min(len(v.Images), maxItems/10)])
	for i := range v.Images {
		v.Images[i] = clip(v.Images[i])
	}
	if v.Description != nil {
		d := *v.Description
		d.Changes = boundedChanges(d.Changes)
		o := &d.Origin
		o.Actor, o.Tool, o.Note = clip(o.Actor), clip(o.Tool), clip(o.Note)
		if o.Owner != nil {
			o.Owner = &rollout.Owner{Kind: clip(o.Owner.Kind), Name: clip(o.Owner.Name), Reconciles: o.Owner.Reconciles}
		}
		for _, link := range []*string{&o.CommitURL, &o.PipelineURL} {
			if len(*link) > maxText {
				*link = ""
			}
		}
		v.Description = &d
	}
	return v
}

func boundedCause(c *rollout.Cause) *rollout.Cause {
	if c == nil {
		return nil
	}
	return &rollout.Cause{Reason: clip(c.Reason), Message: clip(c.Message)}
}

func boundedChanges(changes []rollout.Change) []rollout.Change {
	const overhead = 64
	var kept []rollout.Change
	room := maxChangeBytes
	for i, c := range changes {
		c.Part, c.Name, c.From, c.To = clip(c.Part), clip(c.Name), clip(c.From), clip(c.To)
		if room -= overhead + len(c.Part) + len(c.Name) + len(c.From) + len(c.To); room < 0 {
			return append(kept, rollout.Change{Field: fmt.Sprintf("%d more fields", len(changes)-i), Op: rollout.Modified})
		}
		kept = append(kept, c)
	}
	return kept
}

func boundedLabels(labels map[string]string) map[string]string {
	kept := make(map[string]string, len(labels))
	room := maxLabelBytes
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if size := len(key) + len(labels[key]); size <= room {
			kept[key], room = labels[key], room-size
		}
	}
	return kept
}

// clip also makes text valid UTF-8, so that it comes back from the store unchanged.
func clip(text string) string {
	if len(text) > maxText {
		text = text[:maxText] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

// sameJSON reports whether two values would be stored alike.
func sameJSON[T any](a, b T) bool { return bytes.Equal(encode(a), encode(b)) }

// encode is for stored types, which always marshal.
func encode[T any](v T) []byte {
	encoded, _ := json.Marshal(v)
	return encoded
}
