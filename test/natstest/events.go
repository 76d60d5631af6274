package natstest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
)

// EventChecker returns a function that checks the payload of a message on ROLLOUTS
// against docs/events.schema.json, and with the CloudEvents SDK. The schema lets
// later releases add fields; here a field that it does not name is an error.
func EventChecker(t testing.TB) func(payload []byte) error {
	t.Helper()
	const name = "events.schema.json"
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(readDoc(t, name)))
	require.NoError(t, err)
	closeObjects(document)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	require.NoError(t, compiler.AddResource(name, document))
	schema, err := compiler.Compile(name)
	require.NoError(t, err)

	return func(payload []byte) error {
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(payload))
		if err != nil {
			return err
		}
		if err := schema.Validate(value); err != nil {
			return err
		}
		var event cloudevents.Event
		if err := json.Unmarshal(payload, &event); err != nil {
			return fmt.Errorf("not a CloudEvent: %w", err)
		}
		return event.Validate()
	}
}

func closeObjects(schema any) {
	object, _ := schema.(map[string]any)
	for _, child := range object {
		closeObjects(child)
	}
	if object["type"] == "object" && object["properties"] != nil {
		object["additionalProperties"] = false
	}
}
