package main

import (
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"
	validator "github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/expr"
	"github.com/rollcall/rollcall/internal/scope"
	"github.com/rollcall/rollcall/rollout"
)

const schemaFile = "docs/config.schema.json"

var update = flag.Bool("update", false, "rewrite "+schemaFile)

// generateSchema describes the configuration's Go types, with their comments.
func generateSchema(t *testing.T) []byte {
	r := jsonschema.Reflector{FieldNameTag: "yaml", RequiredFromJSONSchemaTags: true, DoNotReference: true, Anonymous: true, Mapper: scalarSchema}
	for _, dir := range []string{"internal", "watchers"} {
		require.NoError(t, r.AddGoComments(strings.TrimSuffix(module, "/"), dir))
	}
	schema := r.Reflect(&config.Config{})
	schema.Title, schema.Description = "rollcall's configuration", ""
	clusters, _ := schema.Properties.Get("clusters")
	for _, driver := range drivers {
		settings := r.Reflect(driver.NewSettings())
		settings.Version = ""
		clusters.Items.Properties.Set(driver.Name, settings)
	}
	loosen(schema)
	text, err := json.MarshalIndent(schema, "", "  ")
	require.NoError(t, err)
	return append(text, '\n')
}

func scalarSchema(t reflect.Type) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[config.Duration](), reflect.TypeFor[scope.Pattern](),
		reflect.TypeFor[expr.Bool[expr.Body]](), reflect.TypeFor[expr.Bool[expr.Self]](), reflect.TypeFor[expr.Text[expr.Self]]():
		return &jsonschema.Schema{Type: "string"}
	case reflect.TypeFor[config.JSON]():
		return &jsonschema.Schema{Type: "object"}
	case reflect.TypeFor[config.Bytes](), reflect.TypeFor[config.Scale]():
		return &jsonschema.Schema{Extras: map[string]any{"type": []string{"string", "integer"}}}
	case reflect.TypeFor[config.Right]():
		return enum(config.Rights())
	case reflect.TypeFor[rollout.State]():
		return enum(rollout.States())
	}
	return nil
}

func enum[T ~string](values []T) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string"}
	for _, value := range values {
		schema.Enum = append(schema.Enum, value)
	}
	return schema
}

// loosen allows what the loader does: an empty section, and one value in place of a list.
func loosen(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	for property := s.Properties.Oldest(); property != nil; property = property.Next() {
		loosen(property.Value)
	}
	loosen(s.Items)
	loosen(s.AdditionalProperties)
	switch {
	case s.Type == "array" && s.Items.Type == "string":
		s.AnyOf, s.Type, s.Items = []*jsonschema.Schema{s.Items, {Type: "array", Items: s.Items}, {Type: "null"}}, "", nil
	case s.Type == "object" || s.Type == "array":
		s.Extras, s.Type = map[string]any{"type": []string{s.Type, "null"}}, ""
	}
}

func TestTheSchemaIsCurrent(t *testing.T) {
	t.Chdir("../..")
	schema := generateSchema(t)
	if *update {
		require.NoError(t, os.WriteFile(schemaFile, schema, 0o644))
	}
	committed, err := os.ReadFile(schemaFile)
	require.NoError(t, err)
	require.True(t, string(schema) == string(committed), "run: go test ./cmd/rollcall -run Schema -update")

	require.ErrorContains(t, validate(t, "slack: {chanel: x}"), "chanel")
	require.ErrorContains(t, validate(t, "access: [{allow: [rolback]}]"), "/access/0/allow")
	require.NoError(t, validate(t, "clusters:\n- name: a\n  kubernetes:\naccess: [{allow: rollback}]"))
}

func validate(t *testing.T, text string) error {
	schema, err := validator.NewCompiler().Compile(schemaFile)
	require.NoError(t, err)
	var value any
	require.NoError(t, yaml.Unmarshal([]byte(text), &value))
	return schema.Validate(value)
}
