package speech

import (
	"slices"

	"github.com/godwit/godwit/internal/audio"
	"github.com/godwit/godwit/internal/kernel"
)

// The model's times leave no gaps, and are often a few tenths of a second off. These fit them to the audio.

// A clip is a window's samples, and the parts of them that may be speech.
type clip struct {
	samples []float32
	speech  []audio.Span
}

// trim narrows a span to the speech that it overlaps, and reports whether there is any.
func (c clip) trim(span audio.Span) (audio.Span, bool) {
	first := slices.IndexFunc(c.speech, func(s audio.Span) bool { return s.End > span.Start })
	if first < 0 || c.speech[first].Start >= span.End {
		return span, false
	}
	last := first
	for last+1 < len(c.speech) && c.speech[last+1].Start < span.End {
		last++
	}
	return audio.Span{Start: max(span.Start, c.speech[first].Start), End: min(span.End, c.speech[last].End)}, true
}

// breakAtPause chooses where the next window starts, and returns the segments before that. A window
// that starts inside a word loses it, and one that starts with a word's last sound makes up text for it.
// So the last few seconds of segments are left to the next window, if that lets it start in a pause.
func (c clip) breakAtPause(segments []Segment) (kept []Segment, next int) {
	const mostLeft = 5 * audio.SampleRate
	end := segments[len(segments)-1].End
	for i := len(segments) - 1; i >= 0 && end-segments[i].End <= min(mostLeft, end/2); i-- {
		if pause, found := c.nearestPause(segments[i].End); found {
			segments[i].End = max(segments[i].Start, pause)
			return segments[:i+1], pause
		}
	}
	return segments, end
}

func (c clip) nearestPause(at int) (pause int, found bool) {
	const tenth = audio.SampleRate / 10
	for _, s := range c.speech {
		switch before, after := at-s.Start, s.End-at; {
		case before < 0 || after <= 0:
		case after <= min(before, 4*tenth) && s.End < len(c.samples)-tenth:
			return s.End, true
		case before <= 6*tenth && s.Start > tenth: // with a breath before the word
			return s.Start - tenth, true
		default:
			return at, false
		}
	}
	return at, true
}

// narrowWord takes the pause out of a word that lies next to one, and the edge of its neighbour beyond.
func (c clip) narrowWord(word audio.Span) audio.Span {
	word = mainPart(word, c.speech)
	return mainPart(word, c.loudParts(word))
}

// mainPart returns the longest overlap of a word with one of the parts. One that the word ends in
// counts double, since the alignment tends to start a word where the one before it ends.
func mainPart(word audio.Span, parts []audio.Span) audio.Span {
	best, longest := word, 0
	for _, part := range parts {
		both := audio.Span{Start: max(word.Start, part.Start), End: min(word.End, part.End)}
		length := both.End - both.Start
		if both.End == word.End {
			length *= 2
		}
		if length > longest {
			best, longest = both, length
		}
	}
	return best
}

// loudParts returns the parts of a span between its pauses: stretches well below its loudest step.
func (c clip) loudParts(span audio.Span) (parts []audio.Span) {
	const quiet, leastPause, softEdge = 0.02, 12 * stepSamples, 4 * stepSamples // -17 dB; a consonant may be that soft
	var powers []float32
	for step := range slices.Chunk(c.samples[min(span.Start, len(c.samples)):min(span.End, len(c.samples))], stepSamples) {
		powers = append(powers, kernel.Default().SumSquares(step, 0))
	}
	threshold := quiet * kernel.Default().Max(powers)
	for i, power := range powers {
		start, last := span.Start+i*stepSamples, len(parts)-1
		switch end := start + stepSamples + softEdge; {
		case power <= threshold:
		case last >= 0 && start-parts[last].End < leastPause-softEdge:
			parts[last].End = end
		case start-span.Start < leastPause:
			parts = append(parts, audio.Span{Start: span.Start, End: end})
		default:
			parts = append(parts, audio.Span{Start: start - softEdge, End: end})
		}
	}
	return parts
}
