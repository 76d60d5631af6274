package config

import (
	"encoding"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall/rollcall/watchers"
)

// decoder fills a Config from YAML. It walks the sections itself, to keep every
// key's line and to tell a key left empty from one left out.
type decoder struct {
	*Config
	drivers []watchers.Driver
}

var (
	// neverEmpty are the places where reading nothing as "anything" would widen a
	// right, an automatic action or a selection.
	neverEmpty = regexp.MustCompile(`^(access|auto_rollback)\[\d+\]\.|^plans\[\d+\]\.steps\[|\.match\.|\]$`)
	secretKey  = regexp.MustCompile(`(?i)(token|secret|password)$`)
	hashName   = regexp.MustCompile(`^#[\pL\d][\pL\d_-]*$`)
)

func (d decoder) decode(node *yaml.Node, into reflect.Value, at place) error {
	if node = resolve(node); isEmpty(node) {
		if neverEmpty.MatchString(string(at)) || into.Kind() == reflect.Bool {
			return d.errorOn(node.Line, "%s is left empty; fill it in (quoting a #name), or remove it", at)
		}
		if node.Kind == yaml.ScalarNode {
			return nil
		}
	}
	if d.lines[at] == 0 {
		d.lines[at] = node.Line
	}
	if document, ok := into.Addr().Interface().(*JSON); ok {
		return d.json(node, document, at)
	}
	if _, ok := into.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return d.scalar(node, into, at)
	}
	switch into.Kind() {
	case reflect.Struct:
		return d.section(node, into, at)
	case reflect.Map:
		return d.table(node, into, at)
	case reflect.Slice:
		return d.list(node, into, at)
	default:
		return d.scalar(node, into, at)
	}
}

func isEmpty(node *yaml.Node) bool {
	return isNull(node) || len(node.Content) == 0 && strings.TrimSpace(node.Value) == ""
}

func (d decoder) scalar(node *yaml.Node, into reflect.Value, at place) error {
	if node.Kind != yaml.ScalarNode {
		return d.wrongType(node, at, "a single value", "give one, in quotes if it holds brackets, braces or a colon")
	}
	text := strings.TrimSpace(node.Value)
	if parser, ok := into.Addr().Interface().(encoding.TextUnmarshaler); ok {
		if err := parser.UnmarshalText([]byte(text)); err != nil {
			return d.errorOn(node.Line, "%s: %v", at, err)
		}
		return nil
	}
	if into.Kind() == reflect.String {
		into.SetString(text)
		return nil
	}
	// With its quotes and tag gone, "true" is true.
	plain := yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if err := plain.Decode(into.Addr().Interface()); err == nil && !isNull(&plain) && plain.ShortTag() != "!!float" {
		return nil
	}
	if into.Kind() == reflect.Bool {
		return d.errorOn(node.Line, "%s cannot be %s; write true or false", at, quote(text))
	}
	return d.errorOn(node.Line, "%s cannot be %s; write a whole number", at, quote(text))
}

func (d decoder) list(node *yaml.Node, into reflect.Value, at place) error {
	if node.Kind == yaml.MappingNode {
		return d.wrongType(node, at, "a list", `begin each item with "- "`)
	}
	nodes := items(node)
	into.SetZero()
	for i, item := range nodes {
		into.Set(reflect.Append(into, reflect.Zero(into.Type().Elem())))
		if value, ok := into.Index(i).Addr().Interface().(defaulter); ok {
			value.setDefaults()
		}
		if err := d.decode(item, into.Index(i), at.item(i)); err != nil {
			return err
		}
	}
	return nil
}

func (d decoder) table(node *yaml.Node, into reflect.Value, at place) error {
	pairs, err := d.pairs(node, at)
	if err != nil {
		return err
	}
	into.Set(reflect.MakeMap(into.Type()))
	for _, p := range pairs {
		value := reflect.New(into.Type().Elem()).Elem()
		if err := d.field(p, value, at); err != nil {
			return err
		}
		into.SetMapIndex(reflect.ValueOf(p.name).Convert(into.Type().Key()), value)
	}
	return nil
}

func (d decoder) section(node *yaml.Node, into reflect.Value, at place) error {
	pairs, err := d.pairs(node, at)
	if err != nil {
		return err
	}
	fields := fieldsOf(into)
	cluster, _ := into.Addr().Interface().(*Cluster)
	for _, p := range pairs {
		field, ok := fields[p.name]
		if driver := slices.IndexFunc(d.drivers, func(driver watchers.Driver) bool { return driver.Name == p.name }); cluster != nil && driver >= 0 {
			if cluster.Platform != "" {
				return d.errorOn(p.key.Line, "%s has both %s and %s; make it two clusters", at, cluster.Platform, p.name)
			}
			cluster.Platform, cluster.Settings = p.name, d.drivers[driver].NewSettings()
			field, ok = reflect.ValueOf(cluster.Settings).Elem(), true
		}
		if !ok {
			keys := slices.Sorted(maps.Keys(fields))
			if cluster != nil {
				keys = append(keys, platforms(d.drivers)...)
			}
			return d.unknown(p, at, keys)
		}
		if err := d.field(p, field, at); err != nil {
			return err
		}
	}
	return nil
}

func (d decoder) field(p pair, into reflect.Value, in place) error {
	at := in.key(p.name)
	if !isEmpty(resolve(p.value)) {
		d.lines[at] = p.key.Line
	} else if comment := strings.Fields(p.key.LineComment + " " + p.value.LineComment); isNull(p.value) && len(comment) > 0 && strings.Contains(p.name, "channel") {
		if name := strings.TrimSuffix(comment[0], ","); hashName.MatchString(name) {
			return d.errorOn(p.key.Line, "YAML reads %s as a comment, so %s is empty; write %s", name, at, quote(name))
		}
	}
	return d.decode(p.value, into, at)
}

func (d decoder) unknown(p pair, in place, keys []string) error {
	if secretKey.MatchString(p.name) && !isEmpty(resolve(p.value)) {
		return d.errorOn(p.key.Line, "%s would put a secret in this file; %s", quote(p.name), keepSecrets)
	}
	return d.errorOn(p.key.Line, "unknown key %s in %s; %s", quote(p.name), in, oneOf(p.name, keys))
}

// fieldsOf maps a struct's keys to its fields.
func fieldsOf(section reflect.Value) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for field, value := range section.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" && name != "-" {
			fields[name] = value
		}
	}
	return fields
}

func platforms(drivers []watchers.Driver) (names []string) {
	for _, driver := range drivers {
		names = append(names, driver.Name)
	}
	return names
}
