package natstest_test

import (
	"encoding/json"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/natstest"
)

// fill sets every field, so that one that is added to the Go types shows in the JSON.
func fill(t *testing.T, v reflect.Value) {
	examples := []any{time.Date(2027, 1, 4, 10, 2, 11, 0, time.UTC), rollout.Failed, rollout.Added, rollout.StepDone, rollout.NewID(rollout.Workload{}), map[string]string{"team": "shop"}, 1, true}
	for _, example := range examples {
		if reflect.TypeOf(example) == v.Type() {
			v.Set(reflect.ValueOf(example))
			return
		}
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString("tëxt / 1")
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(t, v.Index(0))
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(t, field)
		}
	default:
		require.Failf(t, "no example", "add one of %s", v.Type())
	}
}

func payload(t *testing.T, r rollout.Rollout) string {
	text, err := json.Marshal(rollout.NewEvent(r))
	require.NoError(t, err)
	return string(text)
}

func TestSchemaNamesEveryField(t *testing.T) {
	check := natstest.EventChecker(t)
	var full rollout.Rollout
	fill(t, reflect.ValueOf(&full).Elem())
	for _, full.State = range rollout.States() {
		assert.NoError(t, check([]byte(payload(t, full))))
	}

	least := rollout.Rollout{ID: full.ID, State: rollout.Progressing, Transition: 1, Workload: full.Workload, StartedAt: full.StartedAt, ChangedAt: full.ChangedAt}
	assert.NoError(t, check([]byte(payload(t, least))))
	least.State = rollout.Succeeded
	assert.ErrorContains(t, check([]byte(payload(t, least))), "ended_at")

	for from, to := range map[string]string{
		`"auto_revert":`:      `"surprise":1,"auto_revert":`,
		`"state":"cancelled"`: `"state":"done"`,
		`"specversion":"1.0"`: `"specversion":"0.3"`,
		`"time":"2027`:        `"time":"in 2027`,
	} {
		assert.Error(t, check([]byte(strings.Replace(payload(t, full), from, to, 1))), to)
	}
}

func TestDocumentedEventIsValid(t *testing.T) {
	doc, err := os.ReadFile("../../docs/events.md")
	require.NoError(t, err)
	example := regexp.MustCompile("(?s)```json\n(.*?)```").FindSubmatch(doc)[1]
	require.NoError(t, natstest.EventChecker(t)(example))
	event, err := rollout.ParseEvent(example)
	require.NoError(t, err)
	assert.JSONEq(t, payload(t, event.Data), string(example))
}
