package subtitle

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// A unit is text that stays on one line, with the space after it.
type unit struct {
	text       string
	from, to   int // code points from the start of the first unit, without that space
	start, end time.Duration
}

type units []unit

func (u units) length() int { return u[len(u)-1].to - u[0].from }

func (u units) text() string {
	var text strings.Builder
	for _, unit := range u {
		text.WriteString(unit.text)
	}
	return strings.TrimSuffix(text.String(), " ")
}

func (u unit) endsWith(marks string) bool {
	last, _ := utf8.DecodeLastRuneInString(strings.TrimRight(u.text, ` "'”’»)」』）`))
	return strings.ContainsRune(marks, last)
}

// A moment is when a code point is spoken.
type moment struct{ start, end time.Duration }

// spell joins the phrases into one line, and gives a moment for each of its code points.
func spell(phrases []Phrase) (text string, moments []moment) {
	var line strings.Builder
	var clock time.Duration
	spaced := false
	for _, p := range phrases {
		letters := []rune(OneLine(p.Text))
		spaced = spaced || strings.IndexFunc(p.Text, isBlank) == 0
		if len(letters) == 0 {
			continue
		}
		start := max(p.Start, clock)
		clock = max(p.End, start)
		if spaced && len(moments) > 0 {
			line.WriteByte(' ')
			moments = append(moments, moment{start, start})
		}
		at := func(i int) time.Duration {
			return start + time.Duration(float64(clock-start)*float64(i)/float64(len(letters))).Round(time.Millisecond)
		}
		for i, letter := range letters {
			line.WriteRune(letter)
			moments = append(moments, moment{at(i), at(i + 1)})
		}
		spaced = strings.TrimRightFunc(p.Text, isBlank) != p.Text
	}
	return line.String(), moments
}

// split cuts the phrases wherever Unicode lets a line end. A run that is longer than
// the limit, as in Thai, is cut between its characters as a reader sees them.
func split(phrases []Phrase, limit int) units {
	text, moments := spell(phrases)
	var all units
	position := 0
	add := func(text string) {
		from, to := position, position+utf8.RuneCountInString(strings.TrimSuffix(text, " "))
		position += utf8.RuneCountInString(text)
		if to > from {
			all = append(all, unit{text, from, to, moments[from].start, moments[to-1].end})
		} else if len(all) > 0 {
			all[len(all)-1].text += text
		}
	}
	var run []string // the characters since a line could last end
	for state := -1; text != ""; {
		var character string
		var boundary int
		character, text, boundary, state = uniseg.StepString(text, state)
		run = append(run, character)
		if text != "" && (boundary&uniseg.MaskLine == uniseg.LineDontBreak || joinsWord(character, text)) {
			continue
		}
		if whole := strings.Join(run, ""); utf8.RuneCountInString(strings.TrimSuffix(whole, " ")) <= limit {
			run = []string{whole}
		}
		for _, piece := range run {
			add(piece)
		}
		run = run[:0]
	}
	return all
}

// joinsWord reports a break that Unicode allows and subtitles avoid: after a hyphen or slash, or within a Korean word.
func joinsWord(character, rest string) bool {
	last, _ := utf8.DecodeLastRuneInString(character)
	next, _ := utf8.DecodeRuneInString(rest)
	return last == '-' || last == '/' || unicode.Is(unicode.Hangul, last) && unicode.Is(unicode.Hangul, next)
}
