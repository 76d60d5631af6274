package config

import (
	"encoding/json"

	"go.yaml.in/yaml/v3"
)

// maxJSON keeps a stored run, which repeats a patch for each target, within NATS's payload limit.
const maxJSON = 4 << 10

func (d decoder) json(node *yaml.Node, into *JSON, at place) error {
	var mapping map[string]any
	if node.Kind != yaml.MappingNode {
		return d.wrongType(node, at, "a mapping", "write it as key: value")
	}
	if err := node.Decode(&mapping); err != nil {
		return d.errorOn(node.Line, "%s cannot be read (%v); correct it", at, err)
	}
	encoded, err := json.Marshal(mapping)
	switch {
	case err != nil:
		return d.errorOn(node.Line, "%s cannot be written as JSON; put keys that are not words in quotes", at)
	case len(encoded) > maxJSON:
		return d.errorOn(node.Line, "%s is over %s; make it several steps", at, Bytes(maxJSON))
	}
	*into = JSON(encoded)
	return nil
}
