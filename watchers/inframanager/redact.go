package inframanager

import (
	"net/url"
	"regexp"

	"cloud.google.com/go/config/apiv1/configpb"

	"github.com/rollcall/rollcall/watchers/redact"
)

// redactor takes input values out of the service's own texts.
type redactor struct {
	values redact.Values
	// blind is true if some inputs come from other deployments, so their values are unknown.
	blind bool
}

// newRedactor takes earlier revisions too, since an error can quote what is being replaced.
func newRedactor(current *configpb.TerraformBlueprint, revisions []revision) redactor {
	r := redactor{values: redact.Values{}}
	r.learnBlueprint(current)
	for _, revision := range revisions {
		r.learnBlueprint(revision.GetTerraformBlueprint())
	}
	return r
}

func (r *redactor) learnBlueprint(b *configpb.TerraformBlueprint) {
	r.blind = r.blind || len(b.GetExternalValues()) > 0
	for _, value := range inputs(b) {
		r.values.Learn(value)
	}
	if repo, err := url.Parse(b.GetGitSource().GetRepo()); err == nil {
		password, _ := repo.User.Password()
		r.values.Learn([]any{repo.User.Username(), password, repo.RawQuery})
	}
}

// text returns free text with no input value and nothing quoted, or nothing if that cannot be ensured.
func (r redactor) text(text string) string {
	if r.blind {
		return ""
	}
	return r.values.Hide(text)
}

var instanceKey = regexp.MustCompile(`(?s)\[".*"\]`)

// address returns a resource's address without its keys. The rest of one is code, never an input.
func address(text string) string { return instanceKey.ReplaceAllString(text, "[…]") }
