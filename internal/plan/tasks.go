package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// MaxTasks bounds a run, which is stored and published whole.
const MaxTasks = 100

// Expand makes a task for each target of each step.
func Expand(steps []config.Step, resolve func(config.Step) ([]rollout.Workload, error)) (tasks []Task, err error) {
	for i, s := range steps {
		t := taskOf(s)
		t.Step = i + 1
		targets := []rollout.Workload{{}}
		if t.Kind != Verify && t.Kind != GoAhead {
			if targets, err = resolve(s); err != nil {
				return nil, fmt.Errorf("step %d: %w", t.Step, err)
			}
		}
		if len(targets) == 0 {
			t.Name, t.Phase, t.Detail = cmp.Or(s.Name, "remove"), Skipped, "nothing to remove"
			tasks = append(tasks, t)
		}
		for _, t.Edit.Target = range targets {
			t.Name = strings.TrimPrefix(s.Name+": ", ": ") + cmp.Or(s.GoAhead, t.describe())
			tasks = append(tasks, t)
		}
	}
	if len(tasks) > MaxTasks {
		return nil, fmt.Errorf("the plan comes to %d steps with its targets, and the limit is %d; make it several plans", len(tasks), MaxTasks)
	}
	placeGates(tasks)
	return tasks, nil
}

func taskOf(s config.Step) Task {
	t := Task{
		Edit: watchers.Edit{Part: s.Part, Object: s.Object}, Check: s.Check, Gate: s.Gate,
		BypassIfDown: s.BypassIfDown, AtOnceIfDown: s.AtOnceIfDown, Timeout: cmp.Or(time.Duration(s.Timeout), defaultTimeout),
	}
	switch {
	case s.Check.To != "":
		t.Kind = Check
	case s.Image != "":
		t.Kind, t.Edit.Image = Image, s.Image
	case s.Patch != "":
		t.Kind, t.Edit.Patch = Patch, json.RawMessage(s.Patch)
	case s.Apply != "":
		t.Kind, t.Edit.Apply = Apply, json.RawMessage(s.Apply)
	case s.Remove:
		t.Kind, t.Edit.Remove = Remove, true
	case s.Scale == config.Restore:
		t.Kind = Restore
	case s.Parks():
		t.Kind, t.Edit.Count = Set, new(0)
	case s.Scale != "":
		count, _ := strconv.Atoi(string(s.Scale)) // Checked with the parameters.
		t.Kind, t.Edit.Count = Scale, &count
	case s.GoAhead != "":
		t.Kind, t.Timeout = GoAhead, cmp.Or(time.Duration(s.Timeout), personTimeout)
	default:
		t.Kind = Verify
	}
	return t
}

// placeGates has each gate asked from its task's cluster, or that of the nearest task before it, or the first.
func placeGates(tasks []Task) {
	var cluster string
	for _, t := range tasks {
		cluster = cmp.Or(cluster, t.Edit.Target.Cluster)
	}
	for i := range tasks {
		t := &tasks[i]
		if cluster = cmp.Or(t.Edit.Target.Cluster, cluster); t.Gate.URL != "" {
			t.Gate.Cluster = cmp.Or(t.Gate.Cluster, cluster)
		}
	}
}

func (t Task) describe() string {
	name := cmp.Or(t.Edit.Object, t.Edit.Target.Name)
	switch t.Kind {
	case Check:
		return fmt.Sprintf("check that %s is at %s", name, t.versions())
	case Verify:
		return "verify " + cmp.Or(t.Gate.Expect.String(), "that the gate answers")
	case Image:
		return fmt.Sprintf("set %s to %s", name, t.Edit.Image)
	case Undo:
		return "undo the change to " + name
	case Scale:
		return fmt.Sprintf("scale %s to %d, one at a time", name, *t.Edit.Count)
	case Set:
		return fmt.Sprintf("scale %s to %d", name, *t.Edit.Count)
	case Restore:
		return "restore the count of " + name
	}
	return string(t.Kind) + " " + name
}

