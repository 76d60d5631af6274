package nomad

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// maxLogTries bounds the search for a failed allocation whose logs still exist.
const maxLogTries = 5

// Instances implements watchers.Inspector.
func (p *platform) Instances(ctx context.Context, w rollout.Workload, revision string) ([]watchers.Instance, error) {
	r, err := p.readRun(ctx, w, revision)
	if err != nil {
		return nil, err
	}
	c := &clock{now: time.Now()}
	var failed, unready, ready []watchers.Instance
	for _, a := range r.allocations {
		instance := watchers.Instance{ID: a.ID, Group: a.TaskGroup, Node: a.NodeName, Status: a.ClientStatus, CreatedAt: unixTime(a.CreateTime)}
		for _, task := range a.TaskStates {
			instance.Restarts += int(task.Restarts)
		}
		if value(a.DeploymentStatus).Canary {
			instance.Status += ", canary"
		}
		if f := r.faultOf(a, c); f != nil {
			instance.Status += ", " + f.reason
			failed = append(failed, instance)
		} else if instance.Ready = r.ready(a, c); instance.Ready {
			ready = append(ready, instance)
		} else {
			unready = append(unready, instance)
		}
	}
	return slices.Concat(failed, unready, ready), nil
}

// Logs implements watchers.Inspector. Nomad keeps the two outputs apart, so
// standard error comes after standard output.
func (p *platform) Logs(ctx context.Context, w rollout.Workload, revision string, lines int) (watchers.Logs, error) {
	r, err := p.readRun(ctx, w, revision)
	if err != nil {
		return watchers.Logs{}, err
	}
	type suspect struct {
		allocation string
		fault      *fault
		tasks      []string
	}
	var suspects []suspect
	c := &clock{now: time.Now()}
	for _, a := range r.allocations {
		if f := r.faultOf(a, c); f != nil && f.task != "" {
			suspects = append(suspects, suspect{a.ID, f, []string{f.task}})
		} else if f != nil {
			suspects = append(suspects, suspect{a.ID, f, slices.Sorted(maps.Keys(a.TaskStates))})
		}
	}
	if len(suspects) == 0 {
		return watchers.Logs{}, watchers.Refuse("No allocation of version %s has failed.", revision)
	}
	slices.SortStableFunc(suspects, func(a, b suspect) int { return cmp.Compare(a.fault.rank(), b.fault.rank()) })
	for _, s := range suspects[:min(len(suspects), maxLogTries)] {
		for _, task := range s.tasks {
			output, err := p.readOutput(ctx, w.Namespace, s.allocation, task)
			if denied(err) {
				return watchers.Logs{}, watchers.Refuse("No logs were read: %v.", lacks("read-logs", w.Namespace))
			}
			// Nomad answers with an error for a task that never started, or whose files are gone.
			if status, _ := answer(err); err != nil && status == 0 {
				return watchers.Logs{}, p.explain(err, "read-logs", w.Namespace)
			}
			if text := lastLines(output, lines); text != "" {
				return watchers.Logs{Instance: s.allocation, Part: task, Text: text}, nil
			}
		}
	}
	return watchers.Logs{}, watchers.Refuse("The failed allocations of version %s left no output: see `nomad alloc status %s`.", revision, suspects[0].allocation)
}

// readOutput asks the agent, where the api package's own call would first dial the node.
func (p *platform) readOutput(ctx context.Context, namespace, allocation, task string) (output string, err error) {
	for _, kind := range []string{api.FSLogNameStdout, api.FSLogNameStderr} {
		q := p.query(ctx, namespace)
		q.Params = map[string]string{"task": task, "type": kind, "plain": "true", "origin": "end", "offset": strconv.Itoa(watchers.MaxLogBytes)}
		body, err := p.requests.Raw().Response("/v1/client/fs/logs/"+url.PathEscape(allocation), q)
		if err != nil {
			return output, err
		}
		tail, err := io.ReadAll(io.LimitReader(body, watchers.MaxLogBytes))
		_ = body.Close()
		if err != nil {
			return output, err
		}
		if len(tail) > 0 {
			output += strings.TrimSuffix(string(tail), "\n") + "\n"
		}
	}
	return output, nil
}

func lastLines(output string, n int) string {
	lines := strings.Split(strings.TrimRight(output, "\n"), "\n")
	text := strings.Join(lines[max(len(lines)-max(n, 1), 0):], "\n")
	return strings.ToValidUTF8(text[max(len(text)-watchers.MaxLogBytes, 0):], "")
}

// readRun reads the rollout that a revision began, with its newest allocations first.
func (p *platform) readRun(ctx context.Context, w rollout.Workload, revision string) (*run, error) {
	s, err := p.read(ctx, nameOf(w), nil)
	if err != nil {
		return nil, err
	}
	number, ok := parseRevision(revision)
	if !ok || number > s.head().number {
		return nil, watchers.Refuse("The job has no version %s: its latest is %d.", revision, s.head().number)
	}
	slices.SortFunc(s.allocations, func(a, b *api.AllocationListStub) int {
		return cmp.Or(cmp.Compare(b.CreateIndex, a.CreateIndex), cmp.Compare(a.Name, b.Name))
	})
	known := watchers.Known{Life: s.head().version.Life, Key: revisionName(number)}
	// If scaling has pushed the revision out, it lives on in the versions that did so.
	if next := s.firstRunAfter(number); next != nil && len(next.versions) > 1 {
		known.Content = next.first().content
	}
	r := s.runOnRecord(known)
	r.checks = p.readChecks(ctx, nameOf(w), r, time.Now())
	return r, nil
}

// runOnRecord returns the run of a known revision of the job's present life.
func (s snapshot) runOnRecord(known watchers.Known) *run {
	runs := s.runs(known)
	return runs[slices.IndexFunc(runs, (*run).onRecord)]
}
