package sandbox

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/ardanlabs/jinja"
)

// represent is Python's repr, in which SmolLM3's template prints its tools.
func represent(v jinja.Value) string {
	var items []string
	switch {
	case v.IsString():
		return representString(v.AsString())
	case v.IsList():
		for _, item := range v.AsList().Items {
			items = append(items, represent(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case v.IsDict():
		for _, key := range v.AsDict().OrderedKeys() {
			items = append(items, representString(key)+": "+represent(v.AsDict().Data[key]))
		}
		return "{" + strings.Join(items, ", ") + "}"
	}
	return str(v)
}

func representString(text string) string {
	const firstMark = 0xf0000 // marks stand for printable characters
	quote := "'"
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = `"`
	}
	var out strings.Builder
	for _, char := range text {
		switch i := strings.IndexRune("\\\n\r\t"+quote, char); {
		case i >= 0:
			out.WriteString(`\` + (`\nrt` + quote)[i:i+1])
		case unicode.IsPrint(char) || char >= firstMark:
			out.WriteRune(char)
		case char <= 0xff:
			fmt.Fprintf(&out, `\x%02x`, char)
		case char <= 0xffff:
			fmt.Fprintf(&out, `\u%04x`, char)
		default:
			fmt.Fprintf(&out, `\U%08x`, char)
		}
	}
	return quote + out.String() + quote
}
