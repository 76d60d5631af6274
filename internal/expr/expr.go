// Package expr holds the CEL expressions of the configuration. Each is compiled
// as it is decoded, so a mistake is reported with its line, and each run has a
// cost limit. Until the first one is compiled, no environment is built.
package expr

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

// costLimit is what Kubernetes allows one validation rule.
const costLimit = 1_000_000

// Variable names the one variable that an expression may use.
type Variable interface{ Name() string }

// Body is the variable body: a response, as decoded from JSON.
type Body struct{}

// Name returns "body".
func (Body) Name() string { return "body" }

// Self is the variable self: the object that is judged.
type Self struct{}

// Name returns "self".
func (Self) Name() string { return "self" }

// Bool is an expression over V that is true or false. It is safe for concurrent use.
type Bool[V Variable] struct{ program }

// UnmarshalText compiles the expression. Its error is one line.
func (b *Bool[V]) UnmarshalText(text []byte) error {
	var v V
	return b.compile(string(text), v.Name(), "true or false", cel.BoolType)
}

// Eval runs the expression on a value made of maps, slices and scalars. Reading a
// field that is absent is an error. An error may quote the value.
func (b Bool[V]) Eval(value any) (bool, error) {
	result, err := b.eval(value)
	if err != nil {
		return false, err
	}
	truth, ok := result.(types.Bool)
	if !ok {
		return false, fmt.Errorf("the result is a %s, not true or false", result.Type().TypeName())
	}
	return bool(truth), nil
}

// Text is an expression over V that gives a string or a number. It is safe for concurrent use.
type Text[V Variable] struct{ program }

// UnmarshalText compiles the expression. Its error is one line.
func (t *Text[V]) UnmarshalText(text []byte) error {
	var v V
	return t.compile(string(text), v.Name(), "a string or a number", cel.StringType, cel.IntType, cel.DoubleType)
}

// Eval is as for Bool.
func (t Text[V]) Eval(value any) (string, error) {
	result, err := t.eval(value)
	if err != nil {
		return "", err
	}
	text, ok := result.ConvertToType(types.StringType).(types.String)
	if !ok || result == types.NullValue {
		return "", fmt.Errorf("the result is a %s, not a string or a number", result.Type().TypeName())
	}
	return string(text), nil
}

// program keeps only text, so that equal configurations compare as equal.
type program struct{ source, variable string }

// compiled maps each program to its cel.Program. It grows only with the configuration.
var compiled sync.Map

var base = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true))
})

// IsZero reports whether no expression was given.
func (p program) IsZero() bool { return p.source == "" }

// String returns the expression as it was written.
func (p program) String() string { return p.source }

// MarshalText returns String.
func (p program) MarshalText() ([]byte, error) { return []byte(p.source), nil }

func (p *program) compile(source, variable, wanted string, results ...*cel.Type) error {
	env, err := base()
	if err == nil {
		env, err = env.Extend(cel.Variable(variable, cel.DynType))
	}
	if err != nil {
		return err
	}
	tree, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return fmt.Errorf("%s at column %d; write a CEL expression over %s",
			strings.Join(strings.Fields(first.Message), " "), first.Location.Column()+1, variable)
	}
	fits := tree.OutputType().IsExactType(cel.DynType)
	for _, result := range results {
		fits = fits || tree.OutputType().IsExactType(result)
	}
	if !fits {
		return fmt.Errorf("the expression gives a %s; write one that gives %s", tree.OutputType(), wanted)
	}
	runnable, err := env.Program(tree, cel.CostLimit(costLimit))
	if err != nil {
		return err
	}
	*p = program{source, variable}
	compiled.Store(*p, runnable)
	return nil
}

func (p program) eval(value any) (ref.Val, error) {
	runnable, ok := compiled.Load(p)
	if !ok {
		return nil, errors.New("there is no expression")
	}
	result, _, err := runnable.(cel.Program).Eval(map[string]any{p.variable: value})
	return result, err
}
