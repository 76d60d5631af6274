package nomad

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// The job meta that a restart writes. Changing it replaces every allocation.
const (
	metaRestartID = "rollcall_restart_id"
	metaRestartBy = "rollcall_restarted_by"
)

// Nomad's defaults for a group with no update block.
const (
	defaultMinHealthy      = 10 * time.Second
	defaultHealthyDeadline = 5 * time.Minute
)

// outline is what every observation says of a job.
type outline struct {
	version     watchers.Version
	labels      map[string]string
	preferences watchers.Preferences
}

func outlineOf(name jobName, createIndex, number uint64, meta map[string]string, labelKeys []string) outline {
	o := outline{
		version:     watchers.Version{Life: salted(name, createIndex, "life"), Generation: number + 1},
		preferences: lookup(meta).Preferences(),
	}
	for _, key := range labelKeys {
		if label, ok := meta[key]; ok {
			if o.labels == nil {
				o.labels = map[string]string{}
			}
			o.labels[key] = label
		}
	}
	return o
}

func (o outline) observation() watchers.Observation {
	return watchers.Observation{Version: o.version, Labels: maps.Clone(o.labels), Preferences: o.preferences}
}

// salted hashes parts with the Raft index at which a job was created: the only
// thing that lasts as long as the job, and one that rollcall never stores.
func salted(name jobName, createIndex uint64, parts ...string) string {
	return rollout.Digest(append([]string{name.namespace, name.id, strconv.FormatUint(createIndex, 10)}, parts...)...)
}

func lookup(meta map[string]string) watchers.Lookup {
	return func(key string) string { return meta["rollcall_"+strings.ReplaceAll(key, "-", "_")] }
}

// version is a summary of one job version. It holds no value that could be secret.
type version struct {
	outline
	number uint64
	// index is the Raft index at which it was registered.
	index     uint64
	submitted time.Time
	// lost marks one that Nomad no longer keeps, of which little else is known.
	lost                    bool
	stopped, stable, system bool
	// content ignores counts and restarts.
	content              string
	restartID, restartBy string
	origin               rollout.Origin
	images, regions      []string
	groups               map[string]group
	facts                watchers.Facts
}

// group is a summary of a task group.
type group struct {
	count, canaries             int
	rolling, autoPromote        bool
	minHealthy, healthyDeadline time.Duration
	// checks names the health checks, and nomadChecks is true if Nomad runs any itself.
	checks      []string
	nomadChecks bool
	// memory is each task's hard limit in MiB.
	memory map[string]int
	// constraints are the job's, the group's and its tasks', worded as Nomad does.
	constraints []string
}

// beginsAfter reports whether v starts a rollout, given the version before it.
// Scaling and stopping do not; starting a stopped job does.
func (v version) beginsAfter(before version) bool {
	return v.lost || v.content != before.content || !before.lost && (v.restartID != before.restartID || before.stopped && !v.stopped)
}

func revisionName(number uint64) string { return strconv.FormatUint(number, 10) }

func parseRevision(revision string) (uint64, bool) {
	number, err := strconv.ParseUint(revision, 10, 64)
	return number, err == nil
}

func summarize(jobs []*api.Job, labelKeys []string) ([]version, error) {
	versions := make([]version, len(jobs))
	for i, job := range jobs {
		spec, err := specOf(job)
		if err != nil {
			return nil, fmt.Errorf("cannot summarize version %d of the job: %w", value(job.Version), err)
		}
		name, createIndex := jobName{value(job.Namespace), value(job.ID)}, value(job.CreateIndex)
		v := version{
			outline:   outlineOf(name, createIndex, value(job.Version), job.Meta, labelKeys),
			number:    value(job.Version),
			index:     value(job.JobModifyIndex),
			submitted: unixTime(value(job.SubmitTime)),
			stopped:   value(job.Stop),
			stable:    value(job.Stable),
			system:    value(job.Type) == api.JobTypeSystem,
			content:   salted(name, createIndex, "content", fingerprint(spec)),
			restartID: job.Meta[metaRestartID],
			restartBy: job.Meta[metaRestartBy],
			origin:    lookup(job.Meta).Origin(),
			groups:    map[string]group{},
			facts:     factsOf(spec, labelKeys),
		}
		if tag := job.VersionTag; tag != nil {
			v.origin.Note = strings.TrimSuffix(tag.Name+": "+tag.Description, ": ")
		}
		for _, region := range value(job.Multiregion).Regions {
			v.regions = append(v.regions, region.Name)
		}
		for _, g := range job.TaskGroups {
			v.groups[value(g.Name)] = summarizeGroup(g, job.Constraints)
			for _, task := range g.Tasks {
				if image, ok := task.Config["image"].(string); ok && !slices.Contains(v.images, image) {
					v.images = append(v.images, image)
				}
			}
		}
		versions[i] = v
	}
	return versions, nil
}

func summarizeGroup(g *api.TaskGroup, inherited []*api.Constraint) group {
	update := value(g.Update)
	summary := group{
		count:           value(g.Count),
		canaries:        value(update.Canary),
		rolling:         value(update.MaxParallel) > 0,
		autoPromote:     value(update.AutoPromote),
		minHealthy:      cmp.Or(value(update.MinHealthyTime), defaultMinHealthy),
		healthyDeadline: cmp.Or(value(update.HealthyDeadline), defaultHealthyDeadline),
		memory:          map[string]int{},
	}
	services, constraints := slices.Clone(g.Services), slices.Concat(inherited, g.Constraints)
	for _, task := range g.Tasks {
		resources := value(task.Resources)
		summary.memory[task.Name] = max(value(resources.MemoryMB), value(resources.MemoryMaxMB))
		services, constraints = append(services, task.Services...), append(constraints, task.Constraints...)
	}
	for _, c := range constraints {
		summary.constraints = append(summary.constraints, strings.TrimSpace(c.LTarget+" "+c.Operand+" "+c.RTarget))
	}
	// Checks bear on an allocation's health only if the update block says so.
	if value(update.HealthCheck) == "checks" {
		for _, service := range services {
			for _, check := range service.Checks {
				summary.checks = append(summary.checks, check.Name)
				summary.nomadChecks = summary.nomadChecks || service.Provider == "nomad"
			}
		}
	}
	return summary
}

// unixTime converts Nomad's nanoseconds, of which 0 means "not recorded".
func unixTime(nanoseconds int64) time.Time {
	if nanoseconds == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanoseconds).UTC()
}

// fingerprint hashes decoded JSON, which always encodes again.
func fingerprint(decoded any) string {
	encoded, _ := json.Marshal(decoded)
	return rollout.Digest(string(encoded))
}
