package godwit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/godwit/godwit/internal/engine"
	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/sampler"
	"github.com/godwit/godwit/tokenizer"
)

// Logits yields the model's logits for the token after each of tokens[from:], each in a new slice.
// On one kernel set they have the same bits whatever the threads, the batch and the cache.
func (m *Model) Logits(ctx context.Context, tokens []int32, from int) iter.Seq2[[]float32, error] {
	return func(yield func([]float32, error) bool) {
		job, err := m.startLogits(ctx, tokens, from)
		if err != nil {
			yield(nil, err)
			return
		}
		defer job.Close()
		for range tokens[from:] {
			if out, err := job.Next(); !yield(out.Logits, err) || err != nil {
				return
			}
		}
	}
}

func (m *Model) startLogits(ctx context.Context, tokens []int32, from int) (*engine.Job, error) {
	if err := cmp.Or(m.checkKind(KindText), m.checkTokens(tokens)); err != nil {
		return nil, err
	}
	if from < 0 || from >= len(tokens) {
		return nil, fmt.Errorf("position %d is outside the %d tokens", from, len(tokens))
	}
	keep := func(logits []float32, sofar []int32) (engine.Output, error) {
		logits = logits[:m.tokenizer.Size()]
		if id := kernel.Default().FirstAbove(logits, math.MaxFloat32); id < len(logits) {
			return engine.Output{}, &sampler.LogitError{ID: int32(id), Value: logits[id]}
		}
		return engine.Output{Logits: slices.Clone(logits), Last: len(sofar) == len(tokens)}, nil
	}
	return m.scheduler.Start(ctx, engine.Request{Tokens: tokens, FirstWanted: from, Consume: keep, Ahead: engine.MaxWanted})
}

// ScoreOptions adjust [Model.Score]. The zero value scores a whole text in chunks of 512 tokens.
type ScoreOptions struct {
	ChunkTokens int
	Chunks      int    // at most this many
	Base        *Model // to measure the KL divergence from; it must have the same vocabulary
	OnChunk     func(done, total int)
}

// A Score says how well a model predicts a text.
type Score struct {
	Perplexity   float64 `json:"perplexity"`
	KLDivergence float64 `json:"kl_divergence"` // the mean over tokens, in nats; 0 without a base
	Tokens       int     `json:"tokens"`        // that were scored
}

// Score measures a text as llama-perplexity does: each whole chunk runs alone, and its second half is scored.
func (m *Model) Score(ctx context.Context, text string, options ScoreOptions) (Score, error) {
	if err := m.checkKind(KindText); err != nil {
		return Score{}, err
	}
	size := options.ChunkTokens
	if size == 0 {
		size = 512
	}
	if size < 3 || size > m.info.ContextLength || options.Chunks < 0 {
		return Score{}, fmt.Errorf("can't score %d chunks of %d tokens: a chunk has from 3 to %d", options.Chunks, size, m.info.ContextLength)
	}
	prompt := []tokenizer.Span{{Text: dropBOM(text)}}
	tokens := m.tokenizer.EncodePrompt(prompt)
	if b := options.Base; b != nil && (b.tokenizer.Size() != m.tokenizer.Size() || !slices.Equal(b.tokenizer.EncodePrompt(prompt), tokens)) {
		return Score{}, errors.New("the base model has another vocabulary")
	}
	chunks := len(tokens) / size
	if chunks == 0 {
		return Score{}, fmt.Errorf("the text has %d tokens, less than one chunk of %d", len(tokens), size)
	} else if options.Chunks > 0 {
		chunks = min(chunks, options.Chunks)
	}
	var sums scoreSums
	for i := range chunks {
		chunk := tokens[i*size:][:size]
		if m.tokenizer.AddsBOS() {
			chunk[0] = m.tokenizer.BOS()
		}
		if err := sums.addChunk(ctx, m, options.Base, chunk); err != nil {
			return Score{}, err
		}
		if options.OnChunk != nil {
			options.OnChunk(i+1, chunks)
		}
	}
	n := float64(sums.tokens)
	return Score{math.Exp(sums.surprise / n), max(0, sums.divergence/n), sums.tokens}, nil
}

type scoreSums struct {
	surprise, divergence float64
	tokens               int
}

func (s *scoreSums) addChunk(ctx context.Context, m, base *Model, chunk []int32) error {
	inputs, from := chunk[:len(chunk)-1], len(chunk)/2
	var baseJob *engine.Job
	if base != nil {
		var err error
		if baseJob, err = base.startLogits(ctx, inputs, from); err != nil {
			return err
		}
		defer baseJob.Close()
	}
	targets := chunk[from+1:]
	for logits, err := range m.Logits(ctx, inputs, from) {
		if err != nil {
			return err
		}
		logProb, err := sampler.LogProbOf(logits, targets[0])
		if err != nil {
			return err
		}
		s.surprise, s.tokens, targets = s.surprise-float64(logProb), s.tokens+1, targets[1:]
		if baseJob == nil {
			continue
		}
		want, err := baseJob.Next()
		if err != nil {
			return fmt.Errorf("the base model: %w", err)
		}
		divergence, err := sampler.Divergence(want.Logits, logits)
		if err != nil {
			return err
		}
		s.divergence += divergence
	}
	return nil
}
