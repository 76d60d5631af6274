// Package generic judges any custom resource that the configuration names: by
// its expressions, and otherwise by the usual conditions and observedGeneration.
package generic

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rollcall/rollcall/internal/expr"
	"github.com/rollcall/rollcall/watchers"
	"github.com/rollcall/rollcall/watchers/kubernetes/custom"
)

// Settings is one kind to follow. Its expressions are in CEL, with the object as self.
type Settings struct {
	// Group is the API group, with no version.
	Group string `yaml:"group"`
	// Kind is as in a manifest.
	Kind string `yaml:"kind"`
	// Name is what rollcall calls the kind. The default is Kind in lower case.
	Name string `yaml:"name"`
	// Revision changes with each rollout. The default is the object's generation.
	Revision expr.Text[expr.Self] `yaml:"revision"`
	// Done is true once a rollout has succeeded. The default is that condition Ready is True.
	Done expr.Bool[expr.Self] `yaml:"done"`
	// Failed is true once the controller has given up. The default is that condition Stalled is True.
	Failed expr.Bool[expr.Self] `yaml:"failed"`
	// Message says what is wrong or awaited. The default is the message of those conditions.
	Message expr.Text[expr.Self] `yaml:"message"`
}

var word = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]{0,62}$`)

// Open checks the settings. Its error is one line with the remedy.
func (s Settings) Open() (*custom.Kind, error) {
	name := strings.ToLower(cmp.Or(s.Name, s.Kind))
	switch {
	case s.Group == "" || s.Kind == "":
		return nil, errors.New("a group and a kind are needed: write them as group: helm.toolkit.fluxcd.io and kind: HelmRelease")
	case len(validation.IsDNS1123Subdomain(s.Group)) > 0:
		return nil, fmt.Errorf("%q is not an API group: give the part of apiVersion before the slash", s.Group)
	case !word.MatchString(s.Kind):
		return nil, fmt.Errorf("%q is not a kind: give it as in a manifest, such as HelmRelease", s.Kind)
	case !word.MatchString(name):
		return nil, fmt.Errorf("%q cannot be a kind's name: use letters, digits and hyphens", s.Name)
	}
	return &custom.Kind{
		Group: s.Group, Title: s.Kind, Name: name, Read: s.read,
		NoActions: watchers.Refusal("rollcall only watches kind " + s.Kind + ", and has no rollback or other action for it: change it at its source"),
	}, nil
}