// Foresee binds each task to the target that its survey found, and notes what
// there is to do. It fails if the run is sure to.
func Foresee(tasks []Task, surveys []agent.Surveyed) error {
	changed := false
	for i := range tasks {
		t, s := &tasks[i], surveys[i]
		if t.Edit.Target.Name == "" {
			continue
		}
		// A check that follows a change may be a check of that change.
		if err := t.Obstacle(s); err != nil && (t.Kind != Check || !changed || s.Refusal != "") {
			return fmt.Errorf("step %d: %w", t.Step, err)
		}
		t.Life, changed = s.Life, changed || s.Needed
		switch {
		case t.Kind == Remove && s.Gone:
			t.Phase, t.Detail = Skipped, "already gone"
		case t.parks():
			for _, change := range alreadyMade(tasks[i:], surveys[i:]) {
				t.Phase, t.Detail, change.Assumed = Skipped, "nothing is left to do while it is down", true
			}
		}
	}
	return nil
}

// Obstacle returns why the task cannot go on with its target as it is.
func (t Task) Obstacle(s agent.Surveyed) error {
	name := cmp.Or(t.Edit.Object, t.Edit.Target.Name)
	switch {
	case s.Refusal != "":
		return watchers.Refusal(s.Refusal)
	case s.Gone && (t.Kind == Remove || t.Kind == Apply):
		return nil
	case s.Gone:
		return fmt.Errorf("%s does not exist, or is stopped", name)
	case t.Life != "" && t.Life != s.Life:
		return fmt.Errorf("%s has been deleted and made again since the preview; run the plan afresh", name)
	case t.Assumed && s.Needed:
		return fmt.Errorf("%s has changed since the preview, which skipped the scale to zero; run the plan afresh", name)
	case t.Kind != Check:
		return nil
	}
	version, err := t.version(s.Standing)
	if err == nil && (version == "" || version != t.Check.From && version != t.Check.To) {
		err = fmt.Errorf("%s is at %s, not %s", name, cmp.Or(version, "no known version"), t.versions())
	}
	return err
}

func (t Task) version(s watchers.Standing) (string, error) {
	if t.Check.Label != "" {
		return s.Labels[t.Check.Label], nil
	}
	part, err := t.Edit.PartFor(s.Images)
	_, tag := watchers.SplitImage(s.Images[part])
	return tag, err
}

func (t Task) versions() string {
	return strings.TrimPrefix(t.Check.From+" or ", " or ") + t.Check.To
}

// alreadyMade returns the changes that a scale to zero encloses, if none of them is needed.
func alreadyMade(tasks []Task, surveys []agent.Surveyed) (changes []*Task) {
	for i, t := range tasks {
		switch {
		case t.Kind == Restore && t.counted() == tasks[0].counted():
			return changes
		case t.Kind == GoAhead || t.Changes() && !t.parks() && surveys[i].Needed:
			return nil
		case t.Changes() && !t.parks() && t.Kind != Restore:
			changes = append(changes, &tasks[i])
		}
	}
	return nil
}

// Fields lists where a patch or a definition sets something. Its values may be secret.
func (t Task) Fields() (paths []string) {
	var walk func(path string, value json.RawMessage)
	walk = func(path string, value json.RawMessage) {
		// Platforms merge a list by the names of its items.
		var items []json.RawMessage
		var named []struct{ Name string }
		if json.Unmarshal(value, &items) == nil && json.Unmarshal(value, &named) == nil && len(named) > 0 && named[0].Name != "" {
			for i, item := range items {
				walk(path+"["+named[i].Name+"]", item)
			}
			return
		}
		var members map[string]json.RawMessage
		if json.Unmarshal(value, &members) != nil || len(members) == 0 {
			paths = append(paths, strings.TrimPrefix(path, "."))
		}
		for _, key := range slices.Sorted(maps.Keys(members)) {
			if !strings.HasSuffix(path, "]") || !strings.EqualFold(key, "name") || len(members) == 1 {
				walk(path+"."+key, members[key])
			}
		}
	}
	if document := slices.Concat(t.Edit.Patch, t.Edit.Apply); len(document) > 0 {
		walk("", document)
	}
	return paths
}
