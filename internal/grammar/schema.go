package grammar

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/godwit/godwit/internal/ordered"
)

// Schema returns JSON texts that are valid by a JSON Schema: those with the properties that it names, in its order.
// A keyword that it can't hold to is an error.
func Schema(text []byte) (Expression, error) {
	if len(text) > maxSourceBytes {
		return nil, fmt.Errorf("it has over %d bytes", maxSourceBytes)
	}
	root, err := ordered.Parse(text)
	if err != nil {
		return nil, err
	}
	s := &schemas{root: root, rules: map[reference]*rule{}, order: map[string]int{}}
	e := s.reference("#")
	for i := 0; i < len(s.pending) && s.err == nil; i++ {
		s.current, s.path = s.pending[i], []string{s.pending[i].target}
		s.rules[s.current].body = s.expression(s.resolve(s.current.target))
	}
	return e, s.err
}

// schemas turns the parts of one schema into expressions. It keeps the first error.
type schemas struct {
	root    ordered.Value
	rules   map[reference]*rule
	order   map[string]int // in which targets were first met, from 1
	pending []reference
	current reference
	path    []string // to the current part
	parts   int
	err     error
}

const maxParts = 1 << 18

func (s *schemas) fail(err error) {
	if s.err == nil && err != nil {
		s.err = fmt.Errorf("at %s: %w", strings.Join(s.path, "/"), err)
	}
}

func (s *schemas) failf(format string, args ...any) { s.fail(fmt.Errorf(format, args...)) }

// annotations say nothing of what is valid. Nor do keywords that start with x-.
var annotations = []string{
	"$schema", "$id", "$comment", "$defs", "definitions", "title", "description", "default", "examples", "example",
	"deprecated", "readOnly", "writeOnly", "discriminator", "contentMediaType", "propertyOrdering",
}

