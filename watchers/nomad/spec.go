package nomad

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// block is a part of a job as decoded JSON. Comparing jobs in this form misses no
// setting, whether or not rollcall has words for it.
type block = map[string]any

// specOf returns what a job runs: all but its counts, its restarts and Nomad's bookkeeping.
func specOf(job *api.Job) (block, error) {
	encoded, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	var spec block
	if err := json.Unmarshal(encoded, &spec); err != nil {
		return nil, err
	}
	// The job's own update block has been merged into those of its groups.
	drop(spec, "Stop", "Status", "StatusDescription", "Stable", "Version", "VersionTag", "SubmitTime",
		"CreateIndex", "ModifyIndex", "JobModifyIndex", "NomadTokenID", "Update")
	drop(child(spec, "Meta"), metaRestartID, metaRestartBy)
	for _, region := range children(child(spec, "Multiregion"), "Regions") {
		drop(region, "Count")
	}
	for _, g := range children(spec, "TaskGroups") {
		drop(g, "Count", "Scaling")
		for _, task := range children(g, "Tasks") {
			drop(task, "ScalingPolicies")
		}
	}
	prune(spec)
	return spec, nil
}

// prune removes unset fields, so that one which a later Nomad adds changes no
// hash. It reports whether nothing is left.
func prune(node any) (empty bool) {
	switch node := node.(type) {
	case block:
		for key, field := range node {
			// In what a person wrote freely, an empty value means something.
			if free, ok := field.(block); ok && len(free) > 0 && (key == "Config" || key == "Env" || key == "Meta") {
				continue
			}
			if prune(field) {
				delete(node, key)
			}
		}
		return len(node) == 0
	case []any:
		for _, item := range node {
			prune(item)
		}
		return len(node) == 0
	}
	return node == nil || node == "" || node == false || node == 0.0
}

func drop(b block, keys ...string) {
	for _, key := range keys {
		delete(b, key)
	}
}

func child(b block, key string) block {
	c, _ := b[key].(block)
	return c
}

func children(b block, key string) (blocks []block) {
	items, _ := b[key].([]any)
	for _, item := range items {
		if c, ok := item.(block); ok {
			blocks = append(blocks, c)
		}
	}
	return blocks
}

func text(b block, key string) string {
	switch field := b[key].(type) {
	case string:
		return field
	case float64:
		return fmt.Sprintf("%.0f", field)
	}
	return ""
}

// factsOf flattens a specification. Only images, drivers, resources and labels show their values.
func factsOf(spec block, labelKeys []string) watchers.Facts {
	facts := watchers.Facts{}
	for key, meta := range child(spec, "Meta") {
		if slices.Contains(labelKeys, key) {
			facts.Show("", "meta", key, fmt.Sprint(meta))
		} else if !slices.Contains([]string{"rollcall_actor", "rollcall_commit_url", "rollcall_commit_time", "rollcall_pipeline_url"}, key) {
			facts.Hide("", "meta", key, fingerprint(meta))
		}
	}
	hideRest(facts, "", spec, "Meta", "TaskGroups")

	uses := map[string]int{}
	for _, g := range children(spec, "TaskGroups") {
		for _, task := range children(g, "Tasks") {
			uses[text(task, "Name")]++
		}
	}
	for _, g := range children(spec, "TaskGroups") {
		part := "group " + text(g, "Name")
		hideEach(facts, part, "meta", child(g, "Meta"))
		hideEach(facts, part, "volume", child(g, "Volumes"))
		hideServices(facts, part, g)
		hideRest(facts, part, g, "Name", "Meta", "Volumes", "Services", "Tasks")
		for _, task := range children(g, "Tasks") {
			name := text(task, "Name")
			if uses[name] > 1 {
				name = text(g, "Name") + "/" + name
			}
			addTask(facts, name, task)
		}
	}
	return facts
}

func addTask(facts watchers.Facts, part string, task block) {
	facts.Show(part, "driver", "", text(task, "Driver"))
	for key, setting := range child(task, "Config") {
		switch image, isText := setting.(string); {
		case key == "image" && isText:
			facts.Show(part, rollout.FieldImage, "", image)
		case key == "command" || key == "args":
			facts.Hide(part, key, "", fingerprint(setting))
		default:
			facts.Hide(part, "config", key, fingerprint(setting))
		}
	}
	resources := child(task, "Resources")
	for _, r := range []struct{ key, field, unit string }{
		{"CPU", "cpu", " MHz"}, {"Cores", "cores", ""}, {"MemoryMB", "memory", " MiB"}, {"MemoryMaxMB", "memory max", " MiB"},
	} {
		if amount := text(resources, r.key); amount != "" {
			facts.Show(part, r.field, "", amount+r.unit)
		}
	}
	hideRest(facts, part, resources, "CPU", "Cores", "MemoryMB", "MemoryMaxMB")
	hideEach(facts, part, "env", child(task, "Env"))
	hideEach(facts, part, "meta", child(task, "Meta"))
	hideEach(facts, part, "template", byName(children(task, "Templates"), "DestPath"))
	hideEach(facts, part, "artifact", byName(children(task, "Artifacts"), "RelativeDest"))
	hideEach(facts, part, "mount", byName(children(task, "VolumeMounts"), "Destination"))
	hideServices(facts, part, task)
	hideRest(facts, part, task, "Name", "Driver", "Config", "Resources", "Env", "Meta", "Templates", "Artifacts", "VolumeMounts", "Services")
}

func hideServices(facts watchers.Facts, part string, owner block) {
	var services, checks []block
	for _, service := range children(owner, "Services") {
		checks = append(checks, children(service, "Checks")...)
		service = maps.Clone(service)
		drop(service, "Checks")
		services = append(services, service)
	}
	hideEach(facts, part, "service", byName(services, "Name"))
	hideEach(facts, part, "health check", byName(checks, "Name"))
}

// byName groups blocks by a field that need not be unique.
func byName(blocks []block, key string) map[string][]block {
	named := map[string][]block{}
	for _, b := range blocks {
		named[text(b, key)] = append(named[text(b, key)], b)
	}
	return named
}

func hideEach[T any](facts watchers.Facts, part, field string, named map[string]T) {
	for name, setting := range named {
		facts.Hide(part, field, name, fingerprint(setting))
	}
}

var wordBoundary = regexp.MustCompile(`([a-z])([A-Z])`)

// hideRest adds the other fields of b under their own names: KillTimeout as "kill timeout".
func hideRest(facts watchers.Facts, part string, b block, done ...string) {
	for key, setting := range b {
		if !slices.Contains(done, key) {
			facts.Hide(part, strings.ToLower(wordBoundary.ReplaceAllString(key, "$1 $2")), "", fingerprint(setting))
		}
	}
}
