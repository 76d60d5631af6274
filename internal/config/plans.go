package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/expr"
	"github.com/rollcall/rollcall/internal/scope"
	"github.com/rollcall/rollcall/rollout"
)

// RunPlans is the right to start and steer plans, over each of their targets.
const RunPlans Right = "plan"

// Scale is a count of instances, a parameter that gives one, or Restore.
type Scale string

// Restore returns to the count from before a scale to zero.
const Restore Scale = "restore"

// Plan is a runbook: steps that are taken in order.
type Plan struct {
	Name        string           `yaml:"name" json:"name"`
	Description string           `yaml:"description" json:"description,omitempty"`
	Params      map[string]Param `yaml:"params" json:"params,omitempty"`
	Steps       []Step           `yaml:"steps" json:"-"`
}

// Param is a value that is given when a plan is run. Steps use it as ${name}.
type Param struct {
	// Pattern is a regular expression that the whole value must match.
	Pattern string `yaml:"pattern" json:"pattern,omitempty"`
	// Default is empty for one that must be given.
	Default string `yaml:"default" json:"default,omitempty"`
}

// Step is one action on each of some targets in turn, or a gate or a go-ahead alone.
type Step struct {
	Name    string      `yaml:"name"`
	Targets []string    `yaml:"targets"`
	Match   scope.Scope `yaml:"match"`
	// Part and Object are as in watchers.Edit.
	Part   string `yaml:"part"`
	Object string `yaml:"object"`

	Check   Check  `yaml:"check"`
	Image   string `yaml:"image"`
	Patch   JSON   `yaml:"patch"`
	Scale   Scale  `yaml:"scale"`
	Remove  bool   `yaml:"remove"`
	Apply   JSON   `yaml:"apply"`
	GoAhead string `yaml:"go_ahead"`

	Gate Gate `yaml:"gate" json:",omitzero"`
	// BypassIfDown spares a target with nothing ready the gate, and AtOnceIfDown
	// changes all targets together if none has anything ready.
	BypassIfDown bool `yaml:"bypass_if_down"`
	AtOnceIfDown bool `yaml:"at_once_if_down"`
	// Timeout bounds each wait. It is zero for the default.
	Timeout Duration `yaml:"timeout" json:",omitzero"`
}

// Check requires a target to be at one of two versions: its Label's value, or else its image's tag.
type Check struct {
	From  string `yaml:"from" json:"from,omitempty"`
	To    string `yaml:"to" json:"to"`
	Label string `yaml:"label" json:"label,omitempty"`
}

// Gate is an HTTP endpoint that must answer as expected. No parameter reaches it.
type Gate struct {
	URL    string               `yaml:"url" json:"url"`
	Expect expr.Bool[expr.Body] `yaml:"expect" json:"expect,omitzero"`
	Every  Duration             `yaml:"every" json:"every,omitzero"`
	// Cluster is whose agent asks. The default is that of the step's target, or of the nearest one.
	Cluster string `yaml:"cluster" json:"cluster,omitempty"`
}

// JSON is a mapping that is passed on to a platform.
type JSON string

var (
	planShape  = shape{"a plan's name", regexp.MustCompile(`^[a-z][a-z0-9_-]{0,62}$`), "use up to 63 lower-case letters, digits, - and _, a letter first"}
	paramShape = shape{"a parameter's name", regexp.MustCompile(`^[a-z][a-z0-9_]*$`), "use lower-case letters, digits and _"}
	// A value with only these characters stays one word in JSON, a pattern and a target.
	plainValue = regexp.MustCompile(`^\w[\w.:@/+-]{0,199}$`)
	// A platform's own ${NOMAD_PORT} or ${node.class} is left alone.
	reference  = regexp.MustCompile(`\$\{([a-z][a-z0-9_]*)\}`)
	countShape = shape{"a count", regexp.MustCompile(`^(\d{1,4}|restore)$`), "give a number below 10000, or restore"}
)

func (p Param) accepts(value string) error {
	if !plainValue.MatchString(value) {
		return fmt.Errorf("%s is not one word of up to 200 letters, digits and . : @ / + - _", quote(value))
	}
	if fits, _ := regexp.MatchString("^(?:"+cmp.Or(p.Pattern, ".*")+")$", value); !fits {
		return fmt.Errorf("%s does not match %s", quote(value), p.Pattern)
	}
	return nil
}

// With checks the given parameters, and returns all of them and the steps with their values filled in.
func (p Plan) With(given map[string]string) (values map[string]string, steps []Step, err error) {
	names := slices.Sorted(maps.Keys(p.Params))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if len(names) == 0 {
			return nil, nil, fmt.Errorf("plan %s takes no parameters", p.Name)
		}
		if !slices.Contains(names, name) {
			return nil, nil, fmt.Errorf("plan %s has no parameter %s; %s", p.Name, quote(name), oneOf(name, names))
		}
	}
	values = map[string]string{}
	for _, name := range names {
		if values[name] = cmp.Or(given[name], p.Params[name].Default); values[name] == "" {
			return nil, nil, fmt.Errorf("plan %s needs %s=VALUE", p.Name, name)
		}
		if err := p.Params[name].accepts(values[name]); err != nil {
			return nil, nil, fmt.Errorf("parameter %s: %w", name, err)
		}
	}
	filled := reference.ReplaceAllStringFunc(asJSON(p.Steps), func(ref string) string { return values[ref[2:len(ref)-1]] })
	if err := json.Unmarshal([]byte(filled), &steps); err != nil {
		return nil, nil, err
	}
	for i, s := range steps {
		if s.Scale != "" && !countShape.pattern.MatchString(string(s.Scale)) {
			return nil, nil, fmt.Errorf("step %d cannot scale to %s; %s", i+1, quote(string(s.Scale)), countShape.remedy)
		}
	}
	return values, steps, nil
}

