package story

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
)

// briefChanges is how many changes fit a phone's screen beside the rest.
const briefChanges = 5

// Changes sums up a rollout's changes in one line. One with none recorded shows its images.
func Changes(r rollout.Rollout) view.Line {
	if len(r.Changes) == 0 {
		return view.Line{view.Code(strings.Join(r.Images, ", "))}
	}
	severalParts := slices.ContainsFunc(r.Changes, func(c rollout.Change) bool { return c.Part != r.Changes[0].Part })
	var parts []view.Line
	for _, c := range r.Changes[:min(len(r.Changes), briefChanges)] {
		if c.Field == rollout.FieldImage {
			c.Field, c.Part = "", cmp.Or(c.Part, c.Field)
			c.From, c.To = versions(c.From, c.To)
		} else if !severalParts {
			c.Part = ""
		}
		c.From, c.To = differing(c.From, c.To)
		parts = append(parts, Change(c))
	}
	if more := len(r.Changes) - briefChanges; more > 0 {
		parts = append(parts, view.Line{view.Textf("and %d more", more)})
	}
	return view.Join(parts...)
}

// Change words one change: "app memory limit 512Mi → 256Mi", "env +FEATURE_X".
func Change(c rollout.Change) view.Line {
	subject := func(name string) string {
		return strings.Join(strings.Fields(c.Part+" "+c.Field+" "+name), " ")
	}
	switch {
	case c.Field == rollout.FieldRestart && c.Op == rollout.Removed:
		return view.Line{view.Text("restart undone")}
	case c.Field == rollout.FieldRestart:
		return view.Line{view.Text("restarted")}
	case c.From != "" && c.To != "":
		return view.Line{view.Text(subject(c.Name) + " "), view.Code(c.From), view.Text(" → "), view.Code(c.To)}
	case c.To != "":
		return view.Line{view.Text(subject(c.Name) + " "), view.Code(c.To)}
	case c.From != "":
		return view.Line{view.Text(subject(c.Name) + " "), view.Code(c.From), view.Text(" removed")}
	case c.Op == rollout.Modified:
		return view.Line{view.Text(subject(c.Name) + " changed")}
	case c.Name == "":
		return view.Line{view.Text(subject("") + " " + string(c.Op))}
	case c.Op == rollout.Added:
		return view.Line{view.Text(subject("+" + c.Name))}
	}
	return view.Line{view.Text(subject("−" + c.Name))}
}

// differing drops the items that two lists share, such as a probe's unchanged timings.
func differing(from, to string) (string, string) {
	before, after := strings.Split(from, ", "), strings.Split(to, ", ")
	if len(before) != len(after) || from == to {
		return from, to
	}
	for i := len(before) - 1; i >= 0; i-- {
		if before[i] == after[i] {
			before, after = slices.Delete(before, i, i+1), slices.Delete(after, i, i+1)
		}
	}
	return strings.Join(before, ", "), strings.Join(after, ", ")
}

// versions drops the repository that two images share.
func versions(from, to string) (string, string) {
	fromRepository, fromVersion := splitImage(from)
	toRepository, toVersion := splitImage(to)
	if fromRepository != toRepository || fromVersion == toVersion {
		return from, to
	}
	return fromVersion, toVersion
}

// Version returns the tag of a rollout's changed image, or else of its first.
func Version(r rollout.Rollout) string {
	images := r.Images
	if len(r.Changes) > 0 && r.Changes[0].Field == rollout.FieldImage && r.Changes[0].To != "" {
		images = []string{r.Changes[0].To}
	}
	if len(images) == 0 {
		return ""
	}
	_, version := splitImage(images[0])
	return version
}

// splitImage parts an image into its repository and its tag, with any digest shortened.
func splitImage(image string) (repository, version string) {
	repository, digest, pinned := strings.Cut(image, "@")
	if colon := strings.LastIndex(repository, ":"); colon > strings.LastIndex(repository, "/") {
		repository, version = repository[:colon], repository[colon+1:]
	}
	if pinned {
		digest = strings.TrimPrefix(digest, "sha256:")
		version += "@" + digest[:min(len(digest), 12)]
	}
	return repository, cmp.Or(version, "latest")
}

// Origin says who or what made a change.
func Origin(o rollout.Origin) view.Line {
	var parts []view.Line
	add := func(prefix, text, url string) {
		if text != "" {
			parts = append(parts, view.Line{{Text: prefix + text, URL: url}})
		}
	}
	add("by ", o.Actor, "")
	add("via ", o.Tool, "")
	if o.Owner != nil {
		add("", o.Owner.String(), "")
	}
	add("", o.Note, "")
	if o.CommitURL != "" {
		add("", "commit", o.CommitURL)
	}
	if o.PipelineURL != "" {
		add("", "pipeline", o.PipelineURL)
	}
	return view.Join(parts...)
}
