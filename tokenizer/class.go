package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A class is a set of the kinds of character that the patterns tell apart. A character has one.
type class uint16

const (
	upper    class = 1 << iota // Lu, Lt
	lower                      // Ll
	caseless                   // Lm, Lo
	mark
	number
	newline // \r, \n
	space
	punctuation // P and $+<=>^~|
	other       // a byte of invalid UTF-8 too

	letter = upper | lower | caseless
)

var asciiClasses = func() (classes [utf8.RuneSelf]class) {
	for r := range classes {
		classes[r] = classOf(rune(r))
	}
	return classes
}()

func classOf(r rune) class {
	switch {
	case r >= 0x4e00 && r <= 0x9fff: // the common Chinese characters, without a search
		return caseless
	case unicode.IsLower(r):
		return lower
	case unicode.IsUpper(r) || unicode.IsTitle(r):
		return upper
	case unicode.IsLetter(r):
		return caseless
	case r == '\r' || r == '\n':
		return newline
	case unicode.IsSpace(r):
		return space
	case unicode.IsPunct(r) || strings.ContainsRune("$+<=>^~|", r):
		return punctuation
	case unicode.IsMark(r):
		return mark
	case unicode.IsNumber(r):
		return number
	}
	return other
}

// classAt returns the class and size of the character at a byte offset, or zeros at the end.
func classAt(text string, at int) (class, int) {
	if at >= len(text) {
		return 0, 0
	}
	if text[at] < utf8.RuneSelf {
		return asciiClasses[text[at]], 1
	}
	r, size := utf8.DecodeRuneInString(text[at:])
	return classOf(r), size
}

// skip returns the offset of the first character from at on that is not in set.
func skip(text string, at int, set class) int {
	for {
		for at < len(text) && text[at] < utf8.RuneSelf && asciiClasses[text[at]]&set != 0 {
			at++
		}
		c, size := classAt(text, at)
		if c&set == 0 {
			return at
		}
		at += size
	}
}
