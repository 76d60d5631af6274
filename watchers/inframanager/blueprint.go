package inframanager

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"

	"cloud.google.com/go/config/apiv1/configpb"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

var (
	commitHash       = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	objectGeneration = regexp.MustCompile(`#\d+$`)
)

// unpinned says why applying a blueprint again may not do what it did, with the
// remedy. It is empty for one that is pinned.
func unpinned(b *configpb.TerraformBlueprint) string {
	switch git := b.GetGitSource(); {
	case git != nil && !commitHash.MatchString(git.GetRef()):
		return "its Git ref can move: deploy from a full commit hash"
	case git == nil && !objectGeneration.MatchString(b.GetGcsSource()):
		return "its Cloud Storage source can be overwritten: deploy from gs://BUCKET/OBJECT#GENERATION"
	case len(b.GetExternalValues()) > 0:
		return "it takes inputs from the current outputs of other deployments: give those as input values"
	}
	return ""
}

// content identifies what a revision runs. Nobody can tell whether two unpinned ones ran the same.
func (d deployment) content(r revision) string {
	b := r.GetTerraformBlueprint()
	if unpinned(b) != "" {
		return d.salted(r.id)
	}
	return d.salted(fingerprint(b))
}

// fingerprint is not salted, so it must not be stored.
func fingerprint(b *configpb.TerraformBlueprint) string {
	git := b.GetGitSource()
	return rollout.Digest(b.GetGcsSource(), git.GetRepo(), git.GetDirectory(), git.GetRef(), canonical(inputs(b)))
}

func inputs(b *configpb.TerraformBlueprint) map[string]any {
	values := map[string]any{}
	for name, variable := range b.GetInputValues() {
		values[name] = variable.GetInputValue().AsInterface()
	}
	return values
}

// canonical writes input values with sorted keys. They always marshal.
func canonical(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func blueprintFacts(b *configpb.TerraformBlueprint) watchers.Facts {
	f, git := watchers.Facts{}, b.GetGitSource()
	f.Show("", "source", "", b.GetGcsSource())
	f.Show("", "directory", "", git.GetDirectory())
	if ref := git.GetRef(); commitHash.MatchString(ref) {
		f.Show("", "ref", "", ref[:12])
	} else {
		f.Show("", "ref", "", ref)
	}
	// An address can hold a token, and one that does not parse cannot be cleaned of it.
	if repo, err := url.Parse(git.GetRepo()); err == nil && repo.Host != "" {
		f.Show("", "repository", "", repo.Host+repo.Path)
	} else if git != nil {
		f.Hide("", "repository", "", git.GetRepo())
	}
	for name, value := range inputs(b) {
		f.Hide("", "input", name, canonical(value))
	}
	for name, external := range b.GetExternalValues() {
		source := external.GetDeploymentSource()
		f.Hide("", "input", name, fmt.Sprint("from ", source.GetDeployment(), "#", source.GetOutputName()))
	}
	return f
}

func (r revision) facts() watchers.Facts {
	f := blueprintFacts(r.GetTerraformBlueprint())
	f.Show("", "Terraform constraint", "", r.GetTfVersionConstraint())
	f.Show("", "service account", "", account(r.GetServiceAccount()))
	return f
}

var accountPrefix = regexp.MustCompile(`^.*/`)

// account returns the address in a service account's name.
func account(name string) string { return accountPrefix.ReplaceAllString(name, "") }
