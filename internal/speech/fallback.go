package speech

import (
	"bytes"
	"compress/zlib"
	"context"
	"math/rand/v2"
	"strings"
	"sync"
)

// OpenAI's thresholds, from section 4.5 of the paper.
const (
	maxCompression = 2.4
	leastLogProb   = -1
	maxNoSpeech    = 0.6
	// maxPromptedTemperature is the highest at which a window has a prompt, or becomes one.
	maxPromptedTemperature = 0.5
	samplesPerRetry        = 5
)

var temperatures = []float32{0, 0.2, 0.4, 0.6, 0.8, 1}

// A reading is a search's best hypothesis, and how it fared in the tests.
type reading struct {
	hypothesis
	temperature     float32
	compression     float64
	loops, unlikely bool
	silent          bool
}

func (h hypothesis) meanLogProb() float64 { return h.logProb / float64(len(h.tokens)+1) }

// canPrompt reports whether the text is sound enough to guide the next window.
func (r reading) canPrompt() bool { return !r.loops && r.temperature <= maxPromptedTemperature }

// read searches the window at rising temperatures until the text neither loops nor is unlikely.
// If none passes, it returns the likeliest, and one that doesn't loop if there is one.
func (w *window) read(ctx context.Context, previous, opening []int32, options *Options) (best reading, err error) {
	for attempt, temperature := range temperatures {
		if unprompted := temperature > maxPromptedTemperature; attempt == 0 || unprompted && len(previous) > 0 {
			if unprompted { // a prompt is what most often holds a model in a loop
				previous = nil
			}
			if err := w.setPrompt(ctx, previous, opening); err != nil {
				return reading{}, err
			}
		}
		s := &search{window: w, width: options.Beams, temperature: temperature, previous: previous}
		if temperature > 0 {
			s.width, s.random = samplesPerRetry, rand.New(rand.NewPCG(uint64(attempt), 0))
		}
		if err := w.run(ctx, s); err != nil {
			return reading{}, err
		}
		r := w.judge(s.best(), temperature)
		if r.silent || !r.loops && !r.unlikely || options.NoFallback {
			return r, nil
		}
		if attempt == 0 || best.loops && !r.loops || best.loops == r.loops && r.meanLogProb() > best.meanLogProb() {
			best = r
		}
	}
	return best, nil
}

func (w *window) judge(h hypothesis, temperature float32) reading {
	var text strings.Builder
	var words []int32
	for _, token := range h.tokens {
		if token.ID < w.vocabulary.End {
			text.WriteString(w.tokenizer.Text(token.ID))
			words = append(words, token.ID)
		}
	}
	r := reading{hypothesis: h, temperature: temperature, unlikely: h.meanLogProb() < leastLogProb}
	r.compression = compressionRatio(strings.TrimSpace(text.String()))
	// Speech such as a phone menu compresses well too, and a retry passes only by leaving some of it out.
	r.loops = r.compression > maxCompression && (h.cutOff || hasRun(words))
	r.silent = r.unlikely && w.noSpeech > maxNoSpeech
	return r
}

// hasRun reports whether a phrase comes three times in a row, or a short one more often.
func hasRun(tokens []int32) bool {
	const shortest = 12
	for period := 1; 3*period <= len(tokens); period++ {
		for i, length := period, period; i < len(tokens); i++ {
			if length++; tokens[i] != tokens[i-period] {
				length = period
			} else if length >= max(3*period, shortest) {
				return true
			}
		}
	}
	return false
}

// compressors are kept because each has most of a megabyte of tables. Go's default level finds no repeats in a short text.
var compressors = sync.Pool{New: func() any {
	w, _ := zlib.NewWriterLevel(nil, zlib.BestCompression) // only a bad level fails
	return w
}}

// compressionRatio is how much zlib shrinks a text, which is much for one that repeats itself.
func compressionRatio(text string) float64 {
	const excess = 1 // the median of Go's bytes over those of zlib itself
	var compressed bytes.Buffer
	w := compressors.Get().(*zlib.Writer)
	defer compressors.Put(w)
	w.Reset(&compressed)
	_, _ = w.Write([]byte(text)) // a bytes.Buffer takes everything
	_ = w.Close()
	return float64(len(text)) / float64(compressed.Len()-excess)
}
