package config_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/config"
)

// planHead ends where a first step, on line 5, begins.
const planHead = "plans:\n- name: p\n  params: {version: {pattern: 'v\\d+'}, count: {default: '2'}}\n  steps:\n  - "

func TestABadPlanIsFoundWithItsLine(t *testing.T) {
	const image = "targets: [a]\n    image: x\n    "
	dir := t.TempDir()
	for step, want := range map[string]string{
		"targets: [a]":                     "5: plans[0].steps[0] does nothing",
		"image: x":                         "5: plans[0].steps[0] needs either targets or match",
		"{match: {}, remove: true}":        "5: plans[0].steps[0].match",
		"{targets: [a], image: 'x:${v}'}":  "5: plans[0].steps[0] uses ${v}",
		"{targets: [a], scale: restore}":   "5: there is no count to restore",
		"{targets: [a], scale: -1}":        `5: "-1" is not a count`,
		"{targets: [a], check: {from: a}}": "5: the check has no version",
		"gate: {url: 'http://a'}":          "5: the plan has no target to tell which cluster",
		image + "scale: 2":                 "5: plans[0].steps[0] has image and scale",
		image + "gaet: {}":                 `7: unknown key "gaet" in plans[0].steps[0]; did you mean "gate"?`,
		image + "bypass_if_down: true":     "7: there is no gate to bypass",
		image + "object: service/a":        "7: object does not go with image",
		image + "gate: {url: 'a:9200'}":    "7: plans[0].steps[0].gate.url is not a URL",

		image + "gate: {url: 'http://a/${version}'}":                  "7: a gate takes no parameter",
		image + "gate:\n      url: http://a\n      expect: body.a ==": "9: ",
	} {
		path := write(t, dir, "rollcall.yaml", planHead+step)
		_, err := config.Load(path, drivers)
		assert.ErrorContains(t, err, path+":"+want, step)
	}
}

func TestParametersAreCheckedAndFilledIn(t *testing.T) {
	cfg, err := config.Load(write(t, t.TempDir(), "rollcall.yaml", planHead+"{targets: [a], image: 'x:${version}'}\n  - {targets: [a], scale: '${count}'}"), drivers)
	require.NoError(t, err)
	_, steps, err := cfg.Plans[0].With(map[string]string{"version": "v2"})
	require.NoError(t, err)
	assert.Equal(t, []string{"x:v2", "2"}, []string{steps[0].Image, string(steps[1].Scale)})

	for want, given := range map[string]map[string]string{
		"needs version=VALUE":    nil,
		`did you mean "version"`: {"versin": "v2"},
		"does not match":         {"version": "v2-and-more"},
		"is not one word":        {"version": "v2", "count": `2","Remove":true`},
		`cannot scale to "many"`: {"version": "v2", "count": "many"},
	} {
		_, _, err := cfg.Plans[0].With(given)
		assert.ErrorContains(t, err, want)
	}
}
