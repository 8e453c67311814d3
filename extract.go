package godwit

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/godwit/godwit/internal/extract"
)

// Extract has a chat model fill a struct from a text. Its fields are named as for encoding/json, and take these tags:
//
//	jsonschema:"what the field means"
//	enum:"low,normal,high"    the values of a string, or of the strings in a slice
//	max:"3"                   the most items of a slice, characters of a string, or the largest number
//	min:"1"
//
// What the text doesn't give is left nil or zero, and so is a string that shares no word with the text, unless it has an enum.
// The temperature is 0 unless an option sets it.
func Extract[T any](ctx context.Context, model *Model, text string, options ...GenerateOption) (value T, err error) {
	form, err := extract.FormOf(reflect.TypeFor[T]())
	if err != nil {
		return value, fmt.Errorf("extracting %s: %w", reflect.TypeFor[T](), err)
	}
	var messages []Message
	for _, turn := range form.Conversation(text) {
		messages = append(messages, Message(turn))
	}
	// Values come from the text, which bounds how long a model that loops goes on.
	defaults := []GenerateOption{Temperature(0), MaxTokens(len(text) + 4*len(form.Schema) + 256), JSONSchema(form.Schema)}
	result, err := Collect(model.Chat(ctx, messages, slices.Concat(defaults, options)...))
	if err != nil {
		return value, err
	}
	grounded, err := form.Ground(result.Text, text)
	if err == nil {
		err = json.Unmarshal(grounded, &value)
	}
	return value, err
}
