package subtitle

import (
	"fmt"
	"strings"
	"time"
	"unicode"
)

// SubRip has no escapes. An invisible word joiner keeps players from reading text as a timing line,
// an HTML tag or an override such as {\an8}.
var srtEscapes = strings.NewReplacer("-->", "--\u2060>", "< ", "< ", "<", "<\u2060", `{\`, "{\u2060\\")

var vttEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// SRT returns the cue as a SubRip block with the given number.
func (c Cue) SRT(number int) string { return fmt.Sprintf("%d\n%s", number, c.block(',', srtEscapes)) }

// VTT returns the cue as a WebVTT block.
func (c Cue) VTT() string { return c.block('.', vttEscapes) }

func (c Cue) block(decimalMark rune, escapes *strings.Replacer) string {
	clock := func(d time.Duration) string {
		ms := d.Milliseconds()
		return fmt.Sprintf("%02d:%02d:%02d%c%03d", ms/3600_000, ms/60_000%60, ms/1000%60, decimalMark, ms%1000)
	}
	return fmt.Sprintf("%s --> %s\n%s\n\n", clock(c.Start), clock(c.End), escapes.Replace(strings.Join(c.Lines, "\n")))
}

// OneLine trims text, and turns each run of spaces, line ends and control characters into one space.
func OneLine(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "\ufffd"), isBlank), " ")
}

// isBlank leaves out no-break spaces, which French puts before punctuation.
func isBlank(r rune) bool {
	return unicode.IsControl(r) || unicode.IsSpace(r) && r != '\u00a0' && r != '\u202f'
}
