package command_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rollcall/rollcall/bot/command"
	"github.com/rollcall/rollcall/internal/view"
	_ "github.com/rollcall/rollcall/test/seeded"
)

func parse(t require.TestingT, line string) command.Request {
	request, help, err := command.Parse(line)
	require.NoError(t, err, line)
	require.Nil(t, help, line)
	return request
}

func TestCommandsAsPeopleTypeThem(t *testing.T) {
	for clean, typed := range map[string][]string{
		"rollback web --to 3": {
			"ROLLBACK web --TO 3", "  Undo   web\u00a0--to=3 ", "revert `web` —to 3", "rollback *web* –to #3", "`rollback web --to 3`",
			"*rollback web --to 3*", "/rollout rollback web --to 3", "rollback “web” --to ‘3’", "rollback\tweb\u200b\n--to 3", "*rollback* **web** --to 3",
		},
		"status api.shop.io -v":                       {"status <http://api.shop.io|api.shop.io> --verbose", "status `<http://api.shop.io|api.shop.io>` –v"},
		`pause web --reason "a & b don't <work>"`:     {"pause web —reason “a &amp; b don’t &lt;work&gt;”", `pause web --reason="a & b don't <work>"`},
		`freeze */shop/* --for 2h --reason "it's on"`: {"freeze */shop/* it’s on --for 2H"},
	} {
		for _, line := range typed {
			require.Equal(t, parse(t, clean), parse(t, line), line)
		}
	}
	require.Equal(t, command.Request{Name: "rollback", Target: "web", To: "3"}, parse(t, "rollback web --to 3"))
	require.Equal(t, command.Request{Name: command.Freeze, Target: "*/shop/*", For: 48 * time.Hour, Reason: "a sale"}, parse(t, "freeze */shop/* --for 2d a sale"))
	require.Equal(t, command.Overview, parse(t, " \u00a0").Name)
}

func TestBadCommandsSayWhatIsWrong(t *testing.T) {
	for line, want := range map[string]string{
		"stauts web":                         "did you mean status or stats?",
		"serve":                              "there is no command serve",
		"__complete status":                  "there is no command",
		"rollback":                           "rollback needs a TARGET",
		"rollback web 3":                     `"3" is one word too many`,
		"rollback web --yes":                 "unknown flag: --yes",
		"list --state broken":                "awaiting_promotion",
		"list --limit 5000":                  "from 1 to 200",
		"freeze prod sale":                   "needs --for",
		"freeze prod --for 2h":               "needs a REASON",
		"status web --template {{.state":     "unclosed action",
		"status web --json --template x":     "exclude each other",
		"status " + strings.Repeat("w", 1e4): "at most 4000 bytes",
	} {
		_, _, err := command.Parse(line)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "\n")
	}
}

func TestHelp(t *testing.T) {
	for line, want := range map[string]string{"help": "rollback TARGET", "HELP undo": "--to REVISION", "rollback --help": "--to REVISION", "help nonsense": "status TARGET"} {
		_, help, err := command.Parse(line)
		require.NoError(t, err)
		var lines []view.Line
		for _, block := range help.Blocks {
			lines = append(lines, block.Lines...)
		}
		require.Contains(t, view.Join(lines...).String(), want)
	}
}

func TestAnyLineParsesOrSaysWhyNot(t *testing.T) {
	fragment := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"rollback", "help", "freeze", "list", "web", "--to", "--for", "—", "-h", "--", `"`, "'", "`", "*", "<", "|", ">", "_", "/rollout", " ", " ", " "}))
	rapid.Check(t, func(t *rapid.T) {
		request, help, err := command.Parse(strings.Join(rapid.SliceOfN(fragment, 0, 8).Draw(t, "line"), ""))
		if err == nil && help == nil {
			require.NoError(t, request.Check())
		}
	})
}

func TestDecorationNeverChangesTheTarget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		target := rapid.StringMatching(`[a-z0-9]([a-z0-9._/-]{0,20}[a-z0-9])?`).Draw(t, "target")
		dress := rapid.SampledFrom([]string{"X", "`X`", "*X*", "“X”", "'X'", "<http://X|X>", "*`X`*", "```X```"}).Draw(t, "dress")
		space := rapid.SampledFrom([]string{" ", "  ", "\u00a0", " \t"}).Draw(t, "space")
		require.Equal(t, target, parse(t, "Status"+space+strings.ReplaceAll(dress, "X", target)+space).Target)
	})
}

func TestTemplates(t *testing.T) {
	format := func(template string) (string, error) {
		return command.Output{Template: template}.Format([]byte(`{"state":"failing","workload":{"name":"web"},"images":["a","b"]}`))
	}
	text, err := format(`{{.workload.name}} {{printf "%-8s" .state}}{{with .cause}}never{{end}}{{range .images}}{{.}}{{end}}`)
	require.NoError(t, err)
	require.Equal(t, "web failing ab", text)

	_, err = format("{{.State}}")
	require.ErrorContains(t, err, "--json shows the fields")
	for _, endless := range []string{
		`{{range 99999999999}}{{end}}`,
		`{{define "a"}}{{range 9}}{{template "a"}}{{end}}{{end}}{{template "a"}}`,
		`{{$x := "xx"}}{{range 99}}{{$x = print $x $x}}{{end}}`,
		strings.Repeat("{{range 9}}", 200) + strings.Repeat("{{end}}", 200),
		`{{printf "%999999s" "x"}}`,
	} {
		_, err := format(endless)
		require.Error(t, err, endless)
	}
}