// asJSON is for the configuration's own types, which always marshal.
func asJSON[T any](v T) string {
	encoded, _ := json.Marshal(v)
	return string(encoded)
}

func (k *checker) plans() {
	for i, c := range k.Clusters {
		k.require(c.Name != rollout.PlansCluster, place("clusters").item(i).key("name"), "the name %s is kept for the runs of plans; choose another", quote(c.Name))
	}
	k.require(!k.Agent || len(k.Plans) == 0, "plans", "an agent runs no plans; move them to the hub's configuration")
	seen := map[string]place{}
	for i, p := range k.Plans {
		at := place("plans").item(i)
		k.name(at, p.Name, seen)
		k.fits(at.key("name"), planShape, p.Name)
		k.require(len(p.Steps) > 0, at, "the plan %s has no steps; add some", quote(p.Name))
		for _, name := range slices.Sorted(maps.Keys(p.Params)) {
			param, at := p.Params[name], at.key("params").key(name)
			k.fits(at, paramShape, name)
			_, err := regexp.Compile(param.Pattern)
			k.require(err == nil, at.key("pattern"), "%s is not a regular expression (%v); correct it", quote(param.Pattern), err)
			err = param.accepts(param.Default)
			k.require(param.Default == "" || err == nil, at.key("default"), "the default %v; correct one of them", err)
		}
		for j := range p.Steps {
			k.step(at.key("steps").item(j), p, j)
		}
	}
}

func (k *checker) step(at place, p Plan, i int) {
	s := &p.Steps[i]
	actions := slices.DeleteFunc([]string{"check", "image", "patch", "scale", "remove", "apply", "go_ahead"}, func(key string) bool {
		return !k.has(at.key(key)) || key == "remove" && !s.Remove
	})
	action := strings.Join(actions, " and ")
	gated, named, matched := k.has(at.key("gate")), len(s.Targets) > 0, k.has(at.key("match"))
	k.require(len(actions) < 2, at, "%s has %s; make each a step of its own", at, action)
	k.require(action != "" || gated, at, "%s does nothing; give it check, image, patch, scale, remove, apply, go_ahead or gate", at)
	if action == "" || action == "go_ahead" {
		k.require(!named && !matched, at, "%s has targets but does nothing to them; add an action, or remove them", at)
	} else {
		k.require(named != matched, at, "%s needs either targets or match; give one of them", at)
	}
	k.require(!matched || s.Match.String() != (scope.Scope{}).String(), at.key("match"), "%s would match every workload; narrow it", at.key("match"))
	k.match(at, &s.Match)
	only := func(key string, with ...string) {
		k.require(!k.has(at.key(key)) || slices.Contains(with, action), at.key(key), "%s does not go with %s; remove it", key, cmp.Or(action, "a gate alone"))
	}
	only("object", "patch")
	only("part", "image", "scale", "check")
	only("gate", "", "image", "patch", "scale", "remove", "apply")
	only("bypass_if_down", "image", "patch", "scale", "remove")
	only("at_once_if_down", "image", "patch")
	k.require(s.Object == "" || strings.Count(s.Object, "/") == 1, at.key("object"), "%s is not an object; write kind/name, as in service/search", quote(s.Object))
	k.require(s.Object == "" || !s.BypassIfDown && !s.AtOnceIfDown, at.key("object"), "an object is never up or down; remove bypass_if_down and at_once_if_down")
	k.require(!s.BypassIfDown || gated, at.key("bypass_if_down"), "there is no gate to bypass; add one, or remove bypass_if_down")
	k.require(action != "check" || s.Check.To != "", at.key("check"), "the check has no version; give it to, and from if two will do")
	k.require(!strings.ContainsAny(s.Image, " \t\n"), at.key("image"), "%s is not an image; remove the space", quote(s.Image))
	if s.Scale != "" && !reference.MatchString(string(s.Scale)) {
		k.fits(at.key("scale"), countShape, string(s.Scale))
	}
	k.require(s.Scale != Restore || slices.ContainsFunc(p.Steps[:i], Step.Parks), at.key("scale"), "there is no count to restore; add an earlier step with scale: 0")
	if k.has(at.key("timeout")) {
		k.atLeast(at.key("timeout"), s.Timeout, time.Second)
	}
	if gated {
		k.gate(at.key("gate"), p, s.Gate)
	}
	for _, ref := range reference.FindAllStringSubmatch(asJSON(s), -1) {
		_, declared := p.Params[ref[1]]
		k.require(declared, at, "%s uses %s; declare %s under the plan's params", at, ref[0], ref[1])
	}
}

func (k *checker) gate(at place, p Plan, g Gate) {
	k.require(!reference.MatchString(asJSON(g)), at, "a gate takes no parameter, since those come from chat; write it out")
	u, err := url.Parse(g.URL)
	k.require(err != nil || u.User == nil, at.key("url"), "a gate cannot log in; give it an address that needs no credential, such as a proxy's")
	k.url(at.key("url"), g.URL, "http", "https")
	if k.has(at.key("every")) {
		k.atLeast(at.key("every"), g.Every, 10*time.Millisecond)
	}
	k.require(g.Cluster != "" || slices.ContainsFunc(p.Steps, func(s Step) bool { return len(s.Targets) > 0 || s.Match.String() != (scope.Scope{}).String() }),
		at, "the plan has no target to tell which cluster asks the gate; set the gate's cluster")
}

// Parks reports whether the step scales to zero.
func (s Step) Parks() bool {
	count, err := strconv.Atoi(string(s.Scale))
	return err == nil && count == 0
}
