package nomad

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/watchers"
)

// flagEdit, in a version's submission, is the id of the edit that made it.
const flagEdit = "rollcall_edit"

// Survey implements watchers.Editor.
func (p *platform) Survey(ctx context.Context, e watchers.Edit) (watchers.Standing, error) {
	standing, _, err := p.draft(ctx, e)
	return standing, err
}

// Edit implements watchers.Editor. Every edit registers the job, since only that is
// compare-and-set. A removal stops the job, and leaves it to Nomad's garbage collector.
func (p *platform) Edit(ctx context.Context, e watchers.Edit) (string, error) {
	standing, job, err := p.draft(ctx, e)
	switch {
	case err != nil || standing.Landed:
		return "", err
	case standing.Base != e.Base || !standing.Needed:
		return "", watchers.ErrMoved
	}
	options := &api.RegisterOptions{EnforceIndex: true, ModifyIndex: value(job.JobModifyIndex)}
	job.Stable, job.VersionTag, job.NomadTokenID = nil, nil, nil
	if options.Submission, err = sign(job, value(job.Version)+1, "plan", e.By); err != nil {
		return "", err
	}
	options.Submission.VariableFlags[flagEdit] = e.ID
	_, _, err = p.requests.Jobs().RegisterOpts(job, options, p.write(ctx, e.Target.Namespace))
	intent := watchers.Intent{Verb: "change", Workload: e.Target}
	if err = p.outcome(err, plan{Action: watchers.Action{Intent: intent}, capability: "register-job"}); errors.Is(err, errRaced) {
		err = watchers.ErrMoved
	}
	return "", err
}

// draft reads a job, and returns it as the edit would leave it.
func (p *platform) draft(ctx context.Context, e watchers.Edit) (standing watchers.Standing, job *api.Job, err error) {
	standing.Platform = platformName
	if e.Apply != nil || e.Object != "" {
		return standing, nil, watchers.Refuse("on Nomad a plan changes only jobs that exist: use image, patch, scale or remove, with no object")
	}
	s, err := p.readSubject(ctx, e.Target)
	if errors.Is(err, watchers.ErrNotFound) {
		standing.Gone, standing.Landed = true, e.Remove
		return standing, nil, nil
	}
	if err == nil {
		err = p.explain(p.readProgress(ctx, s.name, &s.snapshot), readJob, s.name.namespace)
	}
	if err != nil {
		return standing, nil, err
	}
	head, job := s.head(), s.jobs[len(s.jobs)-1]
	standing = s.standing(e)
	made, err := p.madeBy(ctx, s, e.ID)
	if standing.Landed = made >= 0 || e.Remove && head.stopped; err != nil || standing.Landed || standing.Gone {
		return standing, job, err
	}

	before := fingerprint(job)
	if job, err = p.revise(ctx, s, e, standing); err != nil {
		return standing, nil, err
	}
	revised, err := summarize([]*api.Job{job}, p.labelKeys)
	if err != nil {
		return standing, nil, err
	}
	standing.Needed, standing.Rolls = fingerprint(job) != before, revised[0].content != head.content
	if standing.Needed && (head.stopped || len(head.regions) > 0) {
		err = watchers.Refuse("%s is stopped or spans several regions, and a plan changes neither", e.Target.Name)
	}
	return standing, job, err
}

// standing counts the group that a scaling names, and otherwise all.
func (s subject) standing(e watchers.Edit) watchers.Standing {
	head := s.head()
	standing := watchers.Standing{
		Platform: platformName, Life: head.version.Life, Base: fmt.Sprintf("%s-%d", head.version.Life, head.number),
		Labels: head.labels, Images: map[string]string{},
	}
	for name, task := range imageTasks(s.jobs[len(s.jobs)-1]) {
		standing.Images[name] = task.Config["image"].(string)
	}
	counted := func(group string) bool { return e.Count == nil || e.Part == "" || e.Part == group }
	for name, g := range head.groups {
		if counted(name) && !head.stopped {
			standing.Count += g.count
		}
	}
	var live, current int
	for _, a := range s.allocations {
		if !counted(a.TaskGroup) || a.ClientStatus != api.AllocClientStatusRunning && a.ClientStatus != api.AllocClientStatusPending {
			continue
		}
		live++
		if a.ClientStatus == api.AllocClientStatusRunning && a.DesiredStatus == api.AllocDesiredStatusRun && (a.DeploymentStatus == nil || value(a.DeploymentStatus.Healthy)) {
			standing.Ready++
		}
		if a.JobVersion == head.number {
			current++
		}
	}
	if head.system && !head.stopped {
		standing.Count = max(live, 1)
	}
	d := s.deploymentOf(head.number)
	finished := standing.Count == 0 || d == nil && current == live || d != nil && d.Status == api.DeploymentStatusSuccessful
	standing.Steady = finished && !s.scheduling() && live == standing.Count && standing.Ready == live
	standing.Gone = head.stopped && live == 0
	return standing
}

