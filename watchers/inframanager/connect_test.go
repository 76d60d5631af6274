package inframanager

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/watchers"
)

func TestNothingIsDiscovered(t *testing.T) {
	t.Setenv("GOOGLE_CLOUD_PROJECT", "acme-prod")
	_, settings := Driver.Discover()
	require.Nil(t, settings)
}

func TestBadSettingsNameTheRemedy(t *testing.T) {
	for text, spoil := range map[string]func(*Settings){
		"set project":                  func(s *Settings) { s.Project = "a/b" },
		"set locations":                func(s *Settings) { s.Locations = nil },
		"list exact regions":           func(s *Settings) { s.Locations = []string{"-"} },
		`"0 0 30 2 *" is not`:          func(s *Settings) { s.Poll = "0 0 30 2 *" },
		`"TZ=UTC" is not`:              func(s *Settings) { s.Poll = "TZ=UTC" },
		"1s or more":                   func(s *Settings) { s.PollInFlight = time.Millisecond },
		"a host and a port":            func(s *Settings) { s.Endpoint = "https://config.example" },
		"set either credentials_file":  func(*Settings) {},
		"cannot read credentials_file": func(s *Settings) { s.CredentialsFile = filepath.Join(t.TempDir(), "missing") },
		"holds no Google credentials":  func(s *Settings) { s.CredentialsFile = "connect_test.go" },
	} {
		s := Settings{Project: "acme-prod", Locations: []string{here}}
		spoil(&s)
		_, err := s.Open(watchers.Options{})
		assert.ErrorContains(t, err, text)
	}
}

func TestACredentialsFileIsUsedOnlyOnceARequestNeedsIt(t *testing.T) {
	var asked atomic.Int32
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if asked.Add(1) == 1 {
			http.Error(w, "try again", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, `{"access_token": "issued", "token_type": "Bearer", "expires_in": 3600}`)
	}))
	defer issuer.Close()
	file := filepath.Join(t.TempDir(), "google.json")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, `{"type": "authorized_user", "refresh_token": %q, "token_uri": %q}`, secret, issuer.URL), 0o600))

	b, err := (&Settings{CredentialsFile: file}).bearer(nil)
	require.NoError(t, err)
	require.Zero(t, asked.Load())
	_, err = b.GetRequestMetadata(t.Context())
	require.ErrorContains(t, err, "Unauthenticated")
	require.NotContains(t, err.Error(), secret)
	for range 2 {
		headers, err := b.GetRequestMetadata(t.Context())
		require.NoError(t, err)
		require.Equal(t, "Bearer issued", headers["authorization"])
	}
	require.EqualValues(t, 2, asked.Load())
}
