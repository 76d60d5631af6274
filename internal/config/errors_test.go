package config_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rollcall/rollcall/internal/config"
	_ "github.com/rollcall/rollcall/test/seeded"
)

func TestMain(m *testing.M) {
	for _, name := range []string{"SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "SLACK_SIGNING_SECRET", "SLACK_CHANNEL", "NATS_PASSWORD"} {
		_ = os.Unsetenv(name)
	}
	os.Exit(m.Run())
}

func aliasBomb() string {
	text := "a0: &a0 [x, x]"
	for i := 1; i < 9; i++ {
		text += fmt.Sprintf("\na%d: &a%d [%s]", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return text
}

func TestErrors(t *testing.T) {
	const rule = "access:\n- users: [U1]\n  allow: [rollback]\n"
	const freeze = "freezes:\n- for: 1h\n"
	dir := t.TempDir()
	for _, c := range [][2]string{
		{"log: {}\nslack:\n  chanel: C1", `3: unknown key "chanel" in slack; did you mean "channel"?`},
		{"zzz:", `1: unknown key "zzz" in the configuration; use one of access, agent`},
		{"clusters:\n- name: a\n  kubernetes:\n    kubeConfig: x", `4: unknown key "kubeConfig" in clusters[0].kubernetes; did you mean "kubeconfig"?`},
		{"clusters:\n- name: a\n  kubernets:", `3: unknown key "kubernets" in clusters[0]; did you mean "kubernetes"?`},
		{rule + "  match: {namespaces: a}", `4: unknown key "namespaces" in access[0].match; did you mean "namespace"?`},
		{"clusters:\n- name: a", `2: the cluster "a" has no platform; add one of the keys kubernetes, nomad`},
		{"clusters:\n- name: a\n  kubernetes:\n  nomad:", "4: clusters[0] has both kubernetes and nomad"},
		{"clusters:\n- nomad:", "2: clusters[0] has no name"},
		{"clusters:\n- {name: a/b, nomad: {}}", `2: "a/b" is not a usable name`},
		{"clusters:\n- {name: a, nomad: {}}\n- {name: a, nomad: {}}", `3: the name "a" is already used on line 2`},
		{"clusters:\n  name: a", "2: clusters must be a list, not a section of keys"},
		{"log: {}\nhttp: {}\nlog: {}", `3: "log" is already set on line 1`},
		{"- a", "1: the configuration must be a section of keys, not a list"},
		{"log:\n  level:debug", "2: log must be a section of keys, not a single value"},
		{"data_dir: [a]", "1: data_dir must be a single value, not a list"},
		{"agent: maybe", `1: agent cannot be "maybe"; write true or false`},
		{"agent: true", "1: an agent reaches its hub through an external NATS server; set nats.url"},
		{"agent: true\nnats: {url: 'nats://a'}", "1: an agent has nothing to do"},
		{"log:\n  level: warning", `2: "warning" is not a level; use one of debug, info, warn, error`},
		{"http:\n  listen: 8080", `2: http.listen cannot be "8080"`},
		{"nats:\n  listen: a:99999", `2: nats.listen cannot be "a:99999"`},
		{"nats:\n  url: a:4222", "2: nats.url is not a URL"},
		{"nats:\n  url: nats://a\n  listen: a:1", "3: nats.listen is for the embedded server"},
		{"nats:\n  url: nats://a\n  replicas: 2.5", `3: nats.replicas cannot be "2.5"; write a whole number`},
		{"nats:\n  url: nats://a\n  replicas: 7", "3: JetStream cannot keep 7 replicas"},
		{"nats:\n  replicas: 3", "2: nats.replicas is for an external NATS server"},
		{"nats:\n  tls: {key_file: a}", "2: nats.tls has only one of"},
		{"nats:\n  user: a\n  password_file: missing", "3: cannot read "},
		{"nats:\n  retention:\n    max_bytes: 1,5GB", `3: nats.retention.max_bytes: "1,5GB" is not a size`},
		{"nats:\n  retention:\n    max_bytes: 512", "3: nats.retention.max_bytes is only 512B"},
		{"nats:\n  retention:\n    max_age: 90", `3: nats.retention.max_age: "90" is not a duration`},
		{"watch:\n  stall_after: 0", "2: watch.stall_after is too short"},
		{"watch:\n  relist: 5m", `2: "5m" is not a cron schedule`},
		{"watch:\n  relist: TZ=UTC", "2: watch.relist cannot name a time zone"},
		{"watch:\n  relist: '@every -5m'", `2: "@every -5m" would come round every second`},
		{"watch:\n  relist: @every 5m", "2: not valid YAML"},
		{freeze + "  start: 0 0 30 2 *", `3: "0 0 30 2 *" never comes round`},
		{freeze + "  start: '@daily'", "3: freezes[0] needs a start"},
		{freeze + "  start: 0 0 * * *\n  time_zone: Berlin", `4: "Berlin" is not a time zone`},
		{"freezes:\n- start: 0 0 * * *", "2: freezes[0] has no length"},
		{"slack:\n  channel: #ops", `2: YAML reads #ops as a comment, so slack.channel is empty; write "#ops"`},
		{"slack:\n  channel: #ops\nlog: {}", "2: YAML reads #ops as a comment"},
		{"slack:\n  channel: ops", `2: "ops" is not a Slack channel`},
		{"routes:\n- channels: [C1, #ops]", `2: YAML gives '#' a meaning of its own here; put the value in quotes, as in "#ops"`},
		{"routes:\n- channels:\n  - C1\n  - #ops", "4: routes[0].channels[1] is left empty"},
		{"routes:\n- failures_only: true", "2: routes[0] leads nowhere"},
		{"routes:\n- channels: C1\n  states: [failing,\n    succeede]", `4: "succeede" is not a state; did you mean "succeeded"?`},
		{"routes:\n- channels: C1\n  mention: ['@oncall']", `3: "@oncall" is not the id of`},
		{"routes:\n- channels: C1\n  match: {name: '[a'}", `3: routes[0].match.name[0]: "[a" is not a valid pattern`},
		{"routes:\n- channels: C1\n  match: {kind: deploymnt}", `3: "deploymnt" is not a kind of workload; did you mean "deployment"?`},
		{"routes:\n- webhooks: [a]", `2: there is no webhook "a"`},
		{"webhooks: [{name: audit, url: 'https://a', secret_env: A}]\nroutes:\n- webhooks: [adit]", `3: "adit" is not one of the webhooks; did you mean "audit"?`},
		{"webhooks:\n- {name: a, url: 'https://a'}", `2: the webhook "a" needs one secret`},
		{"access:\n- allow: [rollback]", "2: access[0] names nobody"},
		{"access:\n- users: [U1]", "2: access[0] allows nothing"},
		{"access:\n- users: [oncall]\n  allow: logs", `2: "oncall" is not a Slack user id`},
		{"access:\n- users: [*]", `2: YAML gives '*' a meaning of its own here`},
		{"access:\n- users: [U1]\n  allow: [rolback]", `3: "rolback" is not a right; did you mean "rollback"?`},
		{rule + "  channels: ['#ops']", `4: "#ops" is not a Slack channel id`},
		{rule + "  channels: []", "4: access[0].channels is left empty"},
		{rule + "  approval:", "4: access[0].approval is left empty"},
		{rule + "  match:", "4: access[0].match is left empty"},
		{rule + "  match: {}", "4: access[0].match is left empty"},
		{rule + "  match:\n    cluster:\n    name: a", "5: access[0].match.cluster is left empty"},
		{rule + "  match: {namespace: []}", "4: access[0].match.namespace is left empty"},
		{rule + "  match: {namespace: ['']}", "4: access[0].match.namespace[0] is left empty"},
		{rule + "  match: {labels: {team: }}", "4: access[0].match.labels.team is left empty"},
		{rule + "  match: {name: *-api}", "4: "},
		{rule + "  match: {name: !prod }", `4: YAML reads "!prod" as a tag`},
		{"auto_rollback:\n- match:\n  after: 1m", "2: auto_rollback[0].match is left empty"},
		{"slack:\n  bot_token: hunter2", `2: "bot_token" would put a secret in this file`},
		{"slack:\n  bot_token_file: xoxb-hunter2", "2: a secret is written here"},
		{"nats:\n  url: nats://a:hunter2@b", "2: nats.url holds a credential"},
		{"webhooks:\n- {name: a, url: 'https://a', secret_env: hunter2=}", "2: webhooks[0].secret_env is not the name of"},
		{"log: {}\n---\nhttp: {}", "2: a second YAML document"},
		{"log:\n\tlevel: info", "2: not valid YAML: found character that cannot start any token; indent with spaces"},
		{"log: {}\n# caf\xe9 \n", "2: not valid YAML: invalid trailing UTF-8 octet; save the file as UTF-8"},
		{"log: {}\nagent:\u00a0true\nhttp: {}", "2: this line has a no-break space"},
		{"```yaml\nlog: {}\n```", "1: not valid YAML: found character that cannot start any token; remove the ``` lines"},
		{rule + "  match: {name: *api}", "4: not valid YAML: unknown anchor 'api' referenced; quote a pattern"},
		{"log: {{ level }}", "1: a key in log is not a word"},
		{"log: &a {level: *a}", "1: values nest more than 32 deep"},
		{"log: " + strings.Repeat("[", 40) + strings.Repeat("]", 40), "1: values nest more than 32 deep"},
		{aliasBomb(), "6: the file expands to more than 200000 values"},
		{strings.Repeat("#", 1<<20+1), " cannot read the configuration (it is over the limit of 1MiB)"},
	} {
		path := write(t, dir, "rollcall.yaml", c[0])
		_, err := config.Load(path, drivers)
		if assert.ErrorContains(t, err, path+":"+c[1], "%.200s", c[0]) {
			assert.Regexp(t, `(;|\):) \w`, err.Error(), "it gives no remedy")
			assert.NotRegexp(t, "hunter2|\n", err.Error())
		}
	}
	_, err := config.Load(dir+"/missing.yaml", drivers)
	assert.ErrorContains(t, err, "no such file or directory")
}

func TestAnyDamageLoadsOrGivesOneLine(t *testing.T) {
	example, dir := regexp.MustCompile(`(?m)^ *#.*\n`).ReplaceAllString(read(t, "config.example.yaml"), ""), t.TempDir()
	oneLine := regexp.MustCompile(`^` + regexp.QuoteMeta(dir) + `/rollcall\.yaml:[1-9]\d*: \PC+(;|\):) \PC+$`)
	scraps := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		"", "\n", "\t", " ", ": ", "- ", "[", "]", "{", "}", "#", `"`, "*", "&a ", "*a", "<<: ", "!!binary ", "~", "\n---\n", "? ", "|\n", "\x00", "\xff", `"\e"`,
	}))
	rapid.Check(t, func(t *rapid.T) {
		text := example
		for range rapid.IntRange(1, 3).Draw(t, "edits") {
			from := int(rapid.Uint32().Draw(t, "from")) * 7919 % (len(text) + 1)
			to := min(from+rapid.IntRange(0, 20).Draw(t, "length"), len(text))
			text = text[:from] + scraps.Draw(t, "scrap") + text[to:]
		}
		c, err := config.Load(write(t, dir, "rollcall.yaml", text), drivers)
		if err != nil {
			require.Regexp(t, oneLine, err.Error())
			return
		}
		for _, rule := range c.Access {
			require.NotEmpty(t, append(rule.Users, rule.Groups...))
			require.Subset(t, config.Rights(), rule.Allow)
		}
	})
}
