package chat

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/godwit/godwit/tokenizer"
)

// A control token in a prompt is trusted if the template wrote both its first and its last character.
// To see that, the template is rendered again with those characters, in its own strings alone, swapped
// for marks. The messages are never touched, so the template can search and cut them as it likes;
// and nothing that it makes of a message, by joining or removing parts, can gain a mark.

// controls are a model's control tokens.
type controls struct {
	texts   map[string]bool
	longest int    // bytes
	edges   []rune // their first and last characters
	whole   []string
}

// isSymbol reports whether an edge can be marked wherever it occurs. Letters can't be: they
// spell the keys of a message. So the tokens in controls.whole are marked only where they stand whole.
func isSymbol(r rune) bool { return r != '_' && (unicode.IsPunct(r) || unicode.IsSymbol(r)) }

func edgesOf(text string) (first rune, middle string, last rune) {
	first, start := utf8.DecodeRuneInString(text)
	last, size := utf8.DecodeLastRuneInString(text)
	return first, text[start:max(start, len(text)-size)], last
}

func newControls(texts []string) *controls {
	c := &controls{texts: make(map[string]bool, len(texts))}
	edges := map[rune]bool{}
	for _, text := range texts {
		first, _, last := edgesOf(text)
		c.texts[text], edges[first], edges[last] = true, true, true
		c.longest = max(c.longest, len(text))
		if !isSymbol(first) || !isSymbol(last) {
			c.whole = append(c.whole, text)
		}
	}
	c.edges = slices.Sorted(maps.Keys(edges))
	slices.SortFunc(c.whole, func(a, b string) int { return len(b) - len(a) })
	return c
}

// marks stand in for the edges in one rendering. They are private-use characters that no message has.
type marks struct {
	edgeOf   map[rune]rune
	replacer *strings.Replacer
}

const firstMark = 0xf0000

func (c *controls) newMarks(untrusted string) (*marks, error) {
	taken := map[rune]bool{}
	for _, r := range untrusted {
		if r >= firstMark {
			taken[r] = true
		}
	}
	m := &marks{edgeOf: map[rune]rune{}}
	markOf := map[rune]string{}
	var pairs, symbolPairs []string
	next := rune(firstMark)
	for _, edge := range c.edges {
		for taken[next] {
			next++
		}
		if next > unicode.MaxRune {
			return nil, errors.New("the messages hold nearly every private-use character")
		}
		m.edgeOf[next], markOf[edge] = edge, string(next)
		if next++; isSymbol(edge) {
			symbolPairs = append(symbolPairs, string(edge), markOf[edge])
		}
	}
	for _, text := range c.whole {
		first, middle, last := edgesOf(text)
		if text == string(first) {
			pairs = append(pairs, text, markOf[first])
		} else {
			pairs = append(pairs, text, markOf[first]+middle+markOf[last])
		}
	}
	m.replacer = strings.NewReplacer(append(pairs, symbolPairs...)...)
	return m, nil
}

func (m *marks) mark(text string) string { return m.replacer.Replace(text) }

func (m *marks) unmark(text string) string {
	if strings.IndexByte(text, 0xf3) < 0 && strings.IndexByte(text, 0xf4) < 0 { // every mark starts with one
		return text
	}
	var out strings.Builder
	for text != "" { // unlike strings.Map, this keeps invalid UTF-8
		r, size := utf8.DecodeRuneInString(text)
		if edge, ok := m.edgeOf[r]; ok {
			out.WriteRune(edge)
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

var errUntraceable = errors.New("it handles its own control tokens in a way that can't be told apart from quoted ones")

// compare returns, for each byte of text, whether the marked rendering has a mark there.
func (m *marks) compare(text, marked string) ([]bool, error) {
	written := make([]bool, len(text))
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRuneInString(text[at:])
		other, otherSize := utf8.DecodeRuneInString(marked)
		if edge, isMark := m.edgeOf[other]; isMark && edge == r {
			for i := range size {
				written[at+i] = true
			}
		} else if text[at:at+size] != marked[:otherSize] {
			return nil, errUntraceable
		}
		at, marked = at+size, marked[otherSize:]
	}
	if marked != "" {
		return nil, errUntraceable
	}
	return written, nil
}

// spans cuts out of text the control tokens whose edges the template wrote.
func (c *controls) spans(ctx context.Context, text string, written []bool) ([]tokenizer.Span, error) {
	var spans []tokenizer.Span
	start := 0
	for at := 0; at < len(text); at++ {
		if !written[at] {
			continue
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		for end := min(len(text), at+c.longest); end > at; end-- {
			if written[end-1] && c.texts[text[at:end]] {
				spans = append(spans, tokenizer.Span{Text: text[start:at]}, tokenizer.Span{Text: text[at:end], Trusted: true})
				start, at = end, end-1
				break
			}
		}
	}
	spans = append(spans, tokenizer.Span{Text: text[start:]})
	return slices.DeleteFunc(spans, func(s tokenizer.Span) bool { return s.Text == "" }), nil
}
