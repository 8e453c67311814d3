package sandbox

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// A tag is a stretch of text, an {{ expression }} or a {% statement %}.
type tag struct {
	opener byte // 0, '{' or '%'
	text   string
	tokens []token
	line   int
}

// A token is a name, number, operator or, if quoted, the value of a string.
type token struct {
	text   string
	quoted bool
}

func (t token) isName() bool {
	return !t.quoted && t.text != "" && isNameByte(t.text[0]) && !t.isNumber()
}

func (t token) isNumber() bool { return !t.quoted && t.text != "" && isDigit(t.text[0]) }

func isDigit(b byte) bool { return b >= '0' && b <= '9' }

func isNameByte(b byte) bool { return b == '_' || isDigit(b) || b|0x20 >= 'a' && b|0x20 <= 'z' }

// isSpace is Python's str.isspace.
func isSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }

var endRaw = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{%[-+]?\s*endraw\s*[-+]?%\}`) })

// lex cuts a template into tags, and trims the text between them by Jinja's rules.
func lex(source string) ([]tag, error) {
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	var tags []tag
	line, counted, raw := 1, 0, false
	for at := 0; at < len(source); {
		open := at + nextTag(source[at:], raw)
		line, counted = line+strings.Count(source[counted:open], "\n"), open
		text := source[at:open]
		if open == len(source) {
			return append(tags, tag{text: text, line: line}), nil
		}
		opener, body := source[open+1], source[open+2:]
		if strings.HasPrefix(body, "-") {
			text, body = strings.TrimRightFunc(text, isSpace), body[1:]
		} else if strings.HasPrefix(body, "+") {
			body = body[1:]
		} else if start := strings.LastIndexByte(text, '\n') + 1; opener != '{' && strings.TrimFunc(text[start:], isSpace) == "" &&
			(start > 0 || at == 0 || source[at-1] == '\n') {
			text = text[:start] // lstrip_blocks
		}
		if text != "" {
			tags = append(tags, tag{text: text, line: line})
		}
		tokens, sign, rest, err := lexTag(opener, body)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		raw = opener == '%' && len(tokens) == 1 && tokens[0] == token{text: "raw"}
		if opener != '#' {
			tags = append(tags, tag{opener: opener, tokens: tokens, line: line})
		}
		if sign == '-' {
			rest = strings.TrimLeftFunc(rest, isSpace)
		} else if sign != '+' && opener != '{' && !raw {
			rest = strings.TrimPrefix(rest, "\n") // trim_blocks
		}
		at = len(source) - len(rest)
	}
	return tags, nil
}

// nextTag returns the offset of the next tag, or the size of text.
func nextTag(text string, raw bool) int {
	if raw {
		return append(endRaw().FindStringIndex(text), len(text))[0]
	}
	for i := range len(text) - 1 {
		if text[i] == '{' && strings.IndexByte("{%#", text[i+1]) >= 0 {
			return i
		}
	}
	return len(text)
}

// lexTag reads up to the tag's end. sign is the - or + before that end, if any.
func lexTag(opener byte, text string) (tokens []token, sign byte, rest string, err error) {
	closer := map[byte]string{'{': "}}", '%': "%}", '#': "#}"}[opener]
	if opener == '#' {
		comment, rest, closed := strings.Cut(text, closer)
		if !closed {
			return nil, 0, "", errors.New("a comment is not closed")
		}
		return nil, (" " + comment)[len(comment)], rest, nil
	}
	for braces := 0; len(tokens) <= maxTagTokens; {
		if text = strings.TrimLeftFunc(text, isSpace); text == "" {
			return nil, 0, "", fmt.Errorf("a tag lacks its %s", closer)
		}
		if braces == 0 && strings.HasPrefix(text, closer) {
			return tokens, 0, text[2:], nil
		}
		if braces == 0 && (text[0] == '-' || text[0] == '+') && strings.HasPrefix(text[1:], closer) {
			return tokens, text[0], text[3:], nil
		}
		switch text[0] {
		case '{':
			braces++
		case '}':
			braces--
		}
		var next token
		if next, text, err = lexToken(text); err != nil {
			return nil, 0, "", err
		}
		tokens = append(tokens, next)
	}
	return nil, 0, "", fmt.Errorf("%w: a tag has over %d tokens", ErrLimit, maxTagTokens)
}

func lexToken(text string) (next token, rest string, err error) {
	size := 1
	switch first := text[0]; {
	case first == '\'' || first == '"':
		return lexString(text[1:], first)
	case isNameByte(first):
		for size < len(text) && (isNameByte(text[size]) ||
			isDigit(first) && (text[size] == '.' || text[size-1] == 'e' && text[size] == '-') && size+1 < len(text) && isDigit(text[size+1])) {
			size++
		}
		if x, err := strconv.ParseFloat(text[:size], 64); err == nil && isDigit(first) && strings.Contains(text[:size], "e") {
			whole, fraction, _ := strings.Cut(strconv.FormatFloat(x, 'f', -1, 64), ".") // the library reads no exponent
			return token{text: whole + "." + fraction + "0"}, text[size:], nil
		}
		// Ours, and the library's filters.
		if name := text[:size]; strings.HasPrefix(name, reserved) || strings.HasPrefix(name, "__") {
			return token{}, "", fmt.Errorf("the name %s is reserved", name)
		}
	case len(text) > 1 && (text[:2] == "**" || text[:2] == "//" || text[1] == '=' && strings.IndexByte("=!<>", first) >= 0):
		size = 2
	case strings.IndexByte("+-*/%~<>=|.,:()[]{}", first) < 0:
		return token{}, "", fmt.Errorf("unexpected character %.1q", text)
	}
	return token{text: text[:size]}, text[size:], nil
}

// lexString reads a Python string that follows its opening quote.
func lexString(text string, quote byte) (next token, rest string, err error) {
	var value strings.Builder
	for text != "" && text[0] != quote {
		if text[0] != '\\' || len(text) == 1 {
			value.WriteByte(text[0])
			text = text[1:]
		} else if text[1] == '\n' {
			text = text[2:]
		} else if r, _, tail, err := strconv.UnquoteChar(text, text[1]); err == nil {
			value.WriteRune(r)
			text = tail
		} else { // Python keeps an unknown escape
			value.WriteString(text[:2])
			text = text[2:]
		}
	}
	if text == "" {
		return token{}, "", errors.New("a string is not closed")
	}
	return token{text: value.String(), quoted: true}, text[1:], nil
}
