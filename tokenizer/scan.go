package tokenizer

import "strings"

// A stage returns the size of the first piece of a non-empty text. The stages are the
// patterns of pretokenizer.go written out: a backtracking engine would take most of the time.
type stage func(text string) int

// scanGPT2 is patternGPT2.
func scanGPT2(text string) int {
	if size := contraction(text, false); size > 0 {
		return size
	}
	start := leadingSpace(text)
	first, _ := classAt(text, start)
	for _, set := range [...]class{letter, number, mark | punctuation | other} {
		if first&set != 0 {
			return skip(text, start, set)
		}
	}
	return spaceRun(text)
}

// wordRules are the points in which the patterns since GPT-4 differ.
type wordRules struct {
	letters      class
	digits       int  // the most in one piece
	contractions bool // pieces of their own; with byCase, the ends of words
	byCase       bool // words end where lower case meets upper, and symbols take the slashes after a line break
}

func (r wordRules) scan(text string) int {
	if r.contractions && !r.byCase {
		if size := contraction(text, true); size > 0 {
			return size
		}
	}
	first, size := classAt(text, 0)
	if first == number {
		end := size
		for range r.digits - 1 {
			if next, size := classAt(text, end); next == number {
				end += size
			}
		}
		return end
	}
	if end := r.word(text, first, size); end > 0 {
		return end
	}
	start := leadingSpace(text)
	if end := skip(text, start, (mark|punctuation|other)&^r.letters); end > start {
		tail := "\r\n"
		if r.byCase {
			tail = "\r\n/"
		}
		return len(text) - len(strings.TrimLeft(text[end:], tail))
	}
	if last := strings.LastIndexAny(text[:skip(text, 0, space|newline)], "\r\n"); last >= 0 {
		return last + 1
	}
	return spaceRun(text)
}

// word returns the end of the letters at the start or after one other character, or 0.
func (r wordRules) word(text string, first class, size int) int {
	letters := r.letters
	if r.byCase {
		letters |= mark
	}
	start := 0
	if first&letters == 0 {
		if next, _ := classAt(text, size); first == newline || next&letters == 0 {
			return 0
		}
		start = size
	}
	if !r.byCase {
		return skip(text, start, letters)
	}
	end := casedWord(text, start)
	if r.contractions {
		end += contraction(text[end:], true)
	}
	return end
}

// casedWord is notLower*notUpper+ or, failing that, notLower+.
func casedWord(text string, at int) int {
	afterCaseless := 0 // where the first form ends if it has to backtrack
	for {
		c, size := classAt(text, at)
		switch {
		case c == lower:
			return skip(text, at, lower|caseless|mark)
		case c&(caseless|mark) != 0:
			afterCaseless = at + size
		case c != upper && afterCaseless > 0:
			return afterCaseless
		case c != upper:
			return at
		}
		at += size
	}
}

// contraction returns the size of the 's, 't, 're, 've, 'm, 'll or 'd that opens text, or 0.
func contraction(text string, anyCase bool) int {
	if text == "" || text[0] != '\'' {
		return 0
	}
	for _, suffix := range [...]string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"} {
		if n := len(suffix); len(text) >= n && (text[:n] == suffix || anyCase && strings.EqualFold(text[:n], suffix)) {
			return n
		}
	}
	if anyCase && strings.HasPrefix(text, "'ſ") { // the long s folds to s
		return len("'ſ")
	}
	return 0
}

func leadingSpace(text string) int {
	if text[0] == ' ' {
		return 1
	}
	return 0
}

// spaceRun is \s+(?!\S)|\s+: white space, less the last character if a word follows.
func spaceRun(text string) int {
	last, end := 0, 0
	for end < len(text) {
		c, size := classAt(text, end)
		if c&(space|newline) == 0 {
			if last > 0 {
				return last
			}
			break
		}
		last, end = end, end+size
	}
	return end
}

// scanSingleDigits isolates \p{N}.
func scanSingleDigits(text string) int {
	if c, size := classAt(text, 0); c == number {
		return size
	}
	return skip(text, 0, ^number)
}

// scanNumbers isolates \p{N}+.
func scanNumbers(text string) int { return max(skip(text, 0, number), skip(text, 0, ^number)) }

// scanPunctuation isolates [\p{P}$+<=>^~|]+.
func scanPunctuation(text string) int {
	return max(skip(text, 0, punctuation), skip(text, 0, ^punctuation))
}

// scanDigitTriples isolates [0-9]{3}.
func scanDigitTriples(text string) int {
	digits := 0
	for i := range len(text) {
		if digits++; text[i] < '0' || text[i] > '9' {
			digits = 0
		}
		if digits == 3 && i == 2 {
			return 3
		} else if digits == 3 {
			return i - 2
		}
	}
	return len(text)
}