// imageTasks names a task by its group too if the job has several groups.
func imageTasks(job *api.Job) map[string]*api.Task {
	tasks := map[string]*api.Task{}
	for _, g := range job.TaskGroups {
		for _, task := range g.Tasks {
			name := task.Name
			if len(job.TaskGroups) > 1 {
				name = value(g.Name) + "/" + name
			}
			if _, ok := task.Config["image"].(string); ok {
				tasks[name] = task
			}
		}
	}
	return tasks
}

// madeBy returns the index of the first version that an edit made, or -1.
func (p *platform) madeBy(ctx context.Context, s subject, id string) (int, error) {
	for i := 0; id != "" && i < len(s.versions); i++ {
		submission, _, err := p.requests.Jobs().Submission(s.name.id, int(s.versions[i].number), p.query(ctx, s.name.namespace))
		if status, _ := answer(err); err != nil && status != http.StatusNotFound {
			return -1, p.explain(err, readJob, s.name.namespace)
		}
		if value(submission).VariableFlags[flagEdit] == id {
			return i, nil
		}
	}
	return -1, nil
}

func (p *platform) revise(ctx context.Context, s subject, e watchers.Edit, standing watchers.Standing) (*api.Job, error) {
	job := s.jobs[len(s.jobs)-1]
	switch {
	case e.Image != "":
		part, err := e.PartFor(standing.Images)
		if err != nil {
			return nil, err
		}
		imageTasks(job)[part].Config["image"] = e.Image
	case e.Count != nil:
		g := job.LookupTaskGroup(e.Part)
		if e.Part == "" && len(job.TaskGroups) == 1 {
			g = job.TaskGroups[0]
		}
		if g == nil || s.head().system {
			return nil, watchers.Refuse("set the step's part to the group of %s to scale; a system job has no count", e.Target.Name)
		}
		g.Count = e.Count
	case e.Remove:
		job.Stop = new(true)
	case e.Patch != nil:
		return patched(job, e.Patch)
	case e.Undo != "":
		made, err := p.madeBy(ctx, s, e.Undo)
		if err != nil {
			return nil, err
		}
		return s.undone(made)
	}
	return job, nil
}

// undone returns the version before the one at index made, with today's counts.
func (s subject) undone(made int) (*api.Job, error) {
	today := s.jobs[len(s.jobs)-1]
	switch {
	case made < 1:
		return nil, watchers.Refuse("Nomad no longer keeps the version of %s from before the patch: reverse it by hand", s.name.id)
	case s.head().content == s.versions[made-1].content:
		return today, nil
	case s.head().content != s.versions[made].content:
		return nil, watchers.Refuse("%s has changed again since the patch: roll it back by itself", s.name.id)
	}
	job := s.jobs[made-1]
	job.Version, job.JobModifyIndex = today.Version, today.JobModifyIndex
	for _, g := range job.TaskGroups {
		if now := today.LookupTaskGroup(value(g.Name)); now != nil {
			g.Count, g.Scaling = now.Count, now.Scaling
		}
	}
	return job, nil
}

func patched(job *api.Job, patch json.RawMessage) (*api.Job, error) {
	var whole, changes block
	encoded, err := json.Marshal(job)
	if err = errors.Join(err, json.Unmarshal(encoded, &whole), json.Unmarshal(patch, &changes)); err == nil {
		encoded, err = json.Marshal(merge(whole, changes))
	}
	decoder, result := json.NewDecoder(bytes.NewReader(encoded)), new(api.Job)
	decoder.DisallowUnknownFields()
	if err != nil || decoder.Decode(result) != nil {
		return nil, watchers.Refuse("the patch does not fit a Nomad job: use the fields that `nomad job inspect` shows")
	}
	if value(result.ID) != value(job.ID) || value(result.Namespace) != value(job.Namespace) {
		return nil, watchers.Refuse("a patch cannot change a job's ID or namespace")
	}
	result.Version, result.JobModifyIndex = job.Version, job.JobModifyIndex
	return result, nil
}

// merge applies a JSON merge patch, except that groups, tasks and other named blocks are merged by Name.
func merge(node, patch any) any {
	switch patch := patch.(type) {
	case block:
		merged, ok := node.(block)
		if !ok {
			merged = block{}
		}
		for key, field := range patch {
			if merged[key] = merge(merged[key], field); field == nil {
				delete(merged, key)
			}
		}
		return merged
	case []any:
		nameOf := func(item any) string { b, _ := item.(block); return text(b, "Name") }
		if len(patch) == 0 || slices.ContainsFunc(patch, func(item any) bool { return nameOf(item) == "" }) {
			return patch
		}
		items, _ := node.([]any)
		for _, item := range patch {
			if i := slices.IndexFunc(items, func(held any) bool { return nameOf(held) == nameOf(item) }); i >= 0 {
				items[i] = merge(items[i], item)
			} else {
				items = append(items, item)
			}
		}
		return items
	}
	return patch
}
