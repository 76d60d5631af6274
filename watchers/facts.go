package watchers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rollcall/rollcall/rollout"
)

// Facts is a specification flattened for comparison. Platforms fill one for each
// revision, and Diff words the difference in the same way for all of them.
type Facts map[factKey]fact

type factKey struct{ part, field, name string }

type fact struct {
	value  string
	secret bool
}

// Show adds a fact whose value may be published. An empty value adds nothing.
func (f Facts) Show(part, field, name, value string) {
	if value != "" {
		f[factKey{part, field, name}] = fact{value: value}
	}
}

// Hide adds a fact whose value is compared but never published.
func (f Facts) Hide(part, field, name, value string) {
	f[factKey{part, field, name}] = fact{value: value, secret: true}
}

// Diff lists what differs between two specifications, images first.
func Diff(before, after Facts) []rollout.Change {
	all := Facts{}
	maps.Copy(all, before)
	maps.Copy(all, after)
	hadPart, hasPart := before.parts(), after.parts()
	var changes []rollout.Change
	for key := range all {
		from, had := before[key]
		to, has := after[key]
		change := rollout.Change{Part: key.part, Field: key.field, Name: key.name, Op: rollout.Modified}
		_, imaged := all[factKey{part: key.part, field: rollout.FieldImage}]
		switch {
		case imaged && key.part != "" && hadPart[key.part] != hasPart[key.part] && all[key].secret && key.name == "":
			continue // Its image says that a part came or went; the list of its settings adds nothing.
		case !had:
			change.Op = rollout.Added
		case !has:
			change.Op = rollout.Removed
		case from == to:
			continue
		}
		if !from.secret && !to.secret {
			change.From, change.To = from.value, to.value
		}
		changes = append(changes, change)
	}
	slices.SortFunc(changes, func(a, b rollout.Change) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Part, b.Part), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Name, b.Name))
	})
	return changes
}

func (f Facts) parts() map[string]bool {
	parts := map[string]bool{}
	for key := range f {
		parts[key.part] = true
	}
	return parts
}

// rank puts first the changes that say most.
func rank(c rollout.Change) int {
	switch {
	case c.Field == rollout.FieldImage:
		return 0
	case c.From != "" || c.To != "":
		return 1
	}
	return 2
}

// Among words a count of new instances: "3 of 4 new pods".
func Among(affected, total int, unit string) string {
	if total != 1 {
		unit += "s"
	}
	return fmt.Sprintf("%d of %d new %s", affected, total, unit)
}
