// Package subtitle cuts timed text into cues that fit a screen, and writes them as SubRip or WebVTT.
package subtitle

import (
	"math"
	"slices"
	"sort"
	"strings"
	"time"
)

// The limits of a cue, which has at most two lines.
const (
	LineLength  = 42 // code points
	MaxDuration = 7 * time.Second
)

// minDuration is for a cue whose words take no time, which players would skip.
const minDuration = 20 * time.Millisecond

// A Phrase is a word or a longer text, with the space before it. Its time is spread evenly over its characters.
type Phrase struct {
	Start, End time.Duration
	Text       string
}

// A Cue is one subtitle.
type Cue struct {
	Start, End time.Duration
	Lines      []string
}

// Cues cuts consecutive phrases into few cues of like length, at punctuation and pauses where it can.
// Each cue starts with the label.
func Cues(phrases []Phrase, label string) []Cue {
	all := split(phrases, LineLength-len(label))
	var cues []Cue
	from := 0
	for _, to := range all.cuts(len(label)) {
		part := all[from:to]
		cue := Cue{Start: part[0].start}
		if from > 0 {
			cue.Start = max(cue.Start, cues[len(cues)-1].End)
		}
		cue.End = min(max(part[len(part)-1].end, cue.Start+minDuration), cue.Start+MaxDuration)
		second := part.wrap(len(label))
		cue.Lines = []string{label + part[:second].text()}
		if second < len(part) {
			cue.Lines = append(cue.Lines, part[second:].text())
		}
		cues, from = append(cues, cue), to
	}
	return cues
}

// cuts returns where each cue ends, for the least total cost.
func (u units) cuts(indent int) []int {
	const perCue, longPause = 3000, 1500 * time.Millisecond
	costs, starts := make([]int, len(u)+1), make([]int, len(u)+1)
	for to := 1; to <= len(u); to++ {
		costs[to] = math.MaxInt
		for from := to - 1; from >= 0; from-- {
			part := u[from:to]
			if len(part) > 1 && (part[len(part)-1].end-part[0].start > MaxDuration || part[1].start-part[0].end > longPause) {
				break
			}
			if !part.fits(indent) {
				break
			}
			spare := 2*LineLength - part.length() // squared, so that lengths even out
			if cost := costs[from] + perCue + spare*spare + 100*u.breakCost(to); cost < costs[to] {
				costs[to], starts[to] = cost, from
			}
		}
	}
	var cuts []int
	for to := len(u); to > 0; to = starts[to] {
		cuts = append(cuts, to)
	}
	slices.Reverse(cuts)
	return cuts
}

func (u units) fits(indent int) bool {
	second := sort.Search(len(u), func(i int) bool { return indent+u[:i+1].length() > LineLength })
	return len(u) == 1 || second == len(u) || second > 0 && u[second:].length() <= LineLength
}

// wrap returns the first unit of the second line, or len(u) for one line.
func (u units) wrap(indent int) (second int) {
	if indent+u.length() <= LineLength || len(u) == 1 {
		return len(u)
	}
	least := math.MaxInt
	for i := 1; i < len(u); i++ {
		top, bottom := indent+u[:i].length(), u[i:].length()
		if cost := max(top-bottom, bottom-top) + u.breakCost(i); max(top, bottom) <= LineLength && cost < least {
			second, least = i, cost
		}
	}
	return second
}

// breakCost rates a break before unit i, in characters of imbalance that are worth avoiding it.
func (u units) breakCost(i int) int {
	const pause = 400 * time.Millisecond
	if i == len(u) {
		return 0
	}
	last := u[i-1]
	switch {
	case last.endsWith(".?!…。？！؟।"):
		return 0
	case last.endsWith(",;:—，、；：،") || u[i].start-last.end >= pause:
		return 6
	case strings.HasSuffix(last.text, " "):
		return 22
	}
	return 30
}
