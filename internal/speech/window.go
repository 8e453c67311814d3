package speech

import (
	"context"
	"math"
	"slices"

	"github.com/godwit/godwit/internal/engine"
	"github.com/godwit/godwit/sampler"
)

// A window is 30 s of encoded audio, and the prompt that its searches start from.
type window struct {
	*Engine
	source       engine.Source
	prompt       engine.Sequence
	promptLogits []float32
	noSpeech     float64 // the probability that nothing is said
}

func (w *window) encode(ctx context.Context, mel []float32) error {
	return w.withTurn(ctx, func() error { return w.runner.Encode(ctx, &w.source, mel) })
}

func (w *window) release() {
	w.releaseLater(func() {
		w.runner.Release(&w.prompt)
		w.runner.ReleaseSource(&w.source)
	})
}

// detectLanguage returns the likeliest language's code.
func (w *window) detectLanguage(ctx context.Context) (string, error) {
	v := w.vocabulary
	if err := w.setPrompt(ctx, nil, []int32{v.Start}); err != nil {
		return "", err
	}
	top, err := sampler.TopLogProbs(w.promptLogits[v.Start+1:][:len(v.Languages)], 1)
	if err != nil {
		return "", err
	}
	return v.Languages[top[0].ID], nil
}

// opening returns the tokens that set the language and the task.
func (e *Engine) opening(language string, translate bool) []int32 {
	v := e.vocabulary
	if len(v.Languages) == 0 {
		return []int32{v.Start}
	}
	task := v.Transcribe
	if translate {
		task = v.Translate
	}
	return []int32{v.Start, v.Start + 1 + int32(slices.Index(v.Languages, language)), task}
}

// maxPrevious is how many tokens of earlier text a prompt holds.
func (e *Engine) maxPrevious() int { return e.spec.Context/2 - 1 }

// setPrompt runs the earlier text and the opening tokens.
func (w *window) setPrompt(ctx context.Context, previous, opening []int32) error {
	tokens := opening
	if len(previous) > 0 {
		tokens = slices.Concat([]int32{w.vocabulary.Previous}, previous, opening)
	}
	return w.withTurn(ctx, func() error {
		w.runner.Release(&w.prompt)
		for len(tokens) > 0 {
			part := engine.Part{Sequence: &w.prompt, Tokens: tokens[:(len(tokens)-1)%w.batch+1], Source: &w.source}
			if tokens = tokens[len(part.Tokens):]; len(tokens) == 0 {
				part.Wanted = len(opening)
			}
			if err := w.runner.Forward(ctx, []engine.Part{part}); err != nil {
				return err
			}
		}
		return w.readPromptLogits(len(opening))
	})
}

func (w *window) readPromptLogits(rows int) error {
	logits, err := w.runner.Logits(0)
	if err != nil {
		return err
	}
	noSpeech, err := sampler.LogProbOf(logits, w.vocabulary.NoSpeech)
	if err != nil {
		return err
	}
	logits, err = w.runner.Logits(rows - 1)
	w.noSpeech, w.promptLogits = math.Exp(float64(noSpeech)), append(w.promptLogits[:0], logits...)
	return err
}
