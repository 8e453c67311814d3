package grammar

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/godwit/godwit/internal/testenv"
)

// texts are every byte, and some tokens that span parts of JSON or of a character.
var texts = func() (all []string) {
	for b := range 256 {
		all = append(all, string([]byte{byte(b)}))
	}
	return append(all, "", `":`, `",`, `"}`, `{"`, `]}`, "true", "null", "10", ".5", "\\u", "é", "\xa9\"", "\n  ")
}()

var vocabulary = NewVocabulary(texts)

func compiled(t testing.TB, e Expression, err error) *Grammar {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	g, err := Compile(e)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func matches(g *Grammar, text string) bool {
	m := g.NewMatcher(vocabulary)
	for _, b := range []byte(text) {
		if ok, _ := m.Accept(int32(b)); !ok {
			return false
		}
	}
	return m.IsComplete()
}

// wander takes allowed tokens at random, and prefers those that close something. It reports whether it got to an end.
func wander(t *testing.T, g *Grammar, random *rand.Rand, steps int) (string, bool) {
	m, text := g.NewMatcher(vocabulary), ""
	for range steps {
		if m.IsOver() || m.IsComplete() && random.IntN(4) == 0 {
			return text, true
		}
		mask, err := m.Allowed()
		if err != nil {
			return text, false // past a limit
		}
		var allowed []int32
		for id, token := range texts {
			for copies := 1 + 20*strings.Count(`"]}`, token); mask[id/64]>>(id%64)&1 == 1 && copies > 0; copies-- {
				allowed = append(allowed, int32(id))
			}
		}
		if len(allowed) == 0 {
			t.Fatalf("nothing may follow %q", text)
		}
		id := allowed[random.IntN(len(allowed))]
		if ok, err := m.Accept(id); err != nil {
			return text, false
		} else if !ok {
			t.Fatalf("after %q, %q is allowed and not accepted", text, texts[id])
		}
		text += texts[id]
	}
	return text, false
}

// validate uses another's validator, and is silent if that can't read the schema.
func validate(schema []byte, text string) error {
	var parsed jsonschema.Schema
	var value any
	if json.Unmarshal(schema, &parsed) != nil {
		return nil
	}
	resolved, err := parsed.Resolve(nil)
	if err != nil {
		return nil
	} else if err := json.Unmarshal([]byte(text), &value); err != nil || !utf8.ValidString(text) {
		return fmt.Errorf("it is no JSON: %w", err)
	}
	return resolved.Validate(value)
}

func testSchemas(t testing.TB) (schemas []json.RawMessage) {
	data, err := os.ReadFile(testenv.Testdata(t, "schemas.json"))
	if err != nil || json.Unmarshal(data, &schemas) != nil {
		t.Fatal(err)
	}
	return append(schemas, []byte(`{}`), []byte(`{"type": "object", "additionalProperties": {"type": "integer"}, "propertyNames": {"maxLength": 2}}`))
}

func TestEveryWayThroughASchemaIsValid(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, schema := range testSchemas(t) {
		e, err := Schema(schema)
		g, ended := compiled(t, e, err), 0
		for range 100 {
			if text, whole := wander(t, g, random, 1000); whole {
				if ended++; validate(schema, text) != nil {
					t.Fatalf("%s allows %q: %v", schema, text, validate(schema, text))
				}
			}
		}
		if ended < 80 || validate(schema, "[[") == nil {
			t.Errorf("%s: %d ways ended, or nothing was checked", schema, ended)
		}
	}
}

func TestBoundsHoldEveryIntegerWithinThem(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 40 {
		low := random.IntN(2400) - 1200
		high := low + random.IntN(1300)
		e, err := Schema(fmt.Appendf(nil, `{"type": "integer", "minimum": %d, "maximum": %d}`, low, high))
		g := compiled(t, e, err)
		for n := -1300; n < 2600; n++ {
			if matches(g, fmt.Sprint(n)) != (n >= low && n <= high) {
				t.Fatalf("%d is wrongly in or out of %d to %d", n, low, high)
			}
		}
	}
}

func TestLanguages(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for _, c := range []struct {
		source  string
		in, out []string
	}{
		{`{"type": "object"}`, []string{`{}`, `{"a": [1, -2.5e3, "é\n\u00e9"]}`, "{\n  \"a\":null\n}"}, []string{`[]`, `{"a":01}`, "{\"a\":\"\n\"}", "{\"a\":\"\xc3\"}", "{" + strings.Repeat(" ", 200) + "}"}},
		{`{"properties": {"b": {}, "a": {}}, "required": ["a"]}`, []string{`{"a":1}`, `{"b": 1, "a": 2}`}, []string{`{}`, `{"b":1}`, `{,"a":1}`}},
		{`{"type": "array", "items": {"$ref": "#"}}`, []string{"[[], [[]]]", nested(1 + maxRecursion)}, []string{nested(2 + maxRecursion)}},
		{`{"type": "string", "maxLength": 2}`, []string{`"é😀"`, `"\"\\"`}, []string{`"abc"`}},
		{`{"type": "number", "minimum": 0.5, "maximum": 2}`, []string{"0.5", "1", "1.999", "2.0"}, []string{"0.49", "2.01", "-1", "0"}},
		{"# a list\nroot ::= item (\", \" item){1,2}\nitem ::= [a-cé]+ |\n  \"\\x41\" [^\\n]?", []string{"a, é", "A😀, bb, A"}, []string{"a", "a, a, a, a", "A\n, a"}},
		{`root ::= "(" root* ")" | .`, []string{"(()(x))", "é"}, []string{"", "(()x", "\xc3"}},
	} {
		e, err := GBNF(c.source)
		if c.source[0] == '{' {
			e, err = Schema([]byte(c.source))
		}
		g := compiled(t, e, err)
		for i, text := range append(c.in, c.out...) {
			if matches(g, text) != (i < len(c.in)) {
				t.Errorf("%q is wrongly in or out of %s", text, c.source)
			}
		}
	}
}

func TestBadSourcesAreNamed(t *testing.T) {
	for source, want := range map[string]string{
		`a ::= "x"`:                                       "root",
		`root ::= other`:                                  "other",
		`root ::= root "x" | "y"`:                         "root",
		`root ::= "x`:                                     "line 1",
		`root ::= "x"{99999999}`:                          "lower its counts",
		`root ::= ` + strings.Repeat("(", 1e5):            "nest",
		`{"not": {}}`:                                     "not",
		`{"properties": {"a": {"contains": {}}}}`:         "properties/a: the keyword contains",
		`{"$ref": "http://example.com/a"}`:                "no part of this schema",
		`{"$ref": "#"}`:                                   "no text",
		`{"type": "integer", "minimum": 3, "maximum": 2}`: "no text",
		`{"oneOf": [{"type": "number"}, {"minimum": 2}]}`: "oneOf",
		`{"type": "text"}`:                                "text",
		`{"items":` + strings.Repeat(`[`, 1e5):            "depth",
		`{"type": "string", "pattern": "(?=a)"}`:          "pattern",
	} {
		e, err := GBNF(source)
		if source[0] == '{' {
			e, err = Schema([]byte(source))
		}
		if err == nil {
			_, err = Compile(e)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want an error with %q", source, err, want)
		}
	}
}

func tryWandering(t *testing.T, e Expression, err error) (string, bool) {
	if err != nil {
		return "", false
	}
	g, err := Compile(e)
	if err != nil {
		return "", false
	}
	return wander(t, g, rand.New(rand.NewPCG(5, 6)), 60)
}

func FuzzGBNF(f *testing.F) {
	f.Add("root ::= item (\", \" item){1,2} # c\nitem ::= [^a-c\\u00e9]+ | \"\\x41\" .? | \"(\" root* \")\"")
	f.Fuzz(func(t *testing.T, source string) {
		e, err := GBNF(source)
		if text, whole := tryWandering(t, e, err); whole && !utf8.ValidString(text) {
			t.Errorf("%q is not UTF-8", text)
		}
	})
}

func FuzzSchema(f *testing.F) {
	for _, schema := range testSchemas(f) {
		f.Add([]byte(schema))
	}
	f.Fuzz(func(t *testing.T, schema []byte) {
		e, err := Schema(schema)
		if text, whole := tryWandering(t, e, err); whole && !json.Valid([]byte(text)) {
			t.Errorf("%q is not JSON", text)
		}
	})
}
