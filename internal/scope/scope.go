// Package scope selects workloads by pattern, for routes, rights and freezes alike.
package scope

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gobwas/glob"

	"github.com/rollcall/rollcall/rollout"
)

// Scope matches the workloads that fit all of its fields. The zero Scope matches every one.
type Scope struct {
	Cluster   Patterns            `yaml:"cluster" json:"cluster,omitempty"`
	Namespace Patterns            `yaml:"namespace" json:"namespace,omitempty"`
	Kind      Patterns            `yaml:"kind" json:"kind,omitempty"`
	Name      Patterns            `yaml:"name" json:"name,omitempty"`
	Labels    map[string]Patterns `yaml:"labels" json:"labels,omitempty"`
}

// Of returns the scope of exactly one workload.
func Of(w rollout.Workload) Scope {
	exactly := func(text string) Patterns {
		quoted := glob.QuoteMeta(text)
		return Patterns{{text: quoted, glob: glob.MustCompile(quoted)}}
	}
	return Scope{Cluster: exactly(w.Cluster), Namespace: exactly(w.Namespace), Kind: exactly(w.Kind), Name: exactly(w.Name)}
}

// Matches reports whether a workload with these labels is in the scope.
func (s Scope) Matches(w rollout.Workload, labels map[string]string) bool {
	for key, patterns := range s.Labels {
		if value, ok := labels[key]; !ok || !patterns.allow(value) {
			return false
		}
	}
	return s.Cluster.allow(w.Cluster) && s.Namespace.allow(w.Namespace) && s.Kind.allow(w.Kind) && s.Name.allow(w.Name)
}

// Covers reports whether s is sure to match all that other matches. It errs towards no.
func (s Scope) Covers(other Scope) bool {
	for key, patterns := range s.Labels {
		if theirs, ok := other.Labels[key]; !ok || !patterns.cover(theirs) {
			return false
		}
	}
	return s.Cluster.cover(other.Cluster) && s.Namespace.cover(other.Namespace) && s.Kind.cover(other.Kind) && s.Name.cover(other.Name)
}

// String writes the scope as a path, such as prod/shop-*, or "everything".
func (s Scope) String() string {
	fields := []Patterns{s.Cluster, s.Namespace, s.Kind, s.Name}
	for len(fields) > 0 && len(fields[len(fields)-1]) == 0 {
		fields = fields[:len(fields)-1]
	}
	var path []string
	for _, field := range fields {
		path = append(path, field.String())
	}
	text := strings.Join(path, "/")
	if text == "" {
		text = "everything"
	}
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		text += " " + key + "=" + s.Labels[key].String()
	}
	return text
}

// Patterns is a list of patterns, which the configuration may give as one string.
type Patterns []Pattern

// Parse compiles each text as a Pattern.
func Parse(texts ...string) (Patterns, error) {
	patterns := make(Patterns, len(texts))
	for i, text := range texts {
		if err := patterns[i].UnmarshalText([]byte(text)); err != nil {
			return nil, err
		}
	}
	return patterns, nil
}

// Match reports whether any of the patterns matches text.
func (p Patterns) Match(text string) bool {
	return slices.ContainsFunc(p, func(one Pattern) bool { return one.glob.Match(text) })
}

// String joins the patterns with commas, or is * for none.
func (p Patterns) String() string {
	if len(p) == 0 {
		return "*"
	}
	texts := make([]string, len(p))
	for i, one := range p {
		texts[i] = one.text
	}
	return strings.Join(texts, ",")
}

func (p Patterns) allow(text string) bool { return len(p) == 0 || p.Match(text) }

func (p Patterns) cover(other Patterns) bool {
	has := func(text string) bool {
		return slices.ContainsFunc(p, func(one Pattern) bool { return one.text == text })
	}
	if len(p) == 0 || has("*") {
		return true
	}
	return len(other) > 0 && !slices.ContainsFunc(other, func(one Pattern) bool {
		literal := glob.QuoteMeta(one.text) == one.text
		return !has(one.text) && (!literal || !p.Match(one.text))
	})
}

// Pattern is a shell-style pattern in which * also matches slashes.
type Pattern struct {
	text string
	glob *glob.Pattern
}

// MarshalText returns the pattern as it was written.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.text), nil }

// UnmarshalText compiles a pattern.
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	p.text = strings.TrimSpace(string(text))
	if p.glob, err = glob.Compile(p.text); err != nil {
		return fmt.Errorf("%q is not a valid pattern (%w): write a name, with * for any text", p.text, err)
	}
	return nil
}
