package server

import (
	"context"
	"crypto/rand"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/godwit/godwit"
)

// OpenAI's own limits.
const maxChoices, maxLogProbs = 128, 20

// A generation is what requests for chats and for completions share.
type generation struct {
	Model         string `json:"model"`
	Stream        bool   `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	N                *int              `json:"n"`
	MaxTokens        *int              `json:"max_tokens"`
	Seed             *int64            `json:"seed"`
	Stop             oneOrMany[string] `json:"stop"`
	Temperature      *float32          `json:"temperature"`
	TopP             *float32          `json:"top_p"`
	PresencePenalty  *float32          `json:"presence_penalty"`
	FrequencyPenalty *float32          `json:"frequency_penalty"`
	LogitBias        map[int32]float32 `json:"logit_bias"`
	User             string            `json:"user"` // a label, which asks for nothing

	// These are llama.cpp's.
	TopK          *int     `json:"top_k"`
	MinP          *float32 `json:"min_p"`
	RepeatPenalty *float32 `json:"repeat_penalty"`
	Grammar       *string  `json:"grammar"`
	IgnoreEOS     bool     `json:"ignore_eos"`
}

type options []godwit.GenerateOption

func ifGiven[T any](option func(T) godwit.GenerateOption, value *T) options {
	if value == nil {
		return nil
	}
	return options{option(*value)}
}

func (g *generation) options() options {
	for id, bias := range g.LogitBias {
		if bias <= -100 { // OpenAI's way to ban a token
			g.LogitBias[id] = float32(math.Inf(-1))
		}
	}
	all := slices.Concat(options{godwit.Stop(g.Stop...), godwit.LogitBias(g.LogitBias)},
		ifGiven(godwit.MaxTokens, g.MaxTokens), ifGiven(godwit.Temperature, g.Temperature), ifGiven(godwit.TopP, g.TopP),
		ifGiven(godwit.PresencePenalty, g.PresencePenalty), ifGiven(godwit.FrequencyPenalty, g.FrequencyPenalty),
		ifGiven(godwit.TopK, g.TopK), ifGiven(godwit.MinP, g.MinP), ifGiven(godwit.RepeatPenalty, g.RepeatPenalty), ifGiven(godwit.Grammar, g.Grammar))
	if g.IgnoreEOS {
		all = append(all, godwit.IgnoreEnd())
	}
	return all
}

// withLogProbs asks for at least one, since that brings the chosen token's.
func (o options) withLogProbs(top *int) (options, error) {
	if top == nil {
		return o, nil
	} else if *top < 0 || *top > maxLogProbs {
		return nil, invalidf("the number of log-probabilities is %d, and must be from 0 to %d", *top, maxLogProbs)
	}
	return append(o, godwit.LogProbs(max(1, *top))), nil
}

// finite gives OpenAI's stand-in for a probability of 0.
func finite(logProb float32) float32 { return max(logProb, -9999) }

type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
	Details    struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

type completion[Choice any] struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Choices []Choice `json:"choices"`
	Usage   *usage   `json:"usage,omitempty"`
}

// An endpoint says how one kind of generation runs and is written.
type endpoint[Choice any] struct {
	idPrefix, object, chunkObject string
	prompts                       int
	options                       options
	run                           func(ctx context.Context, prompt int, options options) iter.Seq2[godwit.Piece, error]
	// newWriter returns what makes a choice of its pieces: all at once, or for a stream one at a time.
	newWriter func(index int) func(pieces []godwit.Piece) Choice
}

// work runs the choices in turn, so that a request holds one sequence, and later ones find their prompt in the cache.
func (e endpoint[Choice]) work(g *generation, model string) (work, error) {
	each := 1
	if g.N != nil {
		each = *g.N
	}
	if each < 1 || each > maxChoices || e.prompts < 1 || each*e.prompts > maxChoices {
		return nil, invalidf("%d prompts with n = %d; a request has from 1 to %d choices", e.prompts, each, maxChoices)
	}
	return func(ctx context.Context, w *response) error {
		whole := completion[Choice]{e.idPrefix + rand.Text(), e.object, time.Now().Unix(), model, []Choice{}, &usage{}}
		chunk := whole
		chunk.Object, chunk.Usage = e.chunkObject, nil
		for index := range each * e.prompts {
			options, write := e.options, e.newWriter(index)
			if g.Seed != nil && *g.Seed != -1 { // which llama.cpp's clients send for none
				options = append(slices.Clip(options), godwit.Seed(uint64(*g.Seed)+uint64(index%each)))
			}
			var pieces []godwit.Piece
			for piece, err := range e.run(ctx, index/each, options) {
				if err != nil {
					return err
				}
				whole.Usage.count(piece, index%each == 0)
				if pieces = append(pieces, piece); g.Stream && saysAnything(piece) {
					chunk.Choices, pieces = []Choice{write(pieces)}, pieces[:0]
					if err := sendEvent(w, chunk); err != nil {
						return err
					}
				}
			}
			if !g.Stream {
				whole.Choices = append(whole.Choices, write(pieces))
			}
		}
		if !g.Stream {
			return sendJSON(w, whole)
		} else if whole.Object = e.chunkObject; g.StreamOptions.IncludeUsage {
			if err := sendEvent(w, whole); err != nil {
				return err
			}
		}
		return w.event([]byte("[DONE]\n"))
	}, nil
}

func saysAnything(p godwit.Piece) bool {
	return p.Text != "" || p.Reasoning != "" || len(p.ToolCalls) > 0 || p.Finish != ""
}

func (u *usage) count(piece godwit.Piece, withPrompt bool) {
	if piece.Token != godwit.NoToken {
		u.Completion++
	}
	if piece.Finish != "" && withPrompt {
		u.Prompt, u.Details.Cached = u.Prompt+len(piece.Prompt), u.Details.Cached+piece.Reused
	}
	u.Total = u.Prompt + u.Completion
}

// join returns what some pieces say together, and their finish reason or nil.
func join(pieces []godwit.Piece) (godwit.Result, *godwit.FinishReason) {
	result, _ := godwit.Collect(func(yield func(godwit.Piece, error) bool) {
		slices.Values(pieces)(func(piece godwit.Piece) bool { return yield(piece, nil) })
	})
	if result.Finish == "" {
		return result, nil
	}
	return result, &result.Finish
}
