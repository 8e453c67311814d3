package tokenizer

import (
	"sort"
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
	if i := sort.Search(len(unicode16), func(i int) bool { return unicode16[i].last >= r }); i < len(unicode16) && unicode16[i].first <= r {
		return unicode16[i].class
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

// unicode16 has the letters, marks and numbers that Hugging Face's patterns know and Go's tables (Unicode 15) don't.
var unicode16 = []struct {
	first, last rune
	class       class
}{
	{0x897, 0x897, mark}, {0x1c89, 0x1c89, upper}, {0x1c8a, 0x1c8a, lower}, {0xa7cb, 0xa7cc, upper},
	{0xa7cd, 0xa7cd, lower}, {0xa7da, 0xa7da, upper}, {0xa7db, 0xa7db, lower}, {0xa7dc, 0xa7dc, upper},
	{0x105c0, 0x105f3, caseless}, {0x10d40, 0x10d49, number}, {0x10d4a, 0x10d4f, caseless}, {0x10d50, 0x10d65, upper},
	{0x10d69, 0x10d6d, mark}, {0x10d6f, 0x10d6f, caseless}, {0x10d70, 0x10d85, lower}, {0x10ec2, 0x10ec4, caseless},
	{0x10efc, 0x10efc, mark}, {0x11380, 0x11389, caseless}, {0x1138b, 0x1138b, caseless}, {0x1138e, 0x1138e, caseless},
	{0x11390, 0x113b5, caseless}, {0x113b7, 0x113b7, caseless}, {0x113b8, 0x113c0, mark}, {0x113c2, 0x113c2, mark},
	{0x113c5, 0x113c5, mark}, {0x113c7, 0x113ca, mark}, {0x113cc, 0x113d0, mark}, {0x113d1, 0x113d1, caseless},
	{0x113d2, 0x113d2, mark}, {0x113d3, 0x113d3, caseless}, {0x113e1, 0x113e2, mark}, {0x116d0, 0x116e3, number},
	{0x11bc0, 0x11be0, caseless}, {0x11bf0, 0x11bf9, number}, {0x11f5a, 0x11f5a, mark}, {0x13460, 0x143fa, caseless},
	{0x16100, 0x1611d, caseless}, {0x1611e, 0x1612f, mark}, {0x16130, 0x16139, number}, {0x16d40, 0x16d6c, caseless},
	{0x16d70, 0x16d79, number}, {0x18cff, 0x18cff, caseless}, {0x1ccf0, 0x1ccf9, number}, {0x1e5d0, 0x1e5ed, caseless},
	{0x1e5ee, 0x1e5ef, mark}, {0x1e5f0, 0x1e5f0, caseless}, {0x1e5f1, 0x1e5fa, number}, {0x2ebf0, 0x2ee5d, caseless},
}
