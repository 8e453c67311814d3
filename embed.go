package godwit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/godwit/godwit/internal/engine"
	"github.com/godwit/godwit/tokenizer"
)

// An Embedding is the vector of a text, or of one chunk of it.
type Embedding struct {
	Vector []float32 `json:"-"`
	Text   int       `json:"text"`  // its index in the call
	Start  int       `json:"start"` // the bytes of it that were read
	End    int       `json:"end"`
	Tokens int       `json:"tokens"` // with the prefix and the model's own
}

// An EmbedOption adjusts [Model.Embed].
type EmbedOption interface{ applyToEmbedding(*embedSettings) }

// A LengthOption says what becomes of a text that is over the model's limit. Without one, that is a [TooLongError].
type LengthOption int

const (
	refused LengthOption = iota
	truncated
	chunked
)

type embedSettings struct {
	length  LengthOption
	isQuery bool
}

type asQuery struct{}

func (o LengthOption) applyToEmbedding(s *embedSettings) { s.length = o }
func (asQuery) applyToEmbedding(s *embedSettings)        { s.isQuery = true }

// Truncated reads only the start of a long text.
func Truncated() LengthOption { return truncated }

// Chunked cuts a long text into chunks, after a sentence where it can. Each has its own vector; a reranker gives the best one's score.
func Chunked() LengthOption { return chunked }

// AsQuery gives the texts the prefix that the model declares for a query, in place of that for a document.
func AsQuery() EmbedOption { return asQuery{} }

// Embed returns the texts' vectors in order, with the pooling, normalization and prefix that the model declares.
// A vector has the same bits whatever other texts are in the call.
func (m *Model) Embed(ctx context.Context, texts []string, options ...EmbedOption) ([]Embedding, error) {
	if err := m.checkKind(KindEmbedding); err != nil {
		return nil, err
	}
	var settings embedSettings
	for _, option := range options {
		option.applyToEmbedding(&settings)
	}
	prefix := m.pooler.DocumentPrefix
	if settings.isQuery {
		prefix = m.pooler.QueryPrefix
	}
	return m.pool(ctx, engine.Text{Tokens: slices.Insert(m.tokenizer.Encode(prefix), 0, m.tokenizer.BOS())}, texts, settings.length)
}

// Rerank scores each text as an answer to the query. Higher is better; the scores are the model's logits.
func (m *Model) Rerank(ctx context.Context, query string, texts []string, options ...LengthOption) ([]float32, error) {
	if err := cmp.Or(m.checkKind(KindReranker), m.blameInput(ctx, m.checkPromptBytes(len(query)))); err != nil {
		return nil, err
	}
	opening := slices.Concat([]int32{m.tokenizer.BOS()}, m.tokenizer.Encode(query), []int32{m.tokenizer.EOS()})
	chunks, err := m.pool(ctx, engine.Text{Tokens: opening, Second: len(opening)}, texts, cmp.Or(options...))
	var scores []float32
	for _, chunk := range chunks {
		if chunk.Text == len(scores) {
			scores = append(scores, chunk.Vector[0])
		}
		scores[chunk.Text] = max(scores[chunk.Text], chunk.Vector[0])
	}
	return scores, err
}

// pool runs each text, or its chunks, after an opening.
func (m *Model) pool(ctx context.Context, opening engine.Text, texts []string, length LengthOption) ([]Embedding, error) {
	c := chunker{model: m, opening: opening, length: length, room: m.info.ContextLength - len(opening.Tokens) - 1}
	if c.room < 1 {
		tooLong := &TooLongError{len(opening.Tokens) + 2, m.info.ContextLength}
		return nil, m.blameInput(ctx, fmt.Errorf("the query or prefix leaves no room for a text: %w", tooLong))
	}
	for i, text := range texts {
		if err := c.add(ctx, i, text); err != nil {
			return nil, m.blameInput(ctx, fmt.Errorf("text %d: %w", i+1, err))
		}
	}
	vectors, err := m.pooler.Pool(ctx, c.inputs)
	if err != nil {
		return nil, err
	}
	for i, vector := range vectors {
		c.chunks[i].Vector = vector
	}
	return c.chunks, nil
}

// A chunker cuts texts into the inputs of a model.
type chunker struct {
	model   *Model
	opening engine.Text
	length  LengthOption
	room    int // for a text's own tokens
	chunks  []Embedding
	inputs  []engine.Text

	words []tokenizer.Word // of the current text, that are in no chunk yet: one for each token
	ids   []int32
}

func (c *chunker) add(ctx context.Context, index int, text string) error {
	if c.length == refused {
		if err := c.model.checkPromptBytes(len(text)); err != nil {
			return err
		}
	}
	start := 0
	c.words, c.ids = c.words[:0], c.ids[:0]
	for word := range c.model.tokenizer.Words(text) {
		for _, id := range word.IDs {
			c.words, c.ids = append(c.words, word), append(c.ids, id)
		}
		for len(c.ids) > c.room && c.length != refused {
			if c.length == truncated {
				c.take(index, 0, c.words[c.room-1].End, c.room)
				return nil
			}
			count := c.cut(text)
			next := c.words[count].Start
			if c.take(index, start, c.words[count-1].End, count); ctx.Err() != nil {
				return ctx.Err()
			}
			start = next
		}
	}
	if len(c.ids) > c.room {
		return &TooLongError{len(c.opening.Tokens) + len(c.ids) + 1, c.model.info.ContextLength}
	}
	c.take(index, start, len(text), len(c.ids))
	return ctx.Err()
}

// cut returns how many tokens make a chunk. It ends a sentence or a line in its second half, or else a word.
func (c *chunker) cut(text string) int {
	best := 0
	for count := c.room; count > c.room/2; count-- {
		before, after := c.words[count-1], c.words[count]
		if before.Start == after.Start || before.End > after.Start {
			continue
		}
		last, gap := text[before.Start:before.End], text[before.End:after.Start]
		if strings.Contains(gap, "\n") || strings.ContainsAny(last, "。！？") || gap != "" && strings.ContainsAny(last, ".!?") {
			return count
		}
		best = cmp.Or(best, count)
	}
	return cmp.Or(best, c.room)
}

// take makes a chunk of the first tokens.
func (c *chunker) take(index, start, end, count int) {
	tokens := slices.Concat(c.opening.Tokens, c.ids[:count], []int32{c.model.tokenizer.EOS()})
	c.inputs = append(c.inputs, engine.Text{Tokens: tokens, Second: c.opening.Second})
	c.chunks = append(c.chunks, Embedding{Text: index, Start: start, End: end, Tokens: len(tokens)})
	c.words, c.ids = slices.Delete(c.words, 0, count), slices.Delete(c.ids, 0, count)
}
