package godwit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/godwit/godwit/internal/chat"
	"github.com/godwit/godwit/internal/engine"
	"github.com/godwit/godwit/internal/grammar"
	"github.com/godwit/godwit/sampler"
	"github.com/godwit/godwit/tokenizer"
)

// Generate continues a text, a piece for each token. A control token in the prompt stays text.
// After an error there are no more pieces. A slow reader pauses only its own sequence, and break frees it.
func (m *Model) Generate(ctx context.Context, prompt string, options ...GenerateOption) iter.Seq2[Piece, error] {
	return m.generate(ctx, options, func(g *generation) error {
		tokens, err := m.encodePrompt(tokenizer.Span{Text: dropBOM(prompt)})
		return cmp.Or(err, g.continues(tokens))
	})
}

// GenerateTokens is Generate for a prompt of ids, to which nothing is added.
func (m *Model) GenerateTokens(ctx context.Context, prompt []int32, options ...GenerateOption) iter.Seq2[Piece, error] {
	return m.generate(ctx, options, func(g *generation) error { return g.continues(slices.Clone(prompt)) })
}

// Chat generates the assistant's next turn, through the model's own template. Its reasoning and its calls of tools come apart from its text.
func (m *Model) Chat(ctx context.Context, messages []Message, options ...GenerateOption) iter.Seq2[Piece, error] {
	return m.generate(ctx, options, func(g *generation) error { return g.replies(ctx, messages) })
}

func (m *Model) generate(ctx context.Context, options []GenerateOption, start func(*generation) error) iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) {
		g, err := m.newGeneration(options, start)
		if err == nil {
			err = g.stream(ctx, yield)
		} else {
			err = m.blameInput(ctx, err)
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
	allowed  grammar.Expression // nil for any text

	// These belong to whoever runs the pass,
	sampler *sampler.Sampler
	matcher *grammar.Matcher
	// and these to the reader.
	decoder *tokenizer.Decoder
	reply   *chat.Reply
	stops   *chat.StopFilter
	called  bool
}

func (m *Model) newGeneration(options []GenerateOption, start func(*generation) error) (g *generation, err error) {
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
	if err = start(g); err != nil {
		return nil, err
	}
	g.settings.maxTokens = min(g.settings.maxTokens, m.info.ContextLength-len(g.prompt))
	return g, cmp.Or(m.checkTokens(g.prompt), g.constrain())
}

func (g *generation) continues(prompt []int32) error {
	if s := g.settings; len(s.plan.Tools) > 0 || s.thinking != nil {
		return errors.New("tools and thinking are for a chat")
	}
	g.prompt, g.allowed = prompt, g.settings.plan.Answer
	g.decoder, g.reply = g.model.tokenizer.NewDecoder(prompt), chat.Dialect{}.NewReply("", nil)
	return nil
}

func (g *generation) replies(ctx context.Context, messages []Message) error {
	if len(messages) == 0 {
		return errors.New("there are no messages")
	}
	template, err := g.model.template()
	if err != nil {
		return err
	}
	s, options := g.settings, chat.Options{Tools: g.settings.offered, Thinking: g.settings.thinking}
	switch {
	case s.thinking != nil && *s.thinking != template.Thinks() && !template.CanSwitchThinking:
		return errors.New("the model's template has no switch for thinking")
	case s.thinking == nil && s.plan.Answer != nil:
		options.Thinking = new(false)
	}
	spans, err := g.model.renderChat(ctx, template, messages, options)
	if err != nil {
		return err
	}
	var prompt strings.Builder
	for _, span := range spans {
		prompt.WriteString(span.Text)
	}
	s.plan.MayThink = options.Thinking == nil || *options.Thinking
	if g.allowed, err = template.Grammar(s.plan, prompt.String()); err != nil {
		return err
	}
	g.prompt, err = g.model.encodePrompt(spans...)
	g.decoder, g.reply = g.model.tokenizer.NewDecoder(nil), template.NewReply(prompt.String(), s.plan.Tools)
	g.decoder.Shows = template.Shows
	return err
}

func (g *generation) stream(ctx context.Context, yield func(Piece, error) bool) error {
	if g.settings.maxTokens == 0 {
		if err := cmp.Or(g.model.checkOpen(), g.checkWhole(false)); err != nil {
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
	if out.Token, err = g.sample(logits, tokens, position); err != nil {
		return out, fmt.Errorf("sampling token %d: %w", position, err)
	}
	if g.settings.logProbs > 0 {
		if out.LogProbs, err = sampler.TopLogProbs(logits, g.settings.logProbs); err == nil {
			out.LogProb, err = sampler.LogProbOf(logits, out.Token)
		}
	}
	out.Whole = vocabulary.IsEnd(out.Token) || g.matcher != nil && g.matcher.IsOver()
	out.Last = out.Whole || position+1 == g.settings.maxTokens
	return out, err
}

func (g *generation) piece(out engine.Output) (Piece, error) {
	piece, text := Piece{Token: NoToken, Prompt: g.prompt, Guesses: out.Guesses}, ""
	if !g.model.tokenizer.IsEnd(out.Token) {
		var err error
		if text, err = g.decoder.Next(out.Token); err != nil {
			return Piece{}, err
		}
		piece.Token, piece.LogProb, piece.LogProbs = out.Token, out.LogProb, out.LogProbs
	}
	if out.Last {
		text += g.decoder.Flush()
	}
	events, err := g.reply.Next(text, out.Last)
	piece.Reasoning, piece.ToolCalls, g.called = events.Reasoning, events.Calls, g.called || len(events.Calls) > 0
	var stopped bool
	if piece.Text, stopped = g.stops.Next(events.Content); stopped {
		piece.Finish = FinishStop
	} else if !out.Last {
		return piece, err
	} else if piece.Text, piece.Finish = piece.Text+g.stops.Flush(), FinishLength; out.Whole {
		piece.Finish = FinishStop
	}
	if g.called && piece.Finish == FinishStop {
		piece.Finish = FinishToolCalls
	}
	return piece, cmp.Or(err, g.checkWhole(out.Whole && !stopped))
}
