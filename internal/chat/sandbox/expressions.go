package sandbox

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// call writes a call to one of run.functions.
func call(function string, arguments ...string) string {
	return reserved + function + "(" + strings.Join(arguments, ", ") + ")"
}

func (w *rewriter) fail(format string, arguments ...any) {
	if w.err == nil {
		w.err = fmt.Errorf(format, arguments...)
	}
	w.tokens = nil
}

func (w *rewriter) unexpected() {
	if len(w.tokens) == 0 {
		w.fail("a tag ends too soon")
	} else {
		w.fail("%.40q is out of place or not supported", w.tokens[0].text)
	}
}

// peek returns a token ahead, or the zero token past the end.
func (w *rewriter) peek(ahead int) token {
	if ahead >= len(w.tokens) {
		return token{}
	}
	return w.tokens[ahead]
}

func (w *rewriter) next() string {
	text := w.tokens[0].text
	w.tokens = w.tokens[1:]
	return text
}

// accept skips the given words if they come next.
func (w *rewriter) accept(words ...string) bool {
	for i, word := range words {
		if w.peek(i) != (token{text: word}) {
			return false
		}
	}
	w.tokens = w.tokens[len(words):]
	return true
}

func (w *rewriter) expect(word string) {
	if !w.accept(word) {
		w.unexpected()
	}
}

func (w *rewriter) name() string {
	if !w.peek(0).isName() {
		w.unexpected()
		return ""
	}
	return w.next()
}

// list reads items with commas between, and the closing bracket.
func (w *rewriter) list(closer string, item func() string) (items []string) {
	for w.err == nil && !w.accept(closer) {
		if items = append(items, item()); !w.accept(",") {
			w.expect(closer)
			break
		}
	}
	return items
}

func newList(items []string) string { return call("made", "["+strings.Join(items, ", ")+"]") }

func newDict(pairs []string) string { return call("made", "{"+strings.Join(pairs, ", ")+"}") }

func (w *rewriter) tuple() string {
	items := []string{w.expression()}
	if w.peek(0) != (token{text: ","}) {
		return items[0]
	}
	for w.accept(",") && len(w.tokens) > 0 && w.peek(0) != (token{text: ")"}) {
		items = append(items, w.expression())
	}
	return newList(items)
}

func (w *rewriter) expression() string {
	if w.depth++; w.depth > maxDepth {
		w.fail("%w: it nests expressions over %d deep", ErrLimit, maxDepth)
	}
	defer func() { w.depth-- }()
	value := w.binary(0)
	for w.accept("if") {
		value += " if " + w.binary(0)
		if w.accept("else") {
			value += " else " + w.expression()
		}
		value = "(" + value + ")"
	}
	return value
}

