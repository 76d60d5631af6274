package rollout_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rollcall/rollcall/rollout"
	_ "github.com/rollcall/rollcall/test/seeded"
)

var checkout = rollout.Workload{Cluster: "prod", Platform: "kubernetes", Namespace: "shop", Kind: "deployment", Name: "checkout"}

func ExampleSubject() {
	fmt.Println(rollout.Subject(checkout, rollout.Failing))
	fmt.Println(rollout.Subject(rollout.Workload{Cluster: "eu.1", Kind: "job", Name: "a/b *"}, rollout.Succeeded))
	fmt.Println(rollout.Filter{Cluster: "prod", State: rollout.Failed}.Subject())
	// Output:
	// rollouts.prod.shop.deployment.checkout.failing
	// rollouts.eu%2E1._.job.a%2Fb%20%2A.succeeded
	// rollouts.prod.*.*.*.failed
}

func TestAnyNameIsOneTokenAndComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := checkout
		w.Name = string(rapid.SliceOfN(rapid.Byte(), 1, 40).Draw(t, "name"))
		tokens := strings.Split(rollout.Subject(w, rollout.Failed), ".")
		require.Len(t, tokens, 6)
		require.Regexp(t, `^[A-Za-z0-9_%-]+$`, tokens[4])
		name, err := url.PathUnescape(tokens[4])
		require.NoError(t, err)
		require.Equal(t, w.Name, name)
		require.Equal(t, strings.Join(tokens[:5], ".")+".*", w.Subjects())
	})
}

// Stored records are found by these hashes, so they can never change.
func TestIDsAreFixed(t *testing.T) {
	require.Equal(t, "f5f4e70dfe06d724288dff95ff98bf77", checkout.Digest())
	require.Equal(t, rollout.ID("f5fe0ef4424336985f1fe68b1e005544"), rollout.NewID(checkout, "life", "14"))
	require.NotEqual(t, rollout.NewID(checkout, "life", "14"), rollout.NewID(checkout, "life1", "4"))
}

func TestAnEventComesBackWhole(t *testing.T) {
	at := time.Date(2027, 1, 4, 10, 2, 11, 0, time.UTC)
	event := rollout.NewEvent(rollout.Rollout{ID: "7f3a", Transition: 2, State: rollout.Failing, Workload: checkout, StartedAt: at, ChangedAt: at})
	require.Equal(t, []string{"7f3a-2", "/rollcall/prod", "rollcall.rollout.failing", "prod/shop/deployment/checkout"}, []string{event.ID, event.Source, event.Type, event.Subject})
	payload, err := json.Marshal(event)
	require.NoError(t, err)
	require.NotContains(t, string(payload), "ended_at")
	parsed, err := rollout.ParseEvent(payload)
	require.NoError(t, err)
	require.Equal(t, event, parsed)

	_, err = rollout.ParseEvent([]byte(`{"type":"something.else"}`))
	require.ErrorContains(t, err, "something.else")
}
