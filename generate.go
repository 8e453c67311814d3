package godwit

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/godwit/godwit/internal/chat"
	"github.com/godwit/godwit/internal/engine"
	"github.com/godwit/godwit/sampler"
	"github.com/godwit/godwit/tokenizer"
)

// Generate continues a text, a piece for each token. A control token in the prompt stays text.
// After an error there are no more pieces. A slow reader pauses only its own sequence, and break frees it.
func (m *Model) Generate(ctx context.Context, prompt string, options ...GenerateOption) iter.Seq2[Piece, error] {
	return m.generate(ctx, options, false, func() ([]int32, error) { return m.encodePrompt(tokenizer.Span{Text: dropBOM(prompt)}) })
}

// GenerateTokens is Generate for a prompt of ids, to which nothing is added.
func (m *Model) GenerateTokens(ctx context.Context, prompt []int32, options ...GenerateOption) iter.Seq2[Piece, error] {
	return m.generate(ctx, options, false, func() ([]int32, error) { return slices.Clone(prompt), nil })
}

// Chat generates the assistant's next turn, through the model's own template.
func (m *Model) Chat(ctx context.Context, messages []Message, options ...GenerateOption) iter.Seq2[Piece, error] {
	return m.generate(ctx, options, true, func() ([]int32, error) { return m.encodeChat(ctx, messages) })
}

func (m *Model) generate(ctx context.Context, options []GenerateOption, isReply bool, encode func() ([]int32, error)) iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) {
		g, err := m.newGeneration(options, isReply, encode)
		if err == nil {
			err = g.stream(ctx, yield)
		}
		if err != nil {
			yield(Piece{}, err)
		}
	}
}

// tokensAhead lets a sequence stay in shared passes while its reader is briefly away.
const tokensAhead = 16

type generation struct {
	model    *Model
	settings *generateSettings
	prompt   []int32
	sampler  *sampler.Sampler
	decoder  *tokenizer.Decoder
	stops    *chat.StopFilter
}

func (m *Model) newGeneration(options []GenerateOption, isReply bool, encode func() ([]int32, error)) (g *generation, err error) {
	if err = m.checkKind(KindText); err != nil {
		return nil, err
	}
	g = &generation{model: m}
	if g.settings, err = m.newGenerateSettings(options); err != nil {
		return nil, err
	}
	if g.sampler, err = sampler.New(g.settings.sampling, m.tokenizer.Size()); err != nil {
		return nil, err
	}
	if g.stops, err = chat.NewStopFilter(g.settings.stops); err != nil {
		return nil, err
	}
	if g.prompt, err = encode(); err != nil {
		return nil, err
	}
	if err = m.checkTokens(g.prompt); err != nil {
		return nil, err
	}
	g.settings.maxTokens = min(g.settings.maxTokens, m.info.ContextLength-len(g.prompt))
	if g.decoder = m.tokenizer.NewDecoder(g.prompt); isReply {
		g.decoder = m.tokenizer.NewDecoder(nil)
	}
	return g, nil
}

func (g *generation) stream(ctx context.Context, yield func(Piece, error) bool) error {
	if g.settings.maxTokens == 0 {
		if err := g.model.checkOpen(); err != nil {
			return err
		}
		yield(Piece{Token: NoToken, Finish: FinishLength, Prompt: g.prompt}, nil)
		return nil
	}
	request := engine.Request{Tokens: g.prompt, FirstWanted: len(g.prompt) - 1, Consume: g.choose, Ahead: tokensAhead}
	if !g.settings.noSpeculation && g.model.split == nil { // on a GPU, another batch could change the text
		request.GuessUpTo = len(g.prompt) + g.settings.maxTokens - 1
	}
	job, err := g.model.scheduler.Start(ctx, request)
	if err != nil {
		return err
	}
	defer job.Close()
	for {
		out, err := job.Next()
		if err != nil {
			return err
		}
		piece, err := g.piece(out)
		if err != nil {
			return err
		}
		if piece.Reused = job.Reused(); piece.Finish != "" {
			job.Close()
		}
		if !yield(piece, nil) || piece.Finish != "" {
			return nil
		}
	}
}

// choose samples the token after tokens. It runs wherever the pass did.
func (g *generation) choose(logits []float32, tokens []int32) (out engine.Output, err error) {
	position, vocabulary := len(tokens)-len(g.prompt), g.model.tokenizer
	logits = logits[:vocabulary.Size()]
	if out.Token, err = g.sampler.Sample(logits, tokens, position, nil); err != nil {
		return out, fmt.Errorf("sampling token %d: %w", position, err)
	}
	if g.settings.logProbs > 0 {
		out.LogProbs, err = sampler.TopLogProbs(logits, g.settings.logProbs)
	}
	out.Last = vocabulary.IsEnd(out.Token) || position+1 == g.settings.maxTokens
	return out, err
}

func (g *generation) piece(out engine.Output) (Piece, error) {
	piece, text := Piece{Token: NoToken, Finish: FinishStop, Prompt: g.prompt, Guesses: out.Guesses}, ""
	if !g.model.tokenizer.IsEnd(out.Token) {
		var err error
		if text, err = g.decoder.Next(out.Token); err != nil {
			return Piece{}, err
		}
		if piece.Token, piece.LogProbs, piece.Finish = out.Token, out.LogProbs, ""; out.Last {
			piece.Finish = FinishLength
		}
	}
	if out.Last {
		text += g.decoder.Flush()
	}
	var stopped bool
	if piece.Text, stopped = g.stops.Next(text); stopped {
		piece.Finish = FinishStop
	} else if out.Last {
		piece.Text += g.stops.Flush()
	}
	return piece, nil
}
