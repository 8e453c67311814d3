package grammar

import (
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"

	"github.com/godwit/godwit/internal/ordered"
)

// counts returns a schema's least and most of something.
func (s *schemas) counts(schema ordered.Value, leastKey, mostKey string) (least, most int) {
	count := func(key string, absent int) int {
		v := schema.Get(key)
		n, err := strconv.ParseFloat(v.Text, 64)
		if !v.Exists() {
			return absent
		} else if v.Kind != ordered.Number || err != nil || n < 0 || n != math.Trunc(n) {
			s.failf("%s must be a count", key)
		}
		return int(max(0, min(n, maxNodes)))
	}
	const longest = 1 << 15 // a lower limit than the schema's is still within it
	if least, most = count(leastKey, 0), count(mostKey, Unbounded); most != Unbounded && most < least {
		s.failf("%s is over %s", leastKey, mostKey)
	}
	return least, min(most, max(least, longest))
}

func (s *schemas) text(schema ordered.Value) Expression {
	least, most := s.counts(schema, "minLength", "maxLength")
	pattern, format := schema.Get("pattern"), schema.Get("format")
	switch {
	case pattern.Exists() && (least > 0 || most != Unbounded):
		s.failf("pattern beside minLength or maxLength is not supported; put the counts in the pattern")
	case pattern.Exists(): // it says more than a format does
	case !format.Exists():
		return quoted(least, most)
	case formats[format.Text] == "" || least > 1 || most != Unbounded:
		s.failf("format %s is not supported, or not with minLength or maxLength", format)
	default:
		pattern.Text = formats[format.Text]
	}
	e, err := matching(pattern.Text)
	if err != nil {
		s.failf("pattern: %w", err)
	}
	return e
}

// bound returns a keyword's number, or nil.
func (s *schemas) bound(schema ordered.Value, key string) *big.Rat {
	v := schema.Get(key)
	x, err := strconv.ParseFloat(v.Text, 64)
	switch {
	case !v.Exists():
		return nil
	case v.Kind != ordered.Number || err != nil || len(v.Text) > 400:
		s.failf("%s must be a number", key)
		return nil
	case x == 0: // its exponent may be huge
		return new(big.Rat)
	}
	exact, _ := new(big.Rat).SetString(v.Text)
	return exact
}

// scaledRange returns the integers that are within a schema's bounds when they are divided by a scale.
// An open side ends where a float64 still has every integer.
func (s *schemas) scaledRange(schema ordered.Value, scale *big.Rat) (low, high *big.Int) {
	side := func(inclusiveKey, exclusiveKey string, sign int64) *big.Int { // works on the upper side
		limit := big.NewRat(999_999_999_999_999, 1)
		floor := func(x *big.Rat) *big.Int {
			scaled := new(big.Rat).Mul(x, scale)
			return new(big.Int).Div(scaled.Num(), scaled.Denom())
		}
		if x := s.bound(schema, inclusiveKey); x != nil && x.Mul(x, big.NewRat(sign, 1)).Cmp(limit) < 0 {
			limit = x
		}
		most := floor(limit)
		if x := s.bound(schema, exclusiveKey); x != nil && x.Mul(x, big.NewRat(sign, 1)).Cmp(limit) <= 0 {
			most.Not(floor(x.Neg(x))) // one under its ceiling
		}
		return most.Mul(most, big.NewInt(sign))
	}
	return side("minimum", "exclusiveMinimum", -1), side("maximum", "exclusiveMaximum", 1)
}

func (s *schemas) number(schema ordered.Value, whole bool) Expression {
	if step := s.bound(schema, "multipleOf"); step != nil && step.Cmp(big.NewRat(1, 1)) != 0 {
		return s.multiples(schema, step)
	} else if whole = whole || step != nil; !whole && !slices.ContainsFunc(keywords["number"], func(key string) bool { return schema.Get(key).Exists() }) {
		return anyNumber
	}
	const usualPlaces, mostPlaces = 7, 24
	var options []Expression
	for places, scale := 0, big.NewRat(1, 1); places == 0 || !whole && (places <= usualPlaces || len(options) < 3 && places <= mostPlaces); places++ {
		if low, high := s.scaledRange(schema, scale); low.Cmp(high) <= 0 {
			options = append(options, decimals(low, high, places))
		}
		scale.Mul(scale, big.NewRat(10, 1))
	}
	s.parts += 4 * len(options)
	return Choice(options...)
}

