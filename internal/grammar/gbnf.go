package grammar

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// GBNF reads llama.cpp's notation, whose rule "root" is the whole text. It has no references to tokens.
func GBNF(source string) (Expression, error) {
	if len(source) > maxSourceBytes || !utf8.ValidString(source) {
		return nil, fmt.Errorf("it must be UTF-8 of at most %d bytes", maxSourceBytes)
	}
	p := &parser{source: source, rest: strings.TrimPrefix(source, "\ufeff"), rules: map[string]*rule{}}
	root := p.rule("root")
	for p.take(blankLines); p.rest != "" && p.err == nil; p.take(blankLines) {
		name := p.take(ruleName)
		if p.take(blank); name == "" || !p.skip("::=") {
			p.fail("a rule must start with its name and ::=")
		} else if p.rule(name).body != nil {
			p.fail("%s is defined twice", name)
		}
		p.take(blankLines)
		if p.rule(name).body = p.choice(0); p.rest != "" && p.take(blankLines) == "" {
			p.fail("unexpected %.10q", p.rest)
		}
	}
	for _, r := range p.used {
		if r.body == nil && p.err == nil {
			return nil, fmt.Errorf("%s is not defined", r.name)
		}
	}
	return root.call, p.err
}

var (
	blank       = regexp.MustCompile(`^([ \t]|#[^\r\n]*)*`)
	blankLines  = regexp.MustCompile(`^(\s|#[^\r\n]*)*`)
	ruleName    = regexp.MustCompile(`^[\w-]*`)
	counts      = regexp.MustCompile(`^\{\s*\d{1,9}\s*(,\s*\d{0,9}\s*)?\}`)
	nextOption  = regexp.MustCompile(`^(\s|#[^\r\n]*[\r\n])*\|`)
	hexadecimal = regexp.MustCompile(`^\\(x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U00(0[[:xdigit:]]|10)[[:xdigit:]]{4})`)
)

// A parser keeps the first error, and then finds nothing more to read.
type parser struct {
	source, rest string
	rules        map[string]*rule
	used         []*rule
	err          error
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf("line %d: %s", 1+strings.Count(p.source[:len(p.source)-len(p.rest)], "\n"), fmt.Sprintf(format, args...))
	}
	p.rest = ""
}

func (p *parser) take(pattern *regexp.Regexp) string {
	taken := pattern.FindString(p.rest)
	p.rest = p.rest[len(taken):]
	return taken
}

func (p *parser) skip(text string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, text)
	return found
}

func (p *parser) rule(name string) *rule {
	if p.rules[name] == nil {
		p.rules[name] = &rule{name: "the rule " + name}
		p.used = append(p.used, p.rules[name])
	}
	return p.rules[name]
}

func (p *parser) choice(depth int) Expression {
	if depth > maxNesting {
		p.fail("groups nest over %d deep", maxNesting)
	}
	options := []Expression{p.sequence(depth)}
	for p.take(nextOption) != "" {
		p.take(blankLines)
		options = append(options, p.sequence(depth))
	}
	return Choice(options...)
}

// sequence ends with its line, unless it is in a group.
func (p *parser) sequence(depth int) Expression {
	var parts []Expression
	for {
		if p.take(blank); depth > 0 {
			p.take(blankLines)
		}
		if least, most, found := p.repetition(); found && len(parts) == 0 {
			p.fail("there is nothing to repeat")
		} else if found {
			parts[len(parts)-1] = Repeat(parts[len(parts)-1], least, most)
		} else if part := p.item(depth); part != nil {
			parts = append(parts, part)
		} else {
			return Sequence(parts...)
		}
	}
}

func (p *parser) repetition() (least, most int, found bool) {
	switch {
	case p.skip("*"):
		return 0, Unbounded, true
	case p.skip("+"):
		return 1, Unbounded, true
	case p.skip("?"):
		return 0, 1, true
	}
	text := p.take(counts)
	first, second, hasComma := strings.Cut(strings.Trim(text, "{}"), ",")
	least, _ = strconv.Atoi(strings.TrimSpace(first))
	most, err := strconv.Atoi(strings.TrimSpace(second))
	switch {
	case !hasComma:
		most = least
	case err != nil:
		most = Unbounded
	case most < least:
		p.fail("the counts %s are in the wrong order", text)
	}
	return least, most, text != ""
}

func (p *parser) item(depth int) Expression {
	switch {
	case p.skip(`"`):
		var text []rune
		for p.err == nil && !p.skip(`"`) {
			text = append(text, p.character())
		}
		return Literal(string(text))
	case p.skip("["):
		return p.class()
	case p.skip("."):
		return anyOne
	case p.skip("("):
		group := p.choice(depth + 1)
		if !p.skip(")") {
			p.fail("a ( is not closed")
		}
		return group
	case p.skip("<") || p.skip("!<"):
		p.fail("a reference to a token is not supported; write its text")
	}
	if name := p.take(ruleName); name != "" {
		return p.rule(name).call
	}
	return nil
}

var anyOne = Define(characters(anyCharacter...))

func (p *parser) class() Expression {
	var spans []span
	negated := p.skip("^")
	for p.err == nil && !p.skip("]") {
		first := p.character()
		last := first
		if !strings.HasPrefix(p.rest, "-]") && p.skip("-") {
			last = p.character()
		}
		if spans = append(spans, span{first, last}); last < first {
			p.fail("the range from %q to %q is empty", first, last)
		}
	}
	if negated {
		spans = without(anyCharacter, spans...)
	}
	return characters(spans...)
}

func (p *parser) character() rune {
	if escape := p.take(hexadecimal); escape != "" {
		code, _ := strconv.ParseInt(escape[2:], 16, 32)
		return rune(code)
	}
	escaped := p.skip(`\`)
	r, size := utf8.DecodeRuneInString(p.rest)
	if p.rest = p.rest[size:]; size == 0 {
		p.fail("a string or a class is not closed")
	} else if i := strings.IndexRune(`nrt\"[]-^`, r); escaped && i < 0 {
		p.fail("the escape \\%c is unknown", r)
	} else if escaped && i < 3 {
		return rune("\n\r\t"[i])
	}
	return r
}