// keywords are those of each type.
var keywords = map[string][]string{
	"null": nil, "boolean": nil,
	"integer": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
	"number":  {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
	"string":  {"minLength", "maxLength", "pattern", "format"},
	"array":   {"items", "prefixItems", "minItems", "maxItems", "uniqueItems"},
	"object":  {"properties", "required", "additionalProperties", "propertyNames"},
}

// A reference has a rule for each depth of recursion. That is bounded, since a small model may nest for ever.
type reference struct {
	target string
	depth  int
}

const maxRecursion = 12

func (s *schemas) reference(target string) Expression {
	next := reference{target, s.current.depth}
	if s.order[target] == 0 {
		s.order[target] = len(s.order) + 1
	} else if s.order[target] <= s.order[s.current.target] { // every cycle has such a step
		next.depth++
	}
	if next.depth > maxRecursion {
		return Choice()
	} else if s.rules[next] == nil {
		s.rules[next], s.pending = &rule{name: "the reference " + target}, append(s.pending, next)
	}
	return s.rules[next].call
}

func (s *schemas) resolve(target string) ordered.Value {
	pointer, err := url.PathUnescape(target)
	steps, v := strings.Split(pointer, "/"), s.root
	for _, step := range steps[1:] {
		if i, err := strconv.Atoi(step); v.Kind == ordered.Array && err == nil && i >= 0 && i < len(v.Items) {
			v = v.Items[i]
		} else {
			v = v.Get(strings.NewReplacer("~1", "/", "~0", "~").Replace(step))
		}
	}
	if err != nil || steps[0] != "#" || !v.Exists() {
		s.failf("$ref %q is no part of this schema", target)
	}
	return v
}

// within returns the expression for a part of the current schema. One that is absent allows anything.
func (s *schemas) within(step string, schema ordered.Value) Expression {
	if s.path = append(s.path, step); !schema.Exists() {
		schema = ordered.Value{Kind: ordered.Object}
	}
	defer func() { s.path = s.path[:len(s.path)-1] }()
	return s.expression(schema)
}

// constraints returns a schema without its annotations.
func (s *schemas) constraints(schema ordered.Value) ordered.Value {
	kept := ordered.Value{Kind: ordered.Object}
	if schema.Kind != ordered.Object && schema.Kind != ordered.Boolean {
		s.failf("a schema must be an object, true or false")
	} else if schema.Text == "false" {
		return kept.With("enum", ordered.Value{Kind: ordered.Array})
	}
	for i, key := range schema.Keys {
		if !slices.Contains(annotations, key) && !strings.HasPrefix(key, "x-") {
			kept.Keys, kept.Items = append(kept.Keys, key), append(kept.Items, schema.Items[i])
		}
	}
	if s.parts += 1 + len(kept.Keys)/8; s.parts > maxParts || len(s.path) > 2*maxNesting {
		s.fail(errors.New("the schema is too large, or joins a part with itself"))
	}
	return kept
}

func (s *schemas) expression(schema ordered.Value) Expression {
	schema = s.constraints(schema)
	switch target := schema.Get("$ref"); {
	case s.err != nil || len(schema.Keys) == 0:
		return anyValue
	case target.Exists() && len(schema.Keys) == 1:
		return s.reference(target.Text)
	case target.Exists():
		return s.within("$ref", s.join(schema.With("$ref", ordered.Value{}), s.resolve(target.Text)))
	case schema.Get("allOf").Exists():
		joined := schema.With("allOf", ordered.Value{})
		for _, part := range s.array(schema, "allOf") {
			joined = s.join(joined, part)
		}
		return s.within("allOf", joined)
	case schema.Get("anyOf").Exists():
		return s.alternatives(schema, "anyOf")
	case schema.Get("oneOf").Exists():
		s.checkExclusive(s.array(schema, "oneOf"))
		return s.alternatives(schema, "oneOf")
	}
	return s.plain(schema)
}

func (s *schemas) array(schema ordered.Value, key string) []ordered.Value {
	v := schema.Get(key)
	if v.Exists() && v.Kind != ordered.Array {
		s.failf("%s must be an array", key)
	}
	return v.Items
}

func (s *schemas) alternatives(schema ordered.Value, key string) Expression {
	var options []Expression
	for i, option := range s.array(schema, key) {
		options = append(options, s.within(fmt.Sprint(key, "/", i), s.join(schema.With(key, ordered.Value{}), option)))
	}
	return Choice(options...)
}

// plain is for a schema that is made of no others but its items and properties.
func (s *schemas) plain(schema ordered.Value) Expression {
	known := slices.Concat(append(slices.Collect(maps.Values(keywords)), []string{"type", "enum", "const"})...)
	for _, key := range schema.Keys {
		if !slices.Contains(known, key) {
			s.failf("the keyword %s is not supported", key)
		}
	}
	var options []Expression
	if schema.Get("enum").Exists() || schema.Get("const").Exists() {
		for _, value := range s.listed(schema) {
			options = append(options, Literal(value.String()))
		}
		return Choice(options...)
	}
	for _, name := range s.types(schema) {
		options = append(options, s.ofType(name, schema))
	}
	return Choice(options...)
}

// types returns those that a schema names, or else those whose keywords it has.
func (s *schemas) types(schema ordered.Value) (names []string) {
	declared := schema.Get("type")
	if declared.Kind == ordered.String {
		declared.Items = []ordered.Value{declared}
	}
	for _, name := range declared.Items {
		if _, known := keywords[name.Text]; !known {
			s.failf("the type %s is unknown", name)
		}
		names = append(names, name.Text)
	}
	for _, name := range []string{"number", "string", "array", "object"} {
		if !declared.Exists() && slices.ContainsFunc(keywords[name], func(key string) bool { return schema.Get(key).Exists() }) {
			names = append(names, name)
		}
	}
	return names
}

func (s *schemas) ofType(name string, schema ordered.Value) Expression {
	switch name {
	case "boolean":
		return Choice(Literal("true"), Literal("false"))
	case "integer", "number":
		return s.number(schema, name == "integer")
	case "string":
		return s.text(schema)
	case "array":
		return s.items(schema)
	case "object":
		return s.object(schema)
	}
	return Literal("null")
}
