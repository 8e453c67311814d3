package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"unicode/utf8"

	"github.com/godwit/godwit"
)

type completionRequest struct {
	generation
	Prompt   prompts `json:"prompt"`
	LogProbs *int    `json:"logprobs"`
	Echo     bool    `json:"echo"`
	BestOf   int     `json:"best_of"`
}

// prompts are texts, or lists of token ids.
type prompts struct {
	texts  oneOrMany[string]
	tokens [][]int32
}

func (p *prompts) UnmarshalJSON(data []byte) error {
	var texts oneOrMany[string]
	var ids []int32
	switch {
	case json.Unmarshal(data, &texts) == nil:
		p.texts = texts
	case json.Unmarshal(data, &ids) == nil:
		p.tokens = [][]int32{ids}
	case json.Unmarshal(data, &p.tokens) != nil:
		return errors.New("a prompt is a string or a list of token ids")
	}
	return nil
}

func (s *Server) complete(r *http.Request) (work, error) {
	request, err := readJSON[completionRequest](r)
	switch {
	case err != nil:
		return nil, err
	case request.Echo:
		return nil, unsupported("echo")
	case request.BestOf > 1:
		return nil, unsupported("best_of")
	}
	name, model, err := s.model(request.Model, godwit.KindText)
	if err != nil {
		return nil, err
	}
	request.MaxTokens = cmp.Or(request.MaxTokens, new(16)) // OpenAI's default
	all, err := request.options().withLogProbs(request.LogProbs)
	if err != nil {
		return nil, err
	}
	p := request.Prompt
	return endpoint[textChoice]{
		idPrefix: "cmpl-", object: "text_completion", chunkObject: "text_completion", prompts: len(p.texts) + len(p.tokens), options: all,
		run: func(ctx context.Context, i int, o options) iter.Seq2[godwit.Piece, error] {
			if p.tokens != nil {
				return model.GenerateTokens(ctx, p.tokens[i], o...)
			}
			return model.Generate(ctx, p.texts[i], o...)
		},
		newWriter: func(index int) func([]godwit.Piece) textChoice {
			return (&textWriter{model: model, top: request.LogProbs, index: index}).write
		},
	}.work(&request.generation, name)
}

type textChoice struct {
	Index    int                  `json:"index"`
	Text     string               `json:"text"`
	LogProbs *textLogProbs        `json:"logprobs"`
	Finish   *godwit.FinishReason `json:"finish_reason"`
}

type textLogProbs struct {
	Tokens   []string             `json:"tokens"`
	LogProbs []float32            `json:"token_logprobs"`
	Top      []map[string]float32 `json:"top_logprobs"`
	Offsets  []int                `json:"text_offset"` // in characters of the choice's text
}

type textWriter struct {
	model         *godwit.Model
	top           *int
	index, offset int
}

func (w *textWriter) write(pieces []godwit.Piece) textChoice {
	result, finish := join(pieces)
	if w.top == nil {
		return textChoice{w.index, result.Text, nil, finish}
	}
	l := &textLogProbs{[]string{}, []float32{}, []map[string]float32{}, []int{}}
	for _, piece := range pieces {
		if piece.Token != godwit.NoToken {
			token := w.model.TokenText(piece.Token)
			top := map[string]float32{token: finite(piece.LogProb)}
			for _, other := range piece.LogProbs[:min(len(piece.LogProbs), *w.top)] {
				top[w.model.TokenText(other.ID)] = finite(other.LogProb)
			}
			l.Tokens, l.LogProbs, l.Top, l.Offsets = append(l.Tokens, token), append(l.LogProbs, finite(piece.LogProb)), append(l.Top, top), append(l.Offsets, w.offset)
		}
		w.offset += utf8.RuneCountInString(piece.Text)
	}
	return textChoice{w.index, result.Text, l, finish}
}
