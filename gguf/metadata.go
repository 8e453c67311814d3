package gguf

import (
	"fmt"
	"math"
	"slices"
)

// Metadata is a file's keys and values, in order. The zero value is empty and ready
// to use. It never points into a mapped file, so it outlives [File.Close]. It may be
// read concurrently, but not while it is being changed.
//
// A getter's error wraps [ErrNoKey] if the key is absent, and otherwise names the key,
// the type that it has and the type that was wanted.
type Metadata struct {
	keys   []string
	values map[string]Value
}

// Keys returns the keys in order.
func (m *Metadata) Keys() []string { return slices.Clone(m.keys) }

// Has reports whether the key is present.
func (m *Metadata) Has(key string) bool {
	_, ok := m.values[key]
	return ok
}

// Get returns the key's value, whatever its type.
func (m *Metadata) Get(key string) (Value, bool) {
	v, ok := m.values[key]
	return v, ok
}

// Set adds a key at the end, or replaces its value in place.
func (m *Metadata) Set(key string, v Value) {
	if m.values == nil {
		m.values = make(map[string]Value)
	}
	if !m.Has(key) {
		m.keys = append(m.keys, key)
	}
	m.values[key] = v
}

// A wanted is the set of value types that a getter takes.
type wanted struct {
	name    string
	scalar  bool
	accepts func(valueType) bool
}

func isString(t valueType) bool { return t == typeString }
func isBool(t valueType) bool   { return t == typeBool }

func (m *Metadata) lookup(key string, want wanted) (Value, error) {
	v, ok := m.values[key]
	if !ok {
		return Value{}, fmt.Errorf("%w %s", ErrNoKey, key)
	}
	if v.scalar != want.scalar || !want.accepts(v.elem) {
		return Value{}, fmt.Errorf("metadata key %s has type %s, want %s", key, v.Type(), want.name)
	}
	return v, nil
}

// Int returns a value of any integer type.
func (m *Metadata) Int(key string) (int64, error) {
	v, err := m.lookup(key, wanted{"an integer", true, valueType.isInteger})
	if err != nil {
		return 0, err
	}
	x, fits := v.integer(0)
	if !fits {
		return 0, fmt.Errorf("metadata key %s is %s, which doesn't fit an int64", key, v)
	}
	return x, nil
}

// Float returns a value of any number type.
func (m *Metadata) Float(key string) (float64, error) {
	v, err := m.lookup(key, wanted{"a number", true, valueType.isNumber})
	if err != nil {
		return 0, err
	}
	return v.float(0), nil
}

// Bool returns a bool value.
func (m *Metadata) Bool(key string) (bool, error) {
	v, err := m.lookup(key, wanted{"a bool", true, isBool})
	return err == nil && v.bits(0) != 0, err
}

// String returns a string value.
func (m *Metadata) String(key string) (string, error) {
	v, err := m.lookup(key, wanted{"a string", true, isString})
	if err != nil {
		return "", err
	}
	return v.texts()[0], nil
}

// Strings returns an array of strings, in a new slice.
func (m *Metadata) Strings(key string) ([]string, error) {
	v, err := m.lookup(key, wanted{"an array of strings", false, isString})
	if err != nil {
		return nil, err
	}
	return v.texts(), nil
}

// Ints returns an array of any integer type, in a new slice.
func (m *Metadata) Ints(key string) ([]int32, error) {
	v, err := m.lookup(key, wanted{"an array of integers", false, valueType.isInteger})
	if err != nil {
		return nil, err
	}
	xs := make([]int32, v.count)
	for i := range xs {
		x, fits := v.integer(i)
		if !fits || x < math.MinInt32 || x > math.MaxInt32 {
			return nil, fmt.Errorf("metadata key %s: element %d doesn't fit an int32", key, i)
		}
		xs[i] = int32(x)
	}
	return xs, nil
}

// Floats returns an array of any number type, in a new slice.
func (m *Metadata) Floats(key string) ([]float32, error) {
	v, err := m.lookup(key, wanted{"an array of numbers", false, valueType.isNumber})
	if err != nil {
		return nil, err
	}
	xs := make([]float32, v.count)
	for i := range xs {
		xs[i] = float32(v.float(i))
	}
	return xs, nil
}

// Bools returns an array of bools, in a new slice.
func (m *Metadata) Bools(key string) ([]bool, error) {
	v, err := m.lookup(key, wanted{"an array of bools", false, isBool})
	if err != nil {
		return nil, err
	}
	xs := make([]bool, v.count)
	for i := range xs {
		xs[i] = v.bits(i) != 0
	}
	return xs, nil
}
