package main

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/bot/command"
	"github.com/rollcall/rollcall/internal/cli"
	"github.com/rollcall/rollcall/internal/config"
)

// documents returns the text of each file with one of the extensions, by its path from the root.
func documents(t *testing.T, root string, extensions ...string) map[string]string {
	texts := map[string]string{}
	require.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && slices.Contains(extensions, filepath.Ext(path)) {
			var text []byte
			text, err = os.ReadFile(path)
			texts[path] = string(text)
		}
		return err
	}))
	require.NotEmpty(t, texts)
	return texts
}

var (
	yamlBlock = regexp.MustCompile("(?ms)^ *```yaml\n(.*?)^ *```")
	firstKey  = regexp.MustCompile(`(?m)^ *(\w+):`)
	// A command is at the start of a line of code, or alone in backticks.
	shownCommand = regexp.MustCompile("(?m)(?:^(?:\\$ )?(rollcall|/rollout) ([a-z]+(?: [^#|&>\n]*)?)(?:[#|&>].*)?$)|`(rollcall|/rollout) ([^`]+)`")
	codeBlock    = regexp.MustCompile("(?ms)^ *```(?:sh|console)\n.*?^ *```|`[^`\n]+`")
	link         = regexp.MustCompile(`\]\(([^):#]+)(?:#[^)]*)?\)`)
)

func TestEveryConfigurationShownLoads(t *testing.T) {
	t.Chdir("../..")
	var keys []string
	for field := range reflect.TypeFor[config.Config]().Fields() {
		keys = append(keys, field.Tag.Get("yaml"))
	}
	samples := documents(t, "examples", ".yaml")
	samples["config.example.yaml"] = documents(t, "config.example.yaml", ".yaml")["config.example.yaml"]
	for path, text := range documents(t, ".", ".md") {
		for _, block := range yamlBlock.FindAllStringSubmatch(text, -1) {
			if key := firstKey.FindStringSubmatch(block[1]); key != nil && slices.Contains(keys, key[1]) {
				samples[path+": "+block[1]] = block[1]
			}
		}
	}
	require.Greater(t, len(samples), 10)
	for name, text := range samples {
		file := filepath.Join(t.TempDir(), "rollcall.yaml")
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		_, err := config.Load(file, drivers)
		assert.NoError(t, err, name)
		assert.NoError(t, validate(t, text), name)
	}
}

func TestEveryCommandShownParses(t *testing.T) {
	t.Chdir("../..")
	shown := 0
	for path, text := range documents(t, ".", ".md") {
		for _, code := range codeBlock.FindAllString(text, -1) {
			for _, m := range shownCommand.FindAllStringSubmatch(code, -1) {
				program, line := m[1]+m[3], strings.ReplaceAll(m[2]+m[4], " N", " 1")
				words, err := command.Split(line)
				require.NoError(t, err)
				if program == command.Slash {
					_, _, err = command.Parse(line)
				} else {
					err = parseInTerminal(t, words)
				}
				// Prose may name a command without its arguments.
				if shown++; err != nil && (len(words) > 1 || !strings.Contains(err.Error(), " needs ")) {
					t.Errorf("%s: %s %s: %v", path, program, line, err)
				}
			}
		}
	}
	require.Greater(t, shown, 30)
}

// parseInTerminal stops a command at its first step, by naming a configuration that does not exist.
func parseInTerminal(t *testing.T, words []string) error {
	var out strings.Builder
	missing := filepath.Join(t.TempDir(), "missing")
	app := cli.App{Drivers: drivers, Out: io.Discard, Err: &out}
	if app.Run(t.Context(), append(words, "--config", missing)) == 0 || strings.Contains(out.String(), missing) {
		return nil
	}
	return errors.New(out.String())
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	t.Chdir("../..")
	for path, text := range documents(t, ".", ".md") {
		for _, m := range link.FindAllStringSubmatch(text, -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(path), m[1]))
			assert.NoError(t, err, path)
		}
	}
}
