// Package grammar keeps generated text within a context-free language, which GBNF or a JSON Schema describes.
//
// A description becomes an [Expression], and that a [Grammar]: a network over bytes, in which one rule may call another.
// A [Matcher] follows a text through it.
package grammar

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An Expression is a set of texts. It adds the nodes that match them and go on to next, and returns the first.
type Expression func(b *builder, next int32) int32

// Literal is one text.
func Literal(text string) Expression {
	return func(b *builder, next int32) int32 {
		for i := len(text) - 1; i >= 0; i-- {
			next = byteRange(text[i], text[i])(b, next)
		}
		return next
	}
}

func byteRange(low, high byte) Expression {
	return func(b *builder, next int32) int32 {
		return b.add(node{kind: byteNode, low: low, high: high, next: next})
	}
}

// Sequence is a text of each part in turn.
func Sequence(parts ...Expression) Expression {
	return func(b *builder, next int32) int32 {
		for _, part := range slices.Backward(parts) {
			next = part(b, next)
		}
		return next
	}
}

// Choice is the texts of all options.
func Choice(options ...Expression) Expression {
	return func(b *builder, next int32) int32 {
		first := deadEnd
		for _, option := range slices.Backward(options) {
			first = b.fork(option(b, next), first)
		}
		return first
	}
}

// Unbounded is the most of a Repeat that has no limit.
const Unbounded = -1

// Repeat is from least to most texts of e.
func Repeat(e Expression, least, most int) Expression {
	e = Define(e)
	return func(b *builder, next int32) int32 {
		first := next
		if most == Unbounded {
			first = b.add(node{kind: forkNode, other: next})
			body := e(b, first)
			b.nodes[first].next = body
		}
		for i := least; i < most && !b.isFull(); i++ {
			first = b.fork(e(b, first), next)
		}
		for i := 0; i < least && !b.isFull(); i++ {
			first = e(b, first)
		}
		return first
	}
}

// Optional is e or nothing.
func Optional(e Expression) Expression { return Choice(e, Sequence()) }

// A rule is an expression whose nodes are added once, however often it is used, and which may use itself.
type rule struct {
	name string
	body Expression
}

// Define makes e a rule.
func Define(e Expression) Expression { return (&rule{body: e}).call }

func (r *rule) call(b *builder, next int32) int32 {
	return b.add(node{kind: callNode, other: b.entryOf(r), next: next})
}

// Until is any bytes up to the first occurrence of a marker, and then that and a text of after. If the marker
// is optional, the text may end before it.
func Until(marker string, optional bool, after Expression) Expression {
	matched := make([]rule, len(marker)+1) // by how much of the marker has just been seen
	matched[len(marker)].body = after
	for i := range len(marker) {
		following := func(c int) (length int) {
			for length = i + 1; !strings.HasSuffix(marker[:i]+string([]byte{byte(c)}), marker[:length]); length-- {
			}
			return length
		}
		var options []Expression
		for low, high := 0, 0; high < 256; high++ {
			if high == 255 || following(high+1) != following(low) {
				options, low = append(options, Sequence(byteRange(byte(low), byte(high)), matched[following(low)].call)), high+1
			}
		}
		if optional {
			options = append(options, Sequence())
		}
		matched[i].body = Choice(options...)
	}
	return matched[0].call
}

// NotStartingWith is any bytes that don't start with a text.
func NotStartingWith(text string) Expression {
	if text == "" {
		return Choice()
	}
	others := []Expression{byteRange(text[0]+1, 255), byteRange(0, text[0]-1)} // no text starts with byte 0 or 255
	rest := Sequence(Choice(others...), Repeat(byteRange(0, 255), 0, Unbounded))
	return Optional(Choice(rest, Sequence(Literal(text[:1]), NotStartingWith(text[1:]))))
}

// Recursive returns what build makes, which may use itself.
func Recursive(build func(itself Expression) Expression) Expression {
	r := &rule{}
	r.body = build(r.call)
	return r.call
}

// A span is the characters from its first to its last.
type span [2]rune

// characters is one character of the spans, in UTF-8.
func characters(spans ...span) Expression {
	var options []Expression
	for _, s := range without(spans, span{0xd800, 0xdfff}) {
		options = appendEncodings(options, s[0], min(s[1], unicode.MaxRune))
	}
	return Choice(options...)
}

// appendEncodings cuts a span until each of its bytes varies independently of the others.
func appendEncodings(options []Expression, low, high rune) []Expression {
	if low > high {
		return options
	}
	cuts := []rune{0x7f, 0x7ff, 0xffff}
	for tail := rune(0x3f); tail < 1<<20 && low >= utf8.RuneSelf; tail = tail<<6 | 0x3f {
		if low&tail != 0 {
			cuts = append(cuts, low|tail)
		} else if high&tail != tail {
			cuts = append(cuts, high&^tail-1)
		}
	}
	for _, cut := range cuts {
		if low <= cut && cut < high {
			return appendEncodings(appendEncodings(options, low, cut), cut+1, high)
		}
	}
	var parts []Expression
	for i, first := range []byte(string(low)) {
		parts = append(parts, byteRange(first, string(high)[i]))
	}
	return append(options, Sequence(parts...))
}

// without returns the parts of spans that are in none of the holes.
func without(spans []span, holes ...span) (rest []span) {
	holes = slices.SortedFunc(slices.Values(holes), func(a, b span) int { return cmp.Compare(a[0], b[0]) })
	for _, s := range spans {
		for _, hole := range holes {
			if hole[0] > s[0] && s[0] <= s[1] {
				rest = append(rest, span{s[0], min(s[1], hole[0]-1)})
			}
			s[0] = max(s[0], hole[1]+1)
		}
		if s[0] <= s[1] {
			rest = append(rest, s)
		}
	}
	return rest
}

var anyCharacter = []span{{0, unicode.MaxRune}}
