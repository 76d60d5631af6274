package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/rollcall/rollcall/"

func TestImportsPointInward(t *testing.T) {
	platforms := []string{"k8s.io/api/", "k8s.io/client-go/rest", "github.com/hashicorp/nomad", "cloud.google.com/", module + "watchers/kubernetes", module + "watchers/nomad"}
	for _, rule := range []struct {
		packages, because string
		banned            []string
	}{
		{"rollout", "subscribers import it, so it needs only the standard library", []string{"github.com/", "golang.org/", "k8s.io/"}},
		{"bot/... notify/... internal/... watchers watchers/tracker", "only a platform's own folder knows it", platforms},
		{"bot/... notify/...", "the hub meets trackers only on NATS", []string{module + "watchers/tracker"}},
		{"watchers/...", "watchers know nothing of Slack or commands", []string{"github.com/slack-go/", module + "bot", module + "notify"}},
		{"watchers watchers/kubernetes/... watchers/nomad/...", "a platform judges, and the tracker publishes", []string{"github.com/nats-io/"}},
		{"watchers/kubernetes/argo watchers/kubernetes/openebs watchers/kubernetes/generic", "a custom kind only judges and plans", []string{"k8s.io/client-go/"}},
		{"bot bot/command notify internal/story", "these serve the terminal as well as Slack", []string{"github.com/slack-go/"}},
		{"cmd/rollcall", "stand-ins stay out of the binary", []string{module + "test/"}},
		{"cmd/rollcall", "the whole clientset costs memory in every cluster", []string{"k8s.io/client-go/informers", "k8s.io/client-go/discovery", "github.com/argoproj/", "k8s.io/client-go/kubernetes/typed/batch"}},
	} {
		args := []string{"list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}"}
		for pattern := range strings.FieldsSeq(rule.packages) {
			args = append(args, module+pattern)
		}
		out, err := exec.CommandContext(t.Context(), "go", args...).Output()
		require.NoError(t, err)
		for dependency := range strings.FieldsSeq(string(out)) {
			for _, banned := range rule.banned {
				if strings.HasPrefix(dependency, banned) && dependency != module+rule.packages {
					t.Errorf("%s: imports %s, but %s", rule.packages, dependency, rule.because)
				}
			}
		}
	}
}
