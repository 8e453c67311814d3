package speech

import (
	"math"
	"slices"

	"github.com/godwit/godwit/internal/audio"
	"github.com/godwit/godwit/models/whisper"
	"github.com/godwit/godwit/sampler"
)

const (
	windowSamples = whisper.MelFrames * whisper.MelHop
	// stepSamples is one timestamp, and one position of the encoder: 20 ms.
	stepSamples = windowSamples / (whisper.Timestamps - 1)
)

// A Segment is a phrase. Its times count samples.
type Segment struct {
	audio.Span
	Text       string
	Confidence float64
	Language   string
	Track      int
	Words      []Word
	Window     Figures

	tokens []sampler.LogProb // its timestamps too
	pieces []piece
}

// Figures say how a window was read.
type Figures struct {
	Start                                           int
	Temperature, MeanLogProb, Compression, NoSpeech float64
}

// Tokens returns the segment's tokens, with its timestamps.
func (s *Segment) Tokens() (ids []int32) {
	for _, token := range s.tokens {
		ids = append(ids, token.ID)
	}
	return ids
}

// A piece is a token of text. A character of several tokens is in the text of the last.
type piece struct {
	sampler.LogProb
	text string
}

// confidence is the geometric mean of the pieces' probabilities.
func confidence(pieces []piece) float64 {
	sum := 0.0
	for _, p := range pieces {
		sum += float64(p.LogProb.LogProb)
	}
	return math.Exp(sum / float64(max(1, len(pieces))))
}

// cut returns the segments in a window's tokens, and how many of its samples they account for.
// A last segment that the window cuts short is left for the next.
func (e *Engine) cut(tokens []sampler.LogProb, samples int) (segments []Segment, done int) {
	firstTime := e.vocabulary.FirstTime
	isTime := func(token sampler.LogProb) bool { return token.ID >= firstTime }
	timeOf := func(token sampler.LogProb) int { return min(samples, int(token.ID-firstTime)*stepSamples) }
	for len(tokens) > 1 {
		last := 1 + slices.IndexFunc(tokens[1:], isTime)
		if last == 0 {
			break
		}
		segments = append(segments, Segment{Start: timeOf(tokens[0]), End: timeOf(tokens[last]), tokens: tokens[:last+1]})
		tokens = tokens[last+1:]
	}
	switch done = samples; {
	case len(segments) == 0 && len(tokens) > 0:
		segments = []Segment{{Start: timeOf(tokens[0]), End: samples, tokens: tokens}}
	case len(tokens) > 0:
		done = segments[len(segments)-1].End
	}
	e.spell(segments)
	return segments, done
}

// spell gives the segments their text. A character that a timestamp splits goes to the later one.
func (e *Engine) spell(segments []Segment) {
	decoder := e.tokenizer.NewDecoder(nil)
	for i := range segments {
		s := &segments[i]
		for _, token := range s.tokens {
			if token.ID < e.vocabulary.End {
				text, _ := decoder.Next(token.ID) // the id is in range
				s.Text, s.pieces = s.Text+text, append(s.pieces, piece{token, text})
			}
		}
		s.Confidence = confidence(s.pieces)
	}
}
