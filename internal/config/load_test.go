package config_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// settings has the keys that the example gives either platform.
type settings struct {
	watchers.Settings `json:"-"`

	Kubeconfig string              `yaml:"kubeconfig"`
	Context    string              `yaml:"context"`
	Namespaces []string            `yaml:"namespaces"`
	Address    string              `yaml:"address"`
	Region     string              `yaml:"region"`
	Labels     []string            `yaml:"labels"`
	Resources  []map[string]string `yaml:"resources"`
}

func driver(name string, found watchers.Settings) watchers.Driver {
	return watchers.Driver{
		Name: name, Kinds: map[string]string{"deployment": "deployment", "deploy": "deployment", "job": "job"},
		NewSettings: func() watchers.Settings { return &settings{} },
		Discover:    func() (string, watchers.Settings) { return "default", found },
	}
}

var drivers = []watchers.Driver{driver("kubernetes", nil), driver("nomad", nil)}

func write(t require.TestingT, dir, name, text string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func load(t *testing.T, text string) *config.Config {
	t.Helper()
	c, err := config.Load(write(t, t.TempDir(), "rollcall.yaml", text), drivers)
	require.NoError(t, err)
	return c
}

func read(t *testing.T, name string) string {
	text, err := os.ReadFile("../../" + name)
	require.NoError(t, err)
	return string(text)
}

// meaning is all that a configuration says.
func meaning(t require.TestingT, c *config.Config) string {
	c.File = ""
	text, err := json.Marshal(c)
	require.NoError(t, err)
	return string(text)
}

func TestDefaults(t *testing.T) {
	none, err := config.Load("", drivers)
	require.NoError(t, err)
	assert.Empty(t, none.Clusters)
	assert.True(t, filepath.IsAbs(none.DataDir))
	assert.Equal(t, "{127.0.0.1:8080} 127.0.0.1:4222 {90d 1GiB} {@every 5m 10m 30m 15s} {info text} https://slack.com/api/\n",
		fmt.Sprintln(none.HTTP, none.NATS.Listen, none.NATS.Retention, none.Watch, none.Log, none.Slack.APIURL))
	for _, empty := range []string{"", "# nothing\n", "---\n", "{}", "slack:\nnats:\n  retention:\n  listen:\nlog: {}\naccess:\nroutes: []\n", "slack:\n  channel: # to do\n"} {
		assert.Equal(t, meaning(t, none), meaning(t, load(t, empty)), empty)
	}

	c := load(t, "freezes: [{start: 0 0 * * *, for: 1h}]\nauto_rollback: [{match: {cluster: a}}, {after: 0s}]\nslack: {api_url: 'http://127.0.0.1:1/api'}")
	assert.Equal(t, "UTC", c.Freezes[0].TimeZone)
	assert.EqualValues(t, 2*time.Minute, c.AutoRollback[0].After)
	assert.Zero(t, c.AutoRollback[1].After)
	assert.Equal(t, "http://127.0.0.1:1/api/", c.Slack.APIURL)
}

func TestDiscovery(t *testing.T) {
	t.Setenv("SLACK_CHANNEL", "#deploys")
	found := &settings{Context: "here"}
	both := []watchers.Driver{driver("one", found), driver("none", nil), driver("two", found)}
	c, err := config.Load("", both)
	require.NoError(t, err)
	assert.Equal(t, []config.Cluster{{Name: "default", Platform: "one", Settings: found}, {Name: "default-two", Platform: "two", Settings: found}}, c.Clusters)
	assert.Equal(t, "#deploys", c.Slack.Channel)

	c, err = config.Load(write(t, t.TempDir(), "hub.yaml", ""), both)
	require.NoError(t, err)
	assert.Empty(t, c.Clusters)
	assert.Empty(t, c.Slack.Channel)
}

func TestPaths(t *testing.T) {
	t.Setenv("HOME", "/home/oncall")
	c := load(t, "data_dir: data\nslack: {bot_token_file: ~/token}")
	assert.Equal(t, filepath.Join(filepath.Dir(c.File), "data"), c.DataDir)
	assert.Equal(t, "/home/oncall/token", c.Slack.BotTokenFile)
	assert.Equal(t, "/etc/a", c.Path("/etc/a"))
	assert.Empty(t, c.Path(""))
}

func TestShorthand(t *testing.T) {
	c := load(t, `
clusters:
  - name: 2027
    kubernetes:
  - {name: " edge ", read_only: yes, nomad: {namespaces: default}}
access:
  - &rule {users: U1, allow: rollback, match: {kind: Deploy, labels: {version: 1.10}}}
  - <<: *rule
    users: ["*"]
`)
	assert.Equal(t, []config.Cluster{
		{Name: "2027", Platform: "kubernetes", Settings: &settings{}},
		{Name: "edge", ReadOnly: true, Platform: "nomad", Settings: &settings{Namespaces: []string{"default"}}},
	}, c.Clusters)
	assert.Equal(t, []string{"*"}, c.Access[1].Users)
	assert.True(t, c.Access[1].Match.Matches(rollout.Workload{Kind: "deployment"}, map[string]string{"version": "1.10"}))
	assert.False(t, c.Access[1].Match.Matches(rollout.Workload{Kind: "deployment"}, map[string]string{"version": "1.1"}))
}

func TestExampleAndReferenceShowEveryKey(t *testing.T) {
	example, reference := read(t, "config.example.yaml"), read(t, "docs/configuration.md")+read(t, "docs/plans.md")
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		if typ.Kind() == reflect.Slice {
			typ = typ.Elem()
		}
		if typ.Kind() != reflect.Struct {
			return
		}
		for field := range typ.Fields() {
			if key := field.Tag.Get("yaml"); key != "" && key != "-" {
				assert.Regexp(t, `\b`+key+":", example)
				assert.Regexp(t, "[`.]"+key+"[`.[:]", reference)
				visit(field.Type)
			}
		}
	}
	visit(reflect.TypeFor[config.Config]())

	c := load(t, example)
	assert.Equal(t, &settings{Kubeconfig: "~/.kube/config", Context: "prod", Namespaces: []string{"shop", "payments"},
		Resources: []map[string]string{{"group": "helm.toolkit.fluxcd.io", "kind": "HelmRelease"}}}, c.Clusters[0].Settings)
	assert.Equal(t, "prod/shop,shop-*/deployment/* team=checkout", c.Routes[0].Match.String())
	assert.EqualValues(t, 64*time.Hour, c.Freezes[0].For)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := strings.Replace(read(t, "config.example.yaml"), "No deploys", "Não deploys", 1)
	var tree map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(clean), &tree))
	asJSON, err := json.MarshalIndent(tree, "", "\t")
	require.NoError(t, err)
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		require.NoError(t, err)
		return text
	}
	for name, text := range map[string]string{
		"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "byte-order mark": "\uFEFF" + clean,
		"UTF-16LE": utf16(unicode.LittleEndian), "UTF-16BE": utf16(unicode.BigEndian),
		"stray spaces": strings.ReplaceAll(clean, "\n", "  \n"), "no last line end": strings.TrimSpace(clean),
		"JSON": string(asJSON), "empty documents": "---\n---\n" + clean + "---\n# the end\n",
	} {
		assert.Equal(t, meaning(t, load(t, clean)), meaning(t, load(t, text)), name)
	}
}
