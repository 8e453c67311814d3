package sandbox

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"
)

// A jsonWriter is Python's json.dumps, which keeps the order of keys and leaves <&> and U+2028 alone.
type jsonWriter struct {
	strings.Builder
	run                   *run
	comma, colon, indent  string
	ascii, sorted, spread bool
}

func (r *run) toJSON(v jinja.Value, a arguments) (jinja.Value, error) {
	indent, err := r.indentation(a.get(1, "indent"), 0)
	if err != nil {
		return v, err
	}
	w := jsonWriter{
		run: r, comma: ", ", colon: ": ", indent: indent,
		ascii: a.get(0, "ensure_ascii").IsTruthy(), sorted: a.get(3, "sort_keys").IsTruthy(), spread: !isAbsent(a.get(1, "indent")),
	}
	if separators := a.get(2, "separators"); !isAbsent(separators) {
		w.comma, w.colon = separators.AsList().Get(0).AsString(), separators.AsList().Get(1).AsString()
	} else if w.spread {
		w.comma = ","
	}
	err = w.value(v, 0)
	return jinja.NewString(w.String()), err
}

func (w *jsonWriter) value(v jinja.Value, depth int) error {
	switch {
	case v.IsNone():
		w.WriteString("null")
	case v.IsBool() || v.IsNumber():
		w.WriteString(strings.ToLower(str(v)))
	case v.IsString():
		w.quote(v.AsString())
	case v.IsList():
		return w.items("[]", v.AsList().Len(), depth, v.AsList().Get)
	case v.IsDict():
		keys := v.AsDict().OrderedKeys()
		if w.sorted {
			slices.Sort(keys)
		}
		return w.items("{}", len(keys), depth, func(i int) jinja.Value {
			w.quote(keys[i])
			w.WriteString(w.colon)
			return v.AsDict().Data[keys[i]]
		})
	default:
		return fmt.Errorf("tojson: %s has no JSON form", v)
	}
	return nil
}

// items writes a list or dict. begin writes what goes before an item, and returns the item.
func (w *jsonWriter) items(brackets string, count, depth int, begin func(i int) jinja.Value) error {
	w.WriteByte(brackets[0])
	for i := range count {
		if i > 0 {
			w.WriteString(w.comma)
		}
		if err := w.newLine(depth + 1); err != nil {
			return err
		}
		if err := w.value(begin(i), depth+1); err != nil {
			return err
		}
	}
	var err error
	if count > 0 {
		err = w.newLine(depth)
	}
	w.WriteByte(brackets[1])
	return err
}

func (w *jsonWriter) newLine(depth int) error {
	err := w.run.checkSize(w.Len() + depth*len(w.indent))
	if err == nil && w.spread {
		w.WriteString("\n" + strings.Repeat(w.indent, depth))
	}
	return err
}

func (w *jsonWriter) quote(text string) {
	if w.ascii { // a mark would be escaped
		text = w.run.Unmark(text)
	}
	w.WriteByte('"')
	for _, char := range text {
		if i := strings.IndexRune("\"\\\b\f\n\r\t", char); i >= 0 {
			w.WriteString(`\` + `"\bfnrt`[i:i+1])
		} else if char < ' ' || w.ascii && char > '~' {
			for _, unit := range utf16.AppendRune(nil, char) {
				fmt.Fprintf(&w.Builder, `\u%04x`, unit)
			}
		} else {
			w.WriteRune(char)
		}
	}
	w.WriteByte('"')
}
