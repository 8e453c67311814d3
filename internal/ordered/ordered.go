// Package ordered is JSON whose objects keep the order of their keys, which a model reads and writes in order.
package ordered

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// MaxDepth is how deeply a value may nest.
const MaxDepth = 128

// A Kind is a type of JSON Schema, integers aside.
type Kind string

// The kinds.
const (
	Null    Kind = "null"
	Boolean Kind = "boolean"
	Number  Kind = "number"
	String  Kind = "string"
	Array   Kind = "array"
	Object  Kind = "object"
)

// A Value is JSON. The zero value stands for one that is absent.
type Value struct {
	Kind  Kind
	Text  string   // a string's own, or how any other scalar is written
	Keys  []string // of an object
	Items []Value  // of an array, or by key
}

// Parse reads one value. Of equal keys the last counts, in the place of the first.
func Parse(text []byte) (Value, error) {
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		return Value{}, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return read(decoder, MaxDepth)
}

func read(decoder *json.Decoder, depth int) (Value, error) {
	token, err := decoder.Token()
	switch token := token.(type) {
	case string:
		return Value{Kind: String, Text: token}, nil
	case json.Number:
		return Value{Kind: Number, Text: token.String()}, nil
	case bool:
		return Value{Kind: Boolean, Text: fmt.Sprint(token)}, nil
	case json.Delim:
		if depth == 0 {
			return Value{}, errors.New("the JSON nests too deeply")
		}
		return readItems(decoder, token == '{', depth-1)
	}
	return Value{Kind: Null, Text: "null"}, err
}

func readItems(decoder *json.Decoder, keyed bool, depth int) (v Value, err error) {
	places := map[string]int{}
	if v.Kind = Array; keyed {
		v.Kind = Object
	}
	for decoder.More() && err == nil {
		var key, item Value
		if keyed {
			key, _ = read(decoder, depth) // the text is valid
		}
		item, err = read(decoder, depth)
		if place, repeated := places[key.Text]; repeated {
			v.Items[place] = item
		} else if v.Items = append(v.Items, item); keyed {
			places[key.Text], v.Keys = len(v.Keys), append(v.Keys, key.Text)
		}
	}
	if err == nil {
		_, err = decoder.Token()
	}
	return v, err
}

// Get returns an object's value for a key, or the zero value.
func (v Value) Get(key string) Value {
	for i, own := range v.Keys {
		if own == key {
			return v.Items[i]
		}
	}
	return Value{}
}

// Exists reports whether the value is other than the zero one.
func (v Value) Exists() bool { return v.Kind != "" }

// With returns a copy of an object in which a key has a value, or is absent if that is the zero one.
func (v Value) With(key string, value Value) Value {
	changed := Value{Kind: Object}
	for i, own := range v.Keys {
		item := v.Items[i]
		if own == key {
			item, value = value, Value{}
		}
		if item.Exists() {
			changed.Keys, changed.Items = append(changed.Keys, own), append(changed.Items, item)
		}
	}
	if value.Exists() {
		changed.Keys, changed.Items = append(changed.Keys, key), append(changed.Items, value)
	}
	return changed
}

// StringOf returns a text as a value.
func StringOf(text string) Value { return Value{Kind: String, Text: text} }

// String returns the JSON, with no white space, and with <, & and > as they are.
func (v Value) String() string {
	var b strings.Builder
	v.write(&b)
	return b.String()
}

func (v Value) write(b *strings.Builder) {
	switch v.Kind {
	case String:
		var quoted bytes.Buffer
		encoder := json.NewEncoder(&quoted)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(v.Text) // a string always has a form
		b.Write(quoted.Bytes()[:quoted.Len()-1])
	case Array, Object:
		brackets := map[Kind]string{Array: "[]", Object: "{}"}[v.Kind]
		b.WriteByte(brackets[0])
		for i, item := range v.Items {
			if i > 0 {
				b.WriteByte(',')
			}
			if v.Kind == Object {
				StringOf(v.Keys[i]).write(b)
				b.WriteByte(':')
			}
			item.write(b)
		}
		b.WriteByte(brackets[1])
	default:
		b.WriteString(v.Text)
	}
}
