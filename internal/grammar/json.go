package grammar

import (
	"fmt"
	"math/big"
	"regexp/syntax"
	"strings"
	"unicode"

	"github.com/godwit/godwit/internal/ordered"
)

// Space is the white space between two tokens of JSON. It is bounded, so that a model can't get lost in it.
var Space = Define(Optional(Choice(Literal(" "), Sequence(Literal("\n"), Repeat(characters(span{' ', ' '}, span{'\t', '\t'}), 0, 24)))))

var (
	quote      = Literal(`"`)
	mustEscape = []span{{0, 0x1f}, {'"', '"'}, {'\\', '\\'}}
	// stringCharacter has no escapes of surrogates, so that each is one character.
	stringCharacter = Define(Choice(characters(without(anyCharacter, mustEscape...)...), mustGBNF(`root ::= "\\" (["\\/bfnrt] | "u" ([0-9a-cA-CefEF] h | [dD] [0-7]) h h)
		h ::= [0-9a-fA-F]`)))
	// anyNumber always fits a float64.
	anyNumber = mustGBNF(`root ::= "-"? ("0" | [1-9] [0-9]{0,15}) ("." [0-9]{1,17})? ([eE] [-+]? [0-9]{1,2})?`)
	anyValue  = Recursive(func(value Expression) Expression {
		return Choice(Literal("null"), Literal("true"), Literal("false"), anyNumber, quoted(0, Unbounded),
			list("[]", value, 0, Unbounded), list("{}", member(quoted(0, Unbounded), value), 0, Unbounded))
	})
	// AnyObject is a JSON object of any content.
	AnyObject = list("{}", member(quoted(0, Unbounded), anyValue), 0, Unbounded)
)

func mustGBNF(source string) Expression {
	e, err := GBNF(source)
	if err != nil {
		panic(err)
	}
	return e
}

func quoted(least, most int) Expression {
	return Sequence(quote, Repeat(stringCharacter, least, most), quote)
}

func member(key, value Expression) Expression {
	return Sequence(key, Literal(":"), Optional(Literal(" ")), value)
}

// Member is a key of an object, with its value.
func Member(key string, value Expression) Expression {
	return member(Literal(ordered.StringOf(key).String()), value)
}

// Comma is what stands between two items.
var Comma = Sequence(Literal(","), Space)

func list(brackets string, item Expression, least, most int) Expression {
	if item = Define(item); most == 0 {
		return enclosed(brackets, Choice(), true)
	}
	return enclosed(brackets, Sequence(item, Repeat(Sequence(Comma, item), max(0, least-1), max(Unbounded, most-1))), least == 0)
}

func enclosed(brackets string, content Expression, mayBeEmpty bool) Expression {
	if content = Sequence(Space, content, Space); mayBeEmpty {
		content = Optional(content)
	}
	return Sequence(Literal(brackets[:1]), content, Literal(brackets[1:]))
}

// decimals is the numbers from low to high, as integers with this many of their digits after a point.
func decimals(low, high *big.Int, places int) Expression {
	var options []Expression
	add := func(sign string, low, high *big.Int) {
		first, last := fmt.Sprintf("%0*d", places+1, low), fmt.Sprintf("%0*d", places+1, high)
		for length := len(first); length <= len(last) && low.Cmp(high) <= 0; length++ {
			from, to := "1"+strings.Repeat("0", length-1), strings.Repeat("9", length)
			if length == len(first) {
				from = first
			}
			if length == len(last) {
				to = last
			}
			options = append(options, Sequence(Literal(sign), digitsBetween(from, to, places)))
		}
	}
	atLeast := func(x *big.Int, least int64) *big.Int {
		if x.Cmp(big.NewInt(least)) < 0 {
			return big.NewInt(least)
		}
		return x
	}
	add("", atLeast(low, 0), high)
	add("-", atLeast(new(big.Int).Neg(high), 1), new(big.Int).Neg(low))
	return Choice(options...)
}

