package expr

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMistakesAreFoundAtCompileTime(t *testing.T) {
	for source, want := range map[string]string{
		`body.status ==`:  "at column 15",
		`self.ok`:         "undeclared reference to 'self'",
		`size(body.list)`: "gives a int; write one that gives true or false",
	} {
		var b Bool[Body]
		err := b.UnmarshalText([]byte(source))
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "\n")
		require.True(t, b.IsZero())
	}
}

func TestBool(t *testing.T) {
	var body map[string]any
	require.NoError(t, json.Unmarshal([]byte(`{"status": "green", "nodes": 3}`), &body))
	body["many"] = make([]int, 200)
	for source, want := range map[string]string{
		`body.status == "green" && body.nodes >= 3 && body.nodes == 3`: "",
		`body.?absent.orValue(true)`:                                   "",
		`body.absent == 1`:                                             "no such key",
		`body.status`:                                                  "is a string",
		`body.many.all(a, body.many.all(b, body.many.all(c, a == c)))`: "cost limit",
	} {
		var b Bool[Body]
		require.NoError(t, b.UnmarshalText([]byte(source)))
		if got, err := b.Eval(body); want == "" {
			require.NoError(t, err)
			require.True(t, got, source)
		} else {
			require.ErrorContains(t, err, want)
		}
	}
}

func TestText(t *testing.T) {
	var text Text[Self]
	require.NoError(t, text.UnmarshalText([]byte("self.version")))
	got, err := text.Eval(map[string]any{"version": int64(7)})
	require.NoError(t, err)
	require.Equal(t, "7", got)
	for _, other := range []any{nil, map[string]any{}} {
		_, err = text.Eval(map[string]any{"version": other})
		require.ErrorContains(t, err, "not a string or a number")
	}
}
