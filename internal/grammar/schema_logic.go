package grammar

import (
	"encoding/json"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/godwit/godwit/internal/ordered"
)

// join returns one schema for what is valid by both, where their keywords allow that.
func (s *schemas) join(a, b ordered.Value) ordered.Value {
	if b = s.constraints(b); len(a.Keys) == 0 {
		return b
	}
	a, b = s.followed(a), s.followed(b)
	if closes := func(x, y ordered.Value) bool {
		return x.Get("additionalProperties").Exists() && x.Get("additionalProperties").Text != "true" &&
			slices.ContainsFunc(y.Get("properties").Keys, func(key string) bool { return !x.Get("properties").Get(key).Exists() })
	}; closes(a, b) || closes(b, a) {
		s.failf("additionalProperties beside another schema's properties is not supported")
	}
	for i := 0; i < len(b.Keys) && s.err == nil; i++ {
		key, own, other := b.Keys[i], a.Get(b.Keys[i]), b.Items[i]
		switch {
		case !own.Exists() || own.String() == other.String():
			own = other
		case key == "required" || key == "allOf":
			own.Items = slices.Concat(own.Items, other.Items)
		case key == "type":
			theirs := s.types(b)
			own = ordered.Value{Kind: ordered.Array}
			for _, name := range s.types(a) {
				if slices.Contains(theirs, name) {
					own.Items = append(own.Items, ordered.StringOf(name))
				}
			}
		case key == "properties":
			for j, name := range other.Keys {
				s.parts += len(own.Keys) / 8
				own = own.With(name, s.join(s.constraints(orAnything(own.Get(name))), other.Items[j]))
			}
		default:
			s.failf("%s in two schemas that must both hold is not supported", key)
		}
		a = a.With(key, own)
	}
	return a
}

func orAnything(schema ordered.Value) ordered.Value {
	if !schema.Exists() {
		return ordered.Value{Kind: ordered.Object}
	}
	return schema
}

// followed returns the constraints that a lone reference leads to.
func (s *schemas) followed(schema ordered.Value) ordered.Value {
	for schema = s.constraints(schema); len(schema.Keys) == 1 && schema.Keys[0] == "$ref" && s.err == nil; {
		schema = s.constraints(s.resolve(schema.Items[0].Text))
	}
	return schema
}

// listed returns the values of enum or const that the rest of the schema allows too.
func (s *schemas) listed(schema ordered.Value) []ordered.Value {
	values, rest := s.array(schema, "enum"), schema.With("enum", ordered.Value{})
	if !schema.Get("enum").Exists() {
		values = []ordered.Value{schema.Get("const")}
	}
	var parsed jsonschema.Schema
	s.fail(json.Unmarshal([]byte(rest.String()), &parsed))
	validator, err := parsed.Resolve(nil)
	if s.fail(err); s.err != nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(values), func(v ordered.Value) bool {
		var instance any // as the library takes it
		return json.Unmarshal([]byte(v.String()), &instance) != nil || validator.Validate(instance) != nil
	})
}

// checkExclusive refuses a oneOf unless no value can be valid by two of its options.
func (s *schemas) checkExclusive(options []ordered.Value) {
	for i, a := range options {
		for j := 0; j < i && s.err == nil; j++ {
			if !s.exclude(s.followed(a), s.followed(options[j]), true) {
				s.failf("oneOf is supported where its options differ in type or in a constant, and %d and %d don't; anyOf allows both", j, i)
			}
		}
	}
}

// exclude reports whether two schemas plainly have no value in common.
func (s *schemas) exclude(a, b ordered.Value, byProperties bool) bool {
	isListed := func(x ordered.Value) bool { return x.Get("enum").Exists() || x.Get("const").Exists() }
	if isListed(a) && isListed(b) {
		theirs := map[string]bool{}
		for _, v := range s.listed(b) {
			theirs[v.String()] = true
		}
		return !slices.ContainsFunc(s.listed(a), func(v ordered.Value) bool { return theirs[v.String()] })
	}
	isNumeric := func(name string) bool { return name == "integer" || name == "number" }
	if a.Get("type").Exists() && b.Get("type").Exists() && !slices.ContainsFunc(s.types(a), func(name string) bool {
		return slices.Contains(s.types(b), name) || isNumeric(name) && slices.ContainsFunc(s.types(b), isNumeric)
	}) {
		return true
	}
	lacks := func(x ordered.Value, key string) bool {
		return !x.Get("properties").Get(key).Exists() && x.Get("additionalProperties").Text == "false"
	}
	return byProperties && (slices.ContainsFunc(a.Get("required").Items, func(key ordered.Value) bool {
		own, other := a.Get("properties").Get(key.Text), b.Get("properties").Get(key.Text)
		return lacks(b, key.Text) || own.Exists() && other.Exists() && s.exclude(s.followed(own), s.followed(other), false)
	}) || slices.ContainsFunc(b.Get("required").Items, func(key ordered.Value) bool { return lacks(a, key.Text) }))
}
