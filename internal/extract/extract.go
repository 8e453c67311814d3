// Package extract turns a Go struct into a form for a model to fill: a JSON Schema, and the same in words.
package extract

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/godwit/godwit/internal/chat"
)

// A Form has every field, and each may be null.
type Form struct {
	Schema json.RawMessage
	schema *jsonschema.Schema
	fields strings.Builder // a line for each
}

// FormOf takes a struct type.
func FormOf(t reflect.Type) (*Form, error) {
	if t.Kind() != reflect.Struct {
		return nil, errors.New("it is no struct")
	}
	instants := map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[time.Time](): {Type: "string", Format: "date-time"}}
	schema, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: instants})
	if err != nil {
		return nil, err
	}
	f := &Form{schema: schema}
	if err := f.addFields(t, schema, ""); err != nil {
		return nil, err
	}
	f.Schema, err = json.Marshal(schema)
	return f, err
}

func (f *Form) addFields(t reflect.Type, schema *jsonschema.Schema, indent string) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if inner := cmp.Or(schema.Items, schema.AdditionalProperties); inner != nil && t.Kind() != reflect.Struct {
		return f.addFields(t.Elem(), inner, indent)
	} else if t.Kind() != reflect.Struct {
		return nil
	}
	schema.Required = schema.PropertyOrder
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		property := schema.Properties[cmp.Or(name, field.Name)]
		if property == nil || !field.IsExported() {
			continue
		}
		if err := applyTags(property, field.Tag); err != nil {
			return fmt.Errorf("field %s: %w", field.Name, err)
		}
		fmt.Fprintln(&f.fields, strings.TrimSuffix(fmt.Sprintf("%s- %s (%s): %s", indent, cmp.Or(name, field.Name), describe(property), property.Description), ": "))
		allowNull(property)
		if err := f.addFields(field.Type, property, indent+"  "); err != nil {
			return err
		}
	}
	return nil
}

func typeOf(s *jsonschema.Schema) string {
	if len(s.Types) > 0 {
		return s.Types[len(s.Types)-1] // after null
	}
	return s.Type
}

func applyTags(s *jsonschema.Schema, tags reflect.StructTag) error {
	if values, ok := tags.Lookup("enum"); ok {
		listed := cmp.Or(s.Items, s)
		if typeOf(listed) != "string" {
			return errors.New("enum is for strings")
		}
		for value := range strings.SplitSeq(values, ",") {
			listed.Enum = append(listed.Enum, strings.TrimSpace(value))
		}
	}
	for i, key := range []string{"min", "max"} {
		text, ok := tags.Lookup(key)
		bound, err := strconv.ParseFloat(text, 64)
		switch kind := typeOf(s); {
		case !ok:
		case err != nil:
			return fmt.Errorf("%s: %w", key, err)
		case kind == "array":
			*[]**int{&s.MinItems, &s.MaxItems}[i] = new(int(bound))
		case kind == "string":
			*[]**int{&s.MinLength, &s.MaxLength}[i] = new(int(bound))
		case kind == "integer" || kind == "number":
			*[]**float64{&s.Minimum, &s.Maximum}[i] = &bound
		default:
			return fmt.Errorf("%s is for a slice, a string or a number", key)
		}
	}
	return nil
}

func allowNull(s *jsonschema.Schema) {
	if s.Type != "" {
		s.Type, s.Types = "", []string{"null", s.Type}
	}
	if s.Enum != nil && !slices.Contains(s.Enum, nil) {
		s.Enum = append(s.Enum, nil)
	}
}

func describe(s *jsonschema.Schema) string {
	switch {
	case s.Enum != nil:
		values, _ := json.Marshal(s.Enum) // they are strings
		return "one of " + strings.ReplaceAll(strings.Trim(string(values), "[]"), `","`, `", "`)
	case s.Items != nil && s.MaxItems != nil:
		return fmt.Sprintf("list of at most %d, each %s", *s.MaxItems, describe(s.Items))
	case s.Items != nil:
		return "list, each " + describe(s.Items)
	}
	return cmp.Or(s.Format, typeOf(s), "any value")
}

const instructions = `You extract facts from a text into JSON. Use only what the text says. If the text does not give a field, its value is null. Never guess.`

// examples teach a small model that null is an answer.
var examples = []struct{ fields, text, answer string }{
	{
		"- sender (string): who wrote the message\n- shop (string): the business of the sender\n- item (string): what is on sale\n" +
			"- month (string): the month of the sale\n- website (string): the address of the website\n",
		"Hello, Ruth Hale of Oak & Co. here. We have 20 garden benches on sale in June.",
		`{"sender": "Ruth Hale", "shop": "Oak & Co.", "item": "garden benches", "month": "June", "website": null}`,
	},
	{
		"- reader (string): the person who borrowed the book\n- title (string): the title of the book\n" +
			"- library (string): the library that lent it\n- month (string): the month when it is due\n",
		"Elm Street Library here: please bring back Silent Spring soon, thanks.",
		`{"reader": null, "title": "Silent Spring", "library": "Elm Street Library", "month": null}`,
	},
	{
		"- passenger (string): who is flying\n- gate (string): the boarding gate\n- airline (string): the airline\n- bags (integer): the number of bags\n",
		"Paul Adler, Skyway, has checked in two bags.",
		`{"passenger": "Paul Adler", "gate": null, "airline": "Skyway", "bags": 2}`,
	},
}

// Conversation asks for the form to be filled from a text. That comes last, so that calls share the rest in the cache.
func (f *Form) Conversation(text string) (turns []chat.Message) {
	ask := func(fields, text string) {
		opening := ""
		if len(turns) == 0 { // not every template has a system turn
			opening = instructions + "\n\n"
		}
		turns = append(turns, chat.Message{Role: "user", Content: opening + "Fields:\n" + fields + "\nText:\n" + text})
	}
	for _, example := range examples {
		ask(example.fields, example.text)
		turns = append(turns, chat.Message{Role: "assistant", Content: example.answer})
	}
	ask(f.fields.String(), text)
	return turns
}