// operators are in Jinja's order, loosest first. A prefix "not" binds just looser than the comparisons.
var operators = [][]string{{"or"}, {"and"}, {"==", "!=", "<", ">", "<=", ">=", "in", "not in"}, {"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}

const comparisons = 2

func (w *rewriter) binary(level int) string {
	if level == len(operators) {
		return w.filters(w.unary())
	}
	if level == comparisons && w.accept("not") {
		return "(not " + w.binary(level) + ")"
	}
	left := w.binary(level + 1)
	for count := 0; ; count++ {
		i := slices.IndexFunc(operators[level], func(op string) bool {
			return w.accept(op) || op == "not in" && w.accept("not", "in")
		})
		if i < 0 {
			return left
		}
		switch op, right := operators[level][i], w.binary(level+1); {
		case level < comparisons:
			left = "(" + left + " " + op + " " + right + ")"
		case level > comparisons:
			left = call("operate", strconv.Quote(op), left, right)
		case count > 0:
			w.fail("a chain of comparisons is not supported")
		default:
			left = "(" + call("plain", left) + " " + op + " " + call("plain", right) + ")"
		}
	}
}

func (w *rewriter) unary() string {
	if w.accept("-") {
		return "(-" + w.unary() + ")"
	}
	return w.postfix(w.atom())
}

func (w *rewriter) atom() string {
	switch next := w.peek(0); {
	case next.quoted:
		var text strings.Builder
		for w.peek(0).quoted {
			text.WriteString(w.next())
		}
		return w.literal(text.String())
	case w.accept("null"): // None to the library, undefined to Jinja
		return reserved + "undefined"
	case w.accept("dict", "("): // the library's named arguments have no order
		return newDict(w.list(")", func() string {
			key := strconv.Quote(w.name())
			w.expect("=")
			return key + ": " + w.expression()
		}))
	case next.isName() || next.isNumber():
		return cmp.Or(w.aliases[next.text], w.next())
	case w.accept("(", ")"):
		return "[]"
	case w.accept("("):
		defer w.expect(")")
		return w.tuple()
	case w.accept("["):
		return newList(w.list("]", w.expression))
	case w.accept("{"):
		return newDict(w.list("}", func() string {
			key := call("plain", w.expression())
			w.expect(":")
			return key + ": " + w.expression()
		}))
	}
	w.unexpected()
	return ""
}

// arguments reads what follows an opening parenthesis, and puts first before it.
func (w *rewriter) arguments(first ...string) []string {
	return append(first, w.list(")", func() string {
		if w.peek(0).isName() && w.peek(1) == (token{text: "="}) {
			return w.next() + w.next() + w.expression()
		}
		return w.expression()
	})...)
}

func (w *rewriter) postfix(value string) string {
	for {
		switch {
		case w.accept("("):
			value = call("call", w.arguments(value)...)
		case w.accept("["):
			value = w.subscript(value)
		case !w.accept("."):
			return value
		case w.peek(0).isNumber():
			value += "[" + w.next() + "]"
		default:
			if name := w.name(); w.accept("(") {
				value = call("method", w.arguments(strconv.Quote(name), value)...)
			} else {
				value += "." + name
			}
		}
	}
}

func (w *rewriter) subscript(value string) string {
	defer w.expect("]")
	bounds := []string{"none", "none", "none"}
	for i := range bounds {
		if next := w.peek(0); next != (token{text: ":"}) && next != (token{text: "]"}) {
			bounds[i] = w.expression()
		}
		if colon := w.accept(":"); !colon && i == 0 {
			return value + "[" + call("plain", bounds[0]) + "]"
		}
	}
	return call("slice", value, bounds[0], bounds[1], bounds[2])
}

// filters reads any filters and tests of value.
func (w *rewriter) filters(value string) string {
	for {
		switch {
		case w.accept("|"):
			value = w.filter(value)
		case w.accept("is", "not"):
			value = "(not " + w.test(value) + ")"
		case w.accept("is"):
			value = w.test(value)
		default:
			return value
		}
	}
}

func (w *rewriter) filter(value string) string {
	arguments := []string{strconv.Quote(w.name()), value}
	if w.accept("(") {
		arguments = w.arguments(arguments...)
	}
	return call("filter", arguments...)
}

func (w *rewriter) test(value string) string {
	name := w.name()
	var arguments []string
	if next := w.peek(0); w.accept("(") {
		arguments = w.list(")", w.expression)
	} else if next.quoted || next.isNumber() || next.text == "[" ||
		next.isName() && !slices.Contains([]string{"and", "or", "if", "else", "is"}, next.text) {
		arguments = []string{w.postfix(w.atom())}
	}
	switch {
	case name == "iterable" || name == "sequence":
		return call("isIterable", value)
	case len(arguments) == 1 && name == "divisibleby":
		return "(" + call("operate", `"%"`, value, arguments[0]) + " == 0)"
	case len(arguments) > 1:
		w.fail("the test %s has too many arguments", name)
	case name == "upper" || name == "lower": // they read the whole string
		value = call("plain", value)
	case len(arguments) == 1:
		return "(" + call("plain", value) + " is " + name + "(" + call("plain", arguments[0]) + "))"
	}
	return "(" + value + " is " + name + ")"
}
