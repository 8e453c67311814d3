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
	case r >= rune(unicode17.R16[0].Lo) && unicode.Is(unicode17, r):
		return other
	case unicode.IsLower(r) || r == 'ʕ': // which was lower case until Unicode 17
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

// unicode17 has the letters, marks, numbers and punctuation that Go's tables know, and Hugging Face's patterns don't.
var unicode17 = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0x88f, Hi: 0x88f, Stride: 1}, {Lo: 0xc5c, Hi: 0xc5c, Stride: 1}, {Lo: 0xcdc, Hi: 0xcdc, Stride: 1},
		{Lo: 0x1acf, Hi: 0x1add, Stride: 1}, {Lo: 0x1ae0, Hi: 0x1aeb, Stride: 1}, {Lo: 0xa7ce, Hi: 0xa7cf, Stride: 1},
		{Lo: 0xa7d2, Hi: 0xa7d2, Stride: 1}, {Lo: 0xa7d4, Hi: 0xa7d4, Stride: 1}, {Lo: 0xa7f1, Hi: 0xa7f1, Stride: 1},
	},
	R32: []unicode.Range32{
		{Lo: 0x10940, Hi: 0x10959, Stride: 1}, {Lo: 0x10ec5, Hi: 0x10ec7, Stride: 1}, {Lo: 0x10ed0, Hi: 0x10ed0, Stride: 1},
		{Lo: 0x10efa, Hi: 0x10efb, Stride: 1}, {Lo: 0x11b60, Hi: 0x11b67, Stride: 1}, {Lo: 0x11db0, Hi: 0x11ddb, Stride: 1},
		{Lo: 0x11de0, Hi: 0x11de9, Stride: 1}, {Lo: 0x16ea0, Hi: 0x16eb8, Stride: 1}, {Lo: 0x16ebb, Hi: 0x16ed3, Stride: 1},
		{Lo: 0x16ff2, Hi: 0x16ff6, Stride: 1}, {Lo: 0x187f8, Hi: 0x187ff, Stride: 1}, {Lo: 0x18d09, Hi: 0x18d1e, Stride: 1},
		{Lo: 0x18d80, Hi: 0x18df2, Stride: 1}, {Lo: 0x1e6c0, Hi: 0x1e6de, Stride: 1}, {Lo: 0x1e6e0, Hi: 0x1e6f5, Stride: 1},
		{Lo: 0x1e6fe, Hi: 0x1e6ff, Stride: 1}, {Lo: 0x2b73a, Hi: 0x2b73f, Stride: 1}, {Lo: 0x2cea2, Hi: 0x2cead, Stride: 1},
		{Lo: 0x323b0, Hi: 0x33479, Stride: 1},
	},
}
