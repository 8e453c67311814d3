package sandbox

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// reserved opens every name that the rewriter adds. A template may not use such a name.
const reserved = "godwit_"

func literalName(index int) string { return reserved + "s" + strconv.Itoa(index) }

// A rewriter turns tags into the source of a template that calls our functions.
type rewriter struct {
	tokens   []token // the rest of the current tag
	depth    int     // of brackets
	err      error   // the first; after it the tag reads as empty
	out      []string
	blocks   []block
	literals []string
	aliases  map[string]string // a loop's targets, within its condition
	names    int               // made up so far
}

// A block is an open statement.
type block struct {
	keyword string
	closing string // what its end tag becomes

	// The library keeps a loop's variables from one turn to the next, and Jinja doesn't.
	// So each variable that the body sets is saved in out[save] and restored in out[restore].
	save, restore int
	locals        map[string]bool
}

func rewrite(tags []tag) (source string, literals []string, err error) {
	var w rewriter
	for _, tag := range tags {
		w.tokens = tag.tokens
		switch tag.opener {
		case 0:
			w.out = append(w.out, printed(w.literal(tag.text)))
		case '{':
			w.out = append(w.out, printed(w.tuple()))
		default:
			w.statement(w.name())
		}
		if len(w.tokens) > 0 {
			w.unexpected()
		}
		if w.err != nil {
			return "", nil, fmt.Errorf("line %d: %w", tag.line, w.err)
		}
	}
	if len(w.blocks) > 0 {
		return "", nil, fmt.Errorf("{%% %s %%} is not closed", w.blocks[len(w.blocks)-1].keyword)
	}
	return strings.Join(w.out, ""), w.literals, nil
}

func printed(expression string) string { return "{{ " + call("print", expression) + " }}" }

func statement(words ...string) string { return "{% " + strings.Join(words, " ") + " %}" }

func (w *rewriter) literal(text string) string {
	w.literals = append(w.literals, text)
	return literalName(len(w.literals) - 1)
}

func (w *rewriter) newName() string {
	w.names++
	return reserved + "v" + strconv.Itoa(w.names)
}

func (w *rewriter) open(b block, opening ...string) {
	if len(w.blocks) == maxDepth {
		w.fail("%w: it nests blocks over %d deep", ErrLimit, maxDepth)
	}
	w.blocks, w.out = append(w.blocks, b), append(w.out, opening...)
}

func (w *rewriter) statement(keyword string) {
	inner := &block{}
	if len(w.blocks) > 0 {
		inner = &w.blocks[len(w.blocks)-1]
	}
	switch keyword {
	case "if":
		w.open(block{keyword: keyword, closing: statement("endif")}, statement("if", w.tuple()))
	case "elif", "else":
		if inner.keyword != "if" && (inner.keyword != "for" || keyword == "elif") {
			w.fail("{%% %s %%} is out of place", keyword)
		} else if keyword == "elif" {
			keyword += " " + w.tuple()
		}
		w.out = append(w.out, statement(keyword))
	case "break", "continue":
		w.out = append(w.out, statement(keyword))
	case "for":
		w.loop()
	case "set":
		w.set()
	case "macro":
		w.macro()
	case "filter":
		body := w.newName()
		w.open(block{keyword: keyword, closing: statement("endset") + printed(w.filters(w.filter(body)))}, statement("set", body))
	case "raw", "generation":
		w.open(block{keyword: keyword})
	case "end" + inner.keyword:
		if inner.keyword != "" {
			w.blocks, w.out = w.blocks[:len(w.blocks)-1], append(w.out, inner.closing)
			break
		}
		fallthrough
	default:
		w.fail("{%% %s %%} is out of place or not supported", keyword)
	}
}

// targets reads the names that a for or set assigns.
func (w *rewriter) targets() []string {
	bracketed := w.accept("(")
	names := []string{w.name()}
	for w.accept(",") {
		names = append(names, w.name())
	}
	if bracketed {
		w.expect(")")
	}
	return names
}

func (w *rewriter) loop() {
	targets := w.targets()
	w.expect("in")
	item, items, condition := w.newName(), call("iterate", w.binary(0)), ""
	b := block{keyword: "for", closing: statement("endfor"), save: len(w.out), restore: len(w.out) + 2, locals: map[string]bool{}}
	w.aliases = map[string]string{}
	for i, name := range targets {
		b.locals[name], w.aliases[name] = true, part(item, i, len(targets))
	}
	if w.accept("if") { // the library copies the items that pass
		items, condition = call("made", items), "if "+w.expression()
	}
	w.aliases = nil
	w.open(b, "", statement("for", item, "in", items, condition), "", "{{ "+call("step")+" }}")
	w.out = append(w.out, w.assign(targets, "", item))
}

// part is what one of count targets gets of a value.
func part(value string, index, count int) string {
	if count == 1 {
		return value
	}
	return value + "[" + strconv.Itoa(index) + "]"
}

func (w *rewriter) set() {
	targets, attribute := w.targets(), ""
	if len(targets) == 1 && w.accept(".") {
		attribute = w.name()
	}
	value := w.newName()
	if w.accept("=") {
		w.out = append(w.out, statement("set", value, "=", w.tuple()), w.assign(targets, attribute, value))
	} else {
		closing := statement("endset") + statement("set", value, "=", w.filters(call("made", value)))
		w.open(block{keyword: "set", closing: closing + w.assign(targets, attribute, value)}, statement("set", value))
	}
}

func (w *rewriter) assign(targets []string, attribute, value string) string {
	if attribute != "" {
		return "{{ " + call("store", targets[0], strconv.Quote(attribute), value) + " }}"
	}
	var out strings.Builder
	for i, name := range targets {
		w.keepInTurn(name)
		out.WriteString(statement("set", name, "=", part(value, i, len(targets))))
	}
	return out.String()
}

// keepInTurn makes a variable that is set inside a loop start each turn with its value from outside.
func (w *rewriter) keepInTurn(name string) {
	for _, b := range slices.Backward(w.blocks) {
		if b.keyword == "macro" || b.locals[name] {
			return
		}
		if b.keyword == "for" {
			if b.locals[name] = true; len(b.locals) > maxTagTokens {
				w.fail("%w: a loop sets over %d variables", ErrLimit, maxTagTokens)
			}
			outer := w.newName()
			w.out[b.save] += statement("set", outer, "=", name)
			w.out[b.restore] += statement("set", name, "=", outer)
			return
		}
	}
}

func (w *rewriter) macro() {
	name := w.name()
	w.expect("(")
	parameters := w.list(")", func() string {
		name := w.name()
		if w.accept("=") {
			return name + "=" + w.expression()
		}
		return name
	})
	w.open(block{keyword: "macro", closing: statement("endmacro")}, statement("macro", name+"("+strings.Join(parameters, ", ")+")"))
}
