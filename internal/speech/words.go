package speech

import (
	"context"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/godwit/godwit/internal/audio"
)

// A Word has the space before it and the punctuation around it. Its times count samples.
type Word struct {
	audio.Span
	Text       string
	Confidence float64
}

// unspaced are the languages that put no space between words. There, each token of whole characters is a word.
var unspaced = []string{"zh", "ja", "th", "lo", "my", "yue"}

// addWords gives the segments their words. Each then runs from its first word to its last.
func (w *window) addWords(ctx context.Context, segments []Segment, language string, opening []int32, c clip) error {
	var text []int32
	for _, s := range segments {
		for _, p := range s.pieces {
			text = append(text, p.ID)
		}
	}
	starts, err := w.align(ctx, opening, text, max(1, len(c.samples)/stepSamples))
	if err != nil {
		return err
	}
	spaced := !slices.Contains(unspaced, language) || opening[len(opening)-1] == w.vocabulary.Translate
	for i := range segments {
		s := &segments[i]
		s.Words, starts = timeWords(s.pieces, starts, spaced, c), starts[len(s.pieces):]
		s.Start, s.End = s.Words[0].Start, s.Words[len(s.Words)-1].End
	}
	return nil
}

// align returns the step at which each token starts, and then where the last one ends. It follows
// where the alignment heads look while the decoder reads the text again without timestamps.
func (w *window) align(ctx context.Context, opening, text []int32, steps int) ([]int, error) {
	tokens := slices.Concat(opening, []int32{w.vocabulary.NoTimestamps}, text, []int32{w.vocabulary.End})
	var heads [][]float32
	err := w.withTurn(ctx, func() (err error) {
		heads, err = w.runner.Align(ctx, &w.source, tokens)
		return err
	})
	if err != nil {
		return nil, err
	}
	match, err := attentionMatch(ctx, heads, len(tokens), steps)
	if err != nil {
		return nil, err
	}
	return warp(match[len(opening) : len(tokens)-1]), nil // a row looks for the token after its own
}

// timeWords joins pieces into words, given the step at which each piece starts, and the one after them.
func timeWords(pieces []piece, starts []int, spaced bool, c clip) (words []Word) {
	for len(pieces) > 0 {
		length, spoken := wordLength(pieces, spaced)
		word := Word{Confidence: confidence(pieces[:length])}
		for _, p := range pieces[:length] {
			word.Text += p.text
		}
		word.Span = c.narrowWord(audio.Span{Start: starts[0] * stepSamples, End: starts[spoken] * stepSamples})
		words, pieces, starts = append(words, word), pieces[length:], starts[length:]
	}
	return words
}

// wordLength returns how many pieces make the first word, and how many of them come before its closing punctuation.
func wordLength(pieces []piece, spaced bool) (length, spoken int) {
	for length < len(pieces) {
		end := length + 1 // of the next whole characters
		for pieces[end-1].text == "" && end < len(pieces) {
			end++
		}
		text := pieces[end-1].text
		first, _ := utf8.DecodeRuneInString(text)
		isSpoken := strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPunct(r) && !unicode.IsSpace(r) })
		opens := unicode.IsSpace(first) || !spaced && (isSpoken || unicode.In(first, unicode.Ps, unicode.Pi))
		if opens && spoken > 0 && (isSpoken || !strings.ContainsAny(text, "?!:;»")) { // French puts a space before these
			break
		}
		if length = end; isSpoken {
			spoken = end
		}
	}
	if spoken == 0 {
		spoken = length
	}
	return length, spoken
}