// digitsBetween takes two numbers of one length.
func digitsBetween(from, to string, places int) Expression {
	if from == "" {
		return Sequence()
	}
	point, rest := Sequence(), len(from)-1
	if len(from) == places {
		point = Literal(".")
	}
	zeros, nines := strings.Repeat("0", rest), strings.Repeat("9", rest)
	if from[0] == to[0] || from[1:] == zeros && to[1:] == nines {
		return Sequence(point, byteRange(from[0], to[0]), digitsBetween(from[1:], to[1:], places))
	}
	options := []Expression{
		Sequence(Literal(from[:1]), digitsBetween(from[1:], nines, places)), Sequence(Literal(to[:1]), digitsBetween(zeros, to[1:], places)),
	}
	if from[0]+1 < to[0] {
		options = append(options, Sequence(byteRange(from[0]+1, to[0]-1), digitsBetween(zeros, nines, places)))
	}
	return Sequence(point, Choice(options...))
}

// matching is the strings that a regular expression matches whole.
func matching(pattern string) (Expression, error) {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	e, err := fromRegexp(parsed, true, true)
	return Sequence(quote, e, quote), err
}

func fromRegexp(re *syntax.Regexp, atStart, atEnd bool) (Expression, error) {
	var parts []Expression
	for i, sub := range re.Sub {
		whole := re.Op == syntax.OpAlternate || re.Op == syntax.OpCapture || re.Op == syntax.OpQuest
		part, err := fromRegexp(sub, atStart && (whole || re.Op == syntax.OpConcat && i == 0), atEnd && (whole || re.Op == syntax.OpConcat && i == len(re.Sub)-1))
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	switch op := re.Op; {
	case op == syntax.OpLiteral:
		text := ordered.StringOf(string(re.Rune)).String()
		return Literal(text[1 : len(text)-1]), nil
	case op == syntax.OpCharClass:
		var spans []span
		for i := 0; i < len(re.Rune); i += 2 {
			spans = append(spans, span(re.Rune[i:]))
		}
		return escapedCharacters(spans), nil
	case op == syntax.OpAnyChar || op == syntax.OpAnyCharNotNL:
		return escapedCharacters([]span{{' ', 0x2027}, {0x202a, unicode.MaxRune}}), nil
	case op == syntax.OpAlternate:
		return Choice(parts...), nil
	case op == syntax.OpStar:
		return Repeat(parts[0], 0, Unbounded), nil
	case op == syntax.OpPlus:
		return Repeat(parts[0], 1, Unbounded), nil
	case op == syntax.OpQuest:
		return Optional(parts[0]), nil
	case op == syntax.OpRepeat:
		return Repeat(parts[0], re.Min, re.Max), nil
	case op == syntax.OpConcat || op == syntax.OpCapture || op == syntax.OpEmptyMatch || op == syntax.OpBeginText && atStart || op == syntax.OpEndText && atEnd:
		return Sequence(parts...), nil
	}
	return nil, fmt.Errorf("%s is not supported there", re)
}

// escapedCharacters is one character of the spans, within a string.
func escapedCharacters(spans []span) Expression {
	options := []Expression{characters(without(spans, mustEscape...)...)}
	for i, r := range "\"\\\n\r\t" {
		if len(without([]span{{r, r}}, spans...)) == 0 {
			options = append(options, Literal(`\`+`"\nrt`[i:i+1]))
		}
	}
	return Choice(options...)
}

const (
	datePattern = `[12]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(2000|[12]\d(0[48]|[2468][048]|[13579][26]))-02-29`
	timePattern = `([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)`
	hostPattern = `([a-zA-Z0-9]+(-[a-zA-Z0-9]+)*\.)+[a-zA-Z]{2,24}`
	bytePattern = `(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
)

// formats are patterns for the usual part of each.
var formats = map[string]string{
	"date": datePattern, "time": timePattern, "date-time": "(" + datePattern + ")T" + timePattern,
	"duration": `P(\d+Y)?(\d+M)?\d+D|PT(\d+H(\d+M)?|\d+M(\d+S)?|\d+S)`,
	"uuid":     `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`, "ipv4": bytePattern + `(\.` + bytePattern + `){3}`, "hostname": hostPattern,
	"email": `[\w+-]+(\.[\w+-]+)*@` + hostPattern, "uri": `[a-z]+://[\w.-]+(:\d{1,5})?([/?][\w./?&=+~:@,-]*)?(#[\w-]*)?`,
}
