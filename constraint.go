package godwit

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/godwit/godwit/internal/chat"
	"github.com/godwit/godwit/internal/grammar"
)

// ErrIncomplete is wrapped by the error for JSON, or a call of a tool, that [MaxTokens], the context or a stop string cut off.
var ErrIncomplete = chat.ErrIncomplete

// Grammar keeps the text within a grammar in llama.cpp's GBNF. A bad one is an error before the first token.
func Grammar(gbnf string) GenerateOption {
	return func(s *generateSettings) {
		answer, err := grammar.GBNF(gbnf)
		s.setAnswer("the grammar", answer, err)
	}
}

// JSONSchema makes the text JSON that is valid by a schema. A keyword that is not supported is an error before the
// first token. The model doesn't see the schema: say in the prompt what you want.
func JSONSchema(schema json.RawMessage) GenerateOption {
	return func(s *generateSettings) {
		answer, err := grammar.Schema(schema)
		s.setAnswer("the schema", answer, err)
		s.isJSON = true
	}
}

func (s *generateSettings) setAnswer(what string, answer grammar.Expression, err error) {
	if s.plan.Answer != nil {
		err = errors.New("there is another grammar or schema")
	}
	if s.plan.Answer, s.answerName = answer, what; err != nil {
		s.err = fmt.Errorf("%s: %w", what, err)
	}
}

// Tools offers tools to a chat. It is an error if the model's template has none.
func Tools(tools ...Tool) GenerateOption {
	return func(s *generateSettings) { s.offered = append(s.offered, tools...) }
}

// MustCall makes the reply a call of a tool: one of those named, or with no names any.
func MustCall(names ...string) GenerateOption {
	return func(s *generateSettings) { s.plan.MustCall, s.callable = true, names }
}

// OneCall allows at most one call in a reply.
func OneCall() GenerateOption { return func(s *generateSettings) { s.plan.OneCall = true } }

// Thinking turns a chat's reasoning on or off, where its template has a switch. With a grammar or schema it is off by default.
func Thinking(on bool) GenerateOption { return func(s *generateSettings) { s.thinking = &on } }

func (s *generateSettings) chooseTools() error {
	for _, name := range s.callable {
		if !slices.ContainsFunc(s.offered, func(tool Tool) bool { return tool.Name == name }) {
			return fmt.Errorf("%q must be called, and is no tool", name)
		}
	}
	if s.plan.MustCall && len(s.offered) == 0 {
		return errors.New("a tool must be called, and none is offered")
	}
	s.plan.Tools = slices.DeleteFunc(slices.Clone(s.offered), func(tool Tool) bool { return len(s.callable) > 0 && !slices.Contains(s.callable, tool.Name) })
	return nil
}

// constraintTokens are what a grammar sees of the vocabulary, and the tokens that end a text.
type constraintTokens struct {
	*grammar.Vocabulary
	ends  []int32
	shows func(token string) bool
}

func (m *Model) newConstraintTokens() (c constraintTokens) {
	if template, err := m.template(); err == nil {
		c.shows = template.Shows
	}
	texts := make([]string, m.tokenizer.Size())
	for id := range int32(len(texts)) {
		if text := m.tokenizer.Text(id); m.tokenizer.IsEnd(id) {
			c.ends = append(c.ends, id)
		} else if m.tokenizer.IsText(id) || c.shows != nil && c.shows(text) {
			texts[id] = text
		}
	}
	c.Vocabulary = grammar.NewVocabulary(texts)
	return c
}

func (g *generation) constrain() error {
	if g.allowed == nil {
		return nil
	}
	compiled, err := grammar.Compile(g.allowed)
	if err != nil {
		return fmt.Errorf("%s: %w", g.settings.answerName, err)
	}
	tokens := g.model.constraintTokens()
	g.matcher, g.decoder.Shows = compiled.NewMatcher(tokens.Vocabulary), tokens.shows
	if g.settings.plan.Answer != nil {
		g.decoder.KeepSpace() // the text is exactly what the grammar saw
	}
	return nil
}

// sample first draws from all tokens, since the model mostly keeps to the grammar by itself, and checking
// one token takes far less than finding all that are allowed.
func (g *generation) sample(logits []float32, history []int32, position int) (int32, error) {
	id, err := g.sampler.Sample(logits, history, position, nil)
	if g.matcher == nil || err != nil {
		return id, err
	}
	accept := func() (bool, error) {
		if g.model.tokenizer.IsEnd(id) {
			return g.matcher.IsComplete(), nil
		}
		return g.matcher.Accept(id)
	}
	if allowed, err := accept(); allowed || err != nil {
		return id, err
	}
	mask, err := g.matcher.Allowed()
	if err != nil {
		return id, err
	}
	for _, end := range g.model.constraintTokens().ends {
		if g.matcher.IsComplete() {
			mask.Allow(end)
		}
	}
	if id, err = g.sampler.Sample(logits, history, ^position, mask); err == nil { // with a draw of its own
		_, err = accept()
	}
	return id, err
}

func (g *generation) checkWhole(whole bool) error {
	if whole || !g.settings.isJSON && (!g.settings.plan.MustCall || g.called) {
		return nil
	}
	return fmt.Errorf("%w: it was cut off, at a stop string or the limit of %d tokens", ErrIncomplete, g.settings.maxTokens)
}
