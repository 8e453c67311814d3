package extract

import (
	"slices"
	"strings"
	"unicode"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/godwit/godwit/internal/ordered"
)

// Ground returns an answer without the strings that a model made up: those that share no word with the text.
func (f *Form) Ground(answer, text string) ([]byte, error) {
	v, err := ordered.Parse([]byte(answer))
	return []byte(ground(v, f.schema, strings.ToLower(text)).String()), err
}

func ground(v ordered.Value, schema *jsonschema.Schema, text string) ordered.Value {
	if schema == nil {
		return v
	} else if v.Kind == ordered.String && schema.Enum == nil && schema.Format == "" && !sharesWord(strings.ToLower(v.Text), text) {
		return ordered.Value{Kind: ordered.Null, Text: "null"}
	}
	for i, item := range v.Items {
		inner := schema.Items
		if v.Kind == ordered.Object {
			inner = schema.Properties[v.Keys[i]]
		}
		v.Items[i] = ground(item, inner, text)
	}
	if v.Kind == ordered.Array {
		v.Items = slices.DeleteFunc(v.Items, func(item ordered.Value) bool { return item.Kind == ordered.Null })
	}
	return v
}

// sharesWord compares only the start of a word, so that another form of it counts. A value with no word, such as "$", counts whole.
func sharesWord(value, text string) bool {
	const stem = 5
	words := strings.FieldsFunc(value, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return value != "" && slices.ContainsFunc(append(words, value), func(word string) bool {
		letters := []rune(word)
		if unicode.In(letters[0], unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul) {
			letters = letters[:min(2, len(letters))]
		}
		return strings.Contains(text, string(letters[:min(stem, len(letters))]))
	})
}
