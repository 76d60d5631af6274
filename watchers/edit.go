package watchers

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/rollout"
)

// Editor is a Platform on which plans can work. Like an Actor, it reads from the
// platform itself and needs no running Watch. Either method returns a Refusal for
// a kind of edit that the platform lacks, or that it would not accept.
type Editor interface {
	// Survey says how an edit's target stands, and changes nothing. A target that
	// does not exist is no error: it is Gone.
	Survey(ctx context.Context, e Edit) (Standing, error)
	// Edit makes an edit by compare-and-set, and leaves its ID on the target in the
	// same write. If that ID is there already it does nothing and returns nil, so a
	// call can be repeated after a crash. It returns ErrMoved if the target is no
	// longer at e.Base. After any other error but a Refusal, it may have landed.
	// It does not wait for the effect. A receipt, such as the name of an operation,
	// comes back in later Surveys of the edit, unless a crash loses it.
	Edit(ctx context.Context, e Edit) (receipt string, err error)
}

// Edit is one write to a workload. At most one of Image, Patch, Count, Remove,
// Apply and Undo is set; with none, a Survey only reads.
type Edit struct {
	// ID is 32 hexadecimal digits, and the same for each try of one write. It is
	// empty in a preview.
	ID string `json:"id,omitempty"`
	// Target has no Platform if it does not exist yet.
	Target rollout.Workload `json:"target"`
	// Base is the Standing.Base on which the write was decided.
	Base    string `json:"base,omitempty"`
	Receipt string `json:"receipt,omitempty"`
	// By is who runs the plan, for the platform's own history.
	By string `json:"by,omitempty"`

	// Part is the container or task that Image is for, or the group that Count is for.
	Part string `json:"part,omitempty"`
	// Frees are the Standing.Blockers that the preview showed. The write deletes those that still block it.
	Frees []string `json:"frees,omitempty"`
	// Object is the kind/name of something in the target's namespace, such as its
	// Service. Patch and Undo then apply to that, and Standing describes it.
	Object string `json:"object,omitempty"`

	Image string `json:"image,omitempty"`
	// Patch is a JSON object to merge into the specification.
	Patch  json.RawMessage `json:"patch,omitempty"`
	Count  *int            `json:"count,omitempty"`
	Remove bool            `json:"remove,omitempty"`
	// Apply is a JSON object that defines the workload in the platform's own terms.
	// It is created if it does not exist, and otherwise updated.
	Apply json.RawMessage `json:"apply,omitempty"`
	// Undo is the ID of a Patch or Apply to reverse. What that replaced may be
	// secret, so the platform finds it by itself, or refuses.
	Undo string `json:"undo,omitempty"`
}

// Standing is a target as it is now. It holds no value that could be secret.
type Standing struct {
	// Platform is Workload.Platform, and is set even if the target is Gone.
	Platform string `json:"platform"`
	// Gone is true if there is no such target, and no instance of it is left.
	Gone bool `json:"gone,omitempty"`
	// Life is as in Version. Base changes whenever the specification does.
	Life string `json:"life,omitempty"`
	Base string `json:"base,omitempty"`

	// Landed is true if the edit with this ID has been made, whatever came after.
	// A removal has landed once the target is Gone or going.
	Landed bool `json:"landed,omitempty"`
	// Needed is true if the edit has not landed and would change something, and
	// Rolls if that change would begin a rollout.
	Needed bool `json:"needed,omitempty"`
	Rolls  bool `json:"rolls,omitempty"`

	Labels map[string]string `json:"labels,omitempty"`
	// Images maps each container or task to its image.
	Images map[string]string `json:"images,omitempty"`
	// Count instances are wanted. Ready ones, of any revision, are healthy. Where
	// instances mean nothing, all are 0.
	Count int `json:"count"`
	Ready int `json:"ready"`
	// Steady is true if the platform has taken up the newest specification and has
	// finished with it: every wanted instance runs it and is ready or, if none is
	// wanted, the last has gone.
	Steady bool `json:"steady,omitempty"`
	// Blockers are instances that keep the edit from rolling out until they are deleted.
	Blockers []string `json:"blockers,omitempty"`
	// Fault says why an edit that landed has come to nothing, if no rollout will.
	Fault string `json:"fault,omitempty"`
}

// PartFor returns the container or task that an edit is for: the one that it
// names, or the only one, or the only one whose image is of the same repository.
func (e Edit) PartFor(images map[string]string) (string, error) {
	parts := slices.Sorted(maps.Keys(images))
	fitting := slices.DeleteFunc(slices.Clone(parts), func(part string) bool {
		if e.Part != "" {
			return part != e.Part
		}
		has, _ := SplitImage(images[part])
		wanted, _ := SplitImage(e.Image)
		return len(parts) > 1 && has != wanted
	})
	switch {
	case len(parts) == 0:
		return "", Refuse("%s runs no image", e.Target.Name)
	case len(fitting) != 1:
		return "", Refuse("set the step's part to the one of %s that is meant: %s", e.Target.Name, strings.Join(parts, ", "))
	}
	return fitting[0], nil
}

// SplitImage returns an image's repository and its tag, without any digest.
func SplitImage(image string) (repository, tag string) {
	repository, _, _ = strings.Cut(image, "@")
	if colon := strings.LastIndex(repository, ":"); colon > strings.LastIndex(repository, "/") {
		return repository[:colon], repository[colon+1:]
	}
	return repository, ""
}
