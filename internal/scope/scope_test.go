package scope

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
)

func read(t *testing.T, text string) (s Scope) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &s))
	return s
}

func TestMatches(t *testing.T) {
	w := rollout.Workload{Cluster: "prod", Namespace: "shop-eu", Kind: "job", Name: "web/api"}
	for text, want := range map[string]bool{
		`{}`: true,
		`{"cluster": ["test", "prod"], "namespace": ["shop-*"]}`: true,
		`{"cluster": ["prod"], "kind": ["deployment"]}`:          false,
		`{"namespace": ["shop"]}`:                                false,
		`{"name": ["w*i"]}`:                                      true,
		`{"labels": {"team": ["sh*"]}}`:                          true,
		`{"labels": {"team": ["mail"]}}`:                         false,
		`{"labels": {"team": ["shop"], "tier": ["*"]}}`:          false,
	} {
		assert.Equal(t, want, read(t, text).Matches(w, map[string]string{"team": "shop"}), text)
	}
}

func TestCoversOnlyWhatItIsSureOf(t *testing.T) {
	for _, c := range []struct {
		wide, narrow string
		want         bool
	}{
		{`{}`, `{"cluster": ["prod"]}`, true},
		{`{"cluster": ["*"]}`, `{}`, true},
		{`{"cluster": ["prod"]}`, `{}`, false},
		{`{"cluster": ["prod"]}`, `{"cluster": ["prod", "test"]}`, false},
		{`{"name": ["shop-*"]}`, `{"name": ["shop-eu"], "kind": ["job"]}`, true},
		{`{"name": ["shop-*"]}`, `{"name": ["shop-*"]}`, true},
		// The one pattern matches the other's text, but not all that the other matches.
		{`{"name": ["shop-?"]}`, `{"name": ["shop-*"]}`, false},
		{`{"labels": {"team": ["*"]}}`, `{"name": ["web"]}`, false},
		{`{"labels": {"team": ["s*"]}}`, `{"labels": {"team": ["shop"]}}`, true},
	} {
		assert.Equal(t, c.want, read(t, c.wide).Covers(read(t, c.narrow)), "%s over %s", c.wide, c.narrow)
	}
}

func TestOfTakesANameAsItIs(t *testing.T) {
	odd := rollout.Workload{Cluster: "edge", Kind: "job", Name: "w*[1]"}
	other := odd
	other.Name = "web1"
	stored, err := json.Marshal(Of(odd))
	require.NoError(t, err)
	for _, s := range []Scope{Of(odd), read(t, string(stored))} {
		assert.True(t, s.Matches(odd, nil))
		assert.False(t, s.Matches(other, nil))
	}
}

func TestString(t *testing.T) {
	assert.Equal(t, "everything", Scope{}.String())
	assert.Equal(t, "a,b/*/*/w* team=shop", read(t, `{"cluster": ["a", "b"], "name": ["w*"], "labels": {"team": ["shop"]}}`).String())
}

func TestParseNamesABadPattern(t *testing.T) {
	_, err := Parse("prod", "shop-[")
	assert.ErrorContains(t, err, `"shop-[" is not a valid pattern`)
}
