package catalog

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/rollout"
)

// Match is something that a target names.
type Match struct {
	*Entry
	// Rollout is set if the target was an id, and is then the rollout with that id.
	Rollout *rollout.Rollout
}

var idPrefix = regexp.MustCompile(`^[0-9a-f][0-9a-f-]{1,35}$`)

// maxIDSearch bounds how many of a workload's rollouts are searched for an id.
const maxIDSearch = 5000

// Resolve returns what a target names among the visible workloads, sorted. A
// whole name wins over a path, a path over an id, and what exists over what was deleted.
func (c *Catalog) Resolve(ctx context.Context, target string, visible Filter) ([]Match, error) {
	best, found := unfit, []Match(nil)
	for _, e := range c.Select(func(e *Entry) bool { return c.fit(target, e.Workload) != unfit && visible(e) }) {
		fit := c.fit(target, e.Workload)
		if e.Gone || e.Workload.IsPlan() { // A plan is often named after what it changes.
			fit += deletedPenalty
		}
		if fit < best {
			best, found = fit, nil
		}
		if fit == best {
			found = append(found, Match{Entry: e})
		}
	}
	var err error
	if prefix := strings.ToLower(target); found == nil && idPrefix.MatchString(prefix) {
		found, err = c.byID(ctx, prefix, visible)
	}
	slices.SortStableFunc(found, func(a, b Match) int { return cmp.Compare(a.Workload.String(), b.Workload.String()) })
	return found, err
}

// closeness is how well a target fits a workload; less is better.
type closeness int

const (
	wholeName closeness = iota
	path
	clusterAndName
	// otherCase is added for a target that fits only if case is ignored, as a phone may change it.
	otherCase
	deletedPenalty = 2 * otherCase
	unfit          = 2 * deletedPenalty
)

func (c *Catalog) fit(target string, w rollout.Workload) closeness {
	cut := len(target) - len(w.Name)
	if cut < 0 || !strings.EqualFold(target[cut:], w.Name) {
		return unfit
	}
	if fit := c.fitPath(target[:cut], w, func(a, b string) bool { return a == b }); fit != unfit && target[cut:] == w.Name {
		return fit
	}
	return min(c.fitPath(target[:cut], w, strings.EqualFold)+otherCase, unfit)
}

// fitPath matches what comes before the name: [[cluster/]namespace/][kind/].
// It works from the right, since a cluster's name may hold slashes.
func (c *Catalog) fitPath(prefix string, w rollout.Workload, same func(a, b string) bool) closeness {
	if prefix == "" {
		return wholeName
	}
	prefix, ok := strings.CutSuffix(prefix, "/")
	if !ok {
		return unfit
	}
	places := []string{prefix}
	if slash := strings.LastIndex(prefix, "/"); c.Kind(prefix[slash+1:]) == w.Kind {
		if slash < 0 {
			return path
		}
		places = append(places, prefix[:slash])
	}
	fit := unfit
	for _, place := range places {
		if same(place, w.Namespace) || same(place, w.Place()) {
			return path
		}
		if same(place, w.Cluster) {
			fit = clusterAndName
		}
	}
	return fit
}

// Kind returns the kind that a word stands for, such as deployment for deploy.
func (c *Catalog) Kind(word string) string {
	word = strings.ToLower(word)
	return cmp.Or(c.kinds[word], word)
}

func (c *Catalog) byID(ctx context.Context, prefix string, visible Filter) ([]Match, error) {
	fits := func(id string) bool { return strings.HasPrefix(id, prefix) }
	var records []record.Record
	var candidates []*Entry
	for _, e := range c.Select(func(e *Entry) bool {
		sameWorkload := e.ID != "" && strings.HasPrefix(prefix, string(e.ID[:rollout.WorkloadDigits]))
		return (sameWorkload || slices.ContainsFunc(e.PlatformIDs, fits)) && visible(e)
	}) {
		rec, err := c.Record(ctx, e.Workload)
		if err != nil {
			return nil, err
		}
		records, candidates = append(records, rec), append(candidates, e)
	}
	search := func(depth func(record.Record) int) (found []Match, err error) {
		for i, rec := range records {
			left := depth(rec)
			if left == 0 {
				continue
			}
			err := c.History(ctx, rec, func(r rollout.Rollout) bool {
				if fits(string(r.ID)) || fits(r.PlatformID) {
					found = append(found, Match{Entry: candidates[i], Rollout: &r})
				}
				left--
				return left > 0
			})
			if err != nil {
				return nil, err
			}
		}
		return found, nil
	}
	// Nearly every id that is asked for is recent, and the record says how far back it is.
	found, err := search(func(rec record.Record) (depth int) {
		for i, o := range rec.Outcomes() {
			if fits(string(o.ID)) || fits(o.PlatformID) {
				depth = i + 1
			}
		}
		return depth
	})
	if found != nil || err != nil {
		return found, err
	}
	return search(func(record.Record) int { return maxIDSearch })
}

// Nearest returns the visible workload whose name is most like the target's, if any is much like it.
func (c *Catalog) Nearest(target string, visible Filter) (nearest *Entry) {
	name := strings.ToLower(target[strings.LastIndex(target, "/")+1:])
	least := max(2, len(name)/3) + 1
	for _, e := range c.Select(func(e *Entry) bool { return !e.Gone && visible(e) }) {
		other := strings.ToLower(e.Workload.Name)
		distance := least + 1
		switch {
		case len(name) >= 3 && strings.HasPrefix(other, name):
			distance = min(len(other)-len(name), 2)
		case len(other)-len(name) <= least && len(name)-len(other) <= least:
			distance = levenshtein.ComputeDistance(name, other)
		}
		if distance < least || distance == least && nearest != nil && e.Workload.String() < nearest.Workload.String() {
			least, nearest = distance, e
		}
	}
	return nearest
}

// ParseWorkload reads cluster/namespace/kind/name, which names a workload even if it does not exist.
func (c *Catalog) ParseWorkload(text string) (w rollout.Workload, ok bool) {
	parts := strings.SplitN(text, "/", 4)
	if len(parts) < 4 || slices.Contains(parts, "") {
		return w, false
	}
	return rollout.Workload{Cluster: parts[0], Namespace: parts[1], Kind: c.Kind(parts[2]), Name: parts[3]}, true
}
