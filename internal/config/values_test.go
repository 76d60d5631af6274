package config_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rollcall/rollcall/internal/config"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "90s": 90 * time.Second, "1.5d": 36 * time.Hour, "1w2d3h4m": 219*time.Hour + 4*time.Minute, "250ms": time.Second / 4,
	} {
		got, err := config.ParseDuration(text)
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "5", "-1h", "1d-1h", "d", "1h1d", "1y", "1,5h", "99999w", "15000w9999d", "1M"} {
		_, err := config.ParseDuration(text)
		assert.ErrorContains(t, err, "is not a duration", text)
	}
}

func TestParseBytes(t *testing.T) {
	for text, want := range map[string]config.Bytes{"1024": 1 << 10, "512MiB": 512 << 20, "1.5 GB": 1.5e9, "1Gi": 1 << 30, "2gib": 2 << 30} {
		var got config.Bytes
		require.NoError(t, got.UnmarshalText([]byte(text)))
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "-1", "GB", "1,5GB", "1024TiB", "1e9"} {
		assert.Error(t, new(config.Bytes).UnmarshalText([]byte(text)), text)
	}
}

func TestValuesSurviveBeingWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]time.Duration{1, time.Second, time.Minute, time.Hour}).Draw(t, "unit")
		written := config.Retention{
			MaxAge:   config.Duration(time.Duration(rapid.Int64Min(0).Draw(t, "age")).Truncate(unit)),
			MaxBytes: config.Bytes(rapid.Int64Range(0, 1<<19).Draw(t, "size") << rapid.IntRange(0, 30).Draw(t, "shift")),
		}
		text, err := json.Marshal(written)
		require.NoError(t, err)
		var read config.Retention
		require.NoError(t, json.Unmarshal(text, &read))
		require.Equal(t, written, read)
	})
}

func TestSecretNeverPrints(t *testing.T) {
	slack := config.Slack{BotToken: "hunter2"}
	var out strings.Builder
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		fmt.Fprintf(&out, verb+verb, slack, slack.BotToken)
	}
	require.NoError(t, json.NewEncoder(&out).Encode(slack))
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "all", slack, "token", slack.BotToken)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "all", slack, "token", slack.BotToken)
	assert.NotContains(t, out.String(), "hunter2")
	assert.Equal(t, 17, strings.Count(out.String(), "[secret]"))
}