func (s *schemas) multiples(schema ordered.Value, step *big.Rat) Expression {
	const most = 1000
	if !step.IsInt() || step.Sign() <= 0 {
		s.failf("multipleOf is supported for a positive integer")
		return nil
	}
	var options []Expression
	for low, high := s.scaledRange(schema, new(big.Rat).Inv(step)); low.Cmp(high) <= 0 && s.err == nil; low.Add(low, big.NewInt(1)) {
		if options = append(options, Literal(new(big.Int).Mul(low, step.Num()).String())); len(options) > most {
			s.failf("multipleOf is supported between bounds that leave at most %d values", most)
		}
	}
	s.parts += len(options) / 8
	return Choice(options...)
}

func (s *schemas) items(schema ordered.Value) Expression {
	least, most := s.counts(schema, "minItems", "maxItems")
	first, others := s.array(schema, "prefixItems"), schema.Get("items")
	if others.Kind == ordered.Array { // as older drafts have it
		first, others = others.Items, ordered.Value{}
	}
	if schema.Get("uniqueItems").Text == "true" && (most > 1 || most == Unbounded) {
		return s.subsets(s.followed(orAnything(others)), len(first) == 0 && least <= 1 && most == Unbounded, least == 0)
	}
	if len(first) == 0 {
		return list("[]", s.within("items", others), least, most)
	}
	if most != Unbounded {
		first, most = first[:min(len(first), most)], max(0, most-len(first))
	}
	var parts []Expression
	for i, item := range first {
		parts = append(parts, Comma, s.within(fmt.Sprint("prefixItems/", i), item))
	}
	if least = max(0, least-len(first)); others.Exists() || least > 0 {
		parts = append(parts, Repeat(Sequence(Comma, s.within("items", others)), least, most))
	}
	return enclosed("[]", Sequence(parts[min(1, len(parts)):]...), false)
}

// subsets is the arrays of an enum's values, in its order.
func (s *schemas) subsets(item ordered.Value, isSimple, mayBeEmpty bool) Expression {
	if !isSimple || !item.Get("enum").Exists() {
		s.failf("uniqueItems is supported for the values of an enum, with no maxItems")
		return nil
	}
	var values []Expression
	for _, value := range s.listed(item) {
		values = append(values, Literal(value.String()))
	}
	return enclosed("[]", inOrder(values, make([]bool, len(values))), mayBeEmpty)
}

func (s *schemas) object(schema ordered.Value) Expression {
	properties, others, required := schema.Get("properties"), schema.Get("additionalProperties"), map[string]bool{}
	keys, values := slices.Clone(properties.Keys), slices.Clone(properties.Items)
	for _, key := range s.array(schema, "required") {
		required[key.Text] = true
	}
	unlisted := maps.Clone(required)
	for _, key := range keys {
		delete(unlisted, key)
	}
	for _, key := range s.array(schema, "required") {
		if unlisted[key.Text] {
			keys, values, unlisted[key.Text] = append(keys, key.Text), append(values, others), false
		}
	}
	names := schema.Get("propertyNames")
	if len(keys) == 0 && (!properties.Exists() || others.Exists()) {
		key := s.within("propertyNames", s.join(ordered.Value{}.With("type", ordered.StringOf("string")), orAnything(names)))
		return list("{}", member(key, s.within("additionalProperties", others)), 0, Unbounded)
	} else if names.Exists() {
		s.failf("propertyNames beside properties is not supported")
	}
	var members []Expression
	var needed []bool
	for i, key := range keys {
		members, needed = append(members, Member(key, s.within("properties/"+key, values[i]))), append(needed, required[key])
	}
	return enclosed("{}", inOrder(members, needed), len(required) == 0)
}

// inOrder is one or more of the items, with commas between, among them all that are needed.
func inOrder(items []Expression, needed []bool) Expression {
	from, mayEnd := Choice(), true // one or more from an item on
	for i, item := range slices.Backward(items) {
		rest := Sequence(Comma, from)
		if mayEnd {
			rest = Optional(rest)
		}
		options := []Expression{Sequence(item, rest)}
		if !needed[i] {
			options = append(options, from)
		}
		from, mayEnd = Define(Choice(options...)), mayEnd && !needed[i]
	}
	return from
}
