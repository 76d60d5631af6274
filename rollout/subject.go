package rollout

import (
	"fmt"
	"strings"
)

const (
	// Stream is the JetStream stream that holds every state change.
	Stream = "ROLLOUTS"
	// AllSubjects matches every message of Stream.
	AllSubjects = "rollouts.>"
)

// Subject returns rollouts.<cluster>.<namespace>.<kind>.<name>.<state>.
func Subject(w Workload, s State) string {
	return Filter{Cluster: w.Cluster, Namespace: w.Namespace, Kind: w.Kind, Name: w.Name, State: s}.join("_")
}

// Subjects returns the wildcard subject for every state change of w.
func (w Workload) Subjects() string {
	return strings.TrimSuffix(Subject(w, ""), "_") + "*"
}

// Filter selects state changes. An empty field matches anything.
type Filter struct {
	Cluster, Namespace, Kind, Name string
	State                          State
}

// Subject returns the wildcard subject to subscribe to.
func (f Filter) Subject() string { return f.join("*") }

func (f Filter) join(empty string) string {
	tokens := []string{"rollouts"}
	for _, text := range []string{f.Cluster, f.Namespace, f.Kind, f.Name, string(f.State)} {
		if text == "" {
			tokens = append(tokens, empty)
		} else {
			tokens = append(tokens, Token(text))
		}
	}
	return strings.Join(tokens, ".")
}

// Token makes text one token of a subject by percent-encoding every byte
// outside A-Z a-z 0-9 _ -. url.PathUnescape reverses it.
func Token(text string) string {
	var token strings.Builder
	for _, c := range []byte(text) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c == '-' {
			token.WriteByte(c)
		} else {
			fmt.Fprintf(&token, "%%%02X", c)
		}
	}
	return token.String()
}
