// Package tokenizer turns text into token ids and back, from the metadata of a GGUF file.
// It has byte-level BPE, SentencePiece and WordPiece, and gives the ids of the model's own tokenizer.
//
// A control token, such as <|im_end|>, is recognised in trusted text alone. Anywhere else
// it is spelled out like any other text, so a user who quotes one can't end a turn with it.
package tokenizer

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/godwit/godwit/gguf"
)

// None stands for a token that the vocabulary doesn't have.
const None int32 = -1

// A Tokenizer is safe for concurrent use.
type Tokenizer struct {
	vocab  *vocabulary
	scheme scheme
	added  *addedTokens
}

// A scheme codes the ordinary text between added tokens.
type scheme interface {
	// encode appends the ids of a non-empty text; first says that the text opens the input.
	encode(ids []int32, text string, first bool, m *merger) []int32
	// decode appends the bytes that a normal token stands for.
	decode(dst []byte, token string) []byte
	// addsSpace reports whether encode puts a space before the input.
	addsSpace() bool
}

// A Span is a part of a prompt. Control tokens are parsed in trusted spans alone.
type Span struct {
	Text    string
	Trusted bool
}

// New builds the tokenizer that the tokenizer.* keys describe.
func New(meta *gguf.Metadata) (*Tokenizer, error) {
	t, err := load(meta)
	if err != nil {
		return nil, fmt.Errorf("tokenizer: %w", err)
	}
	return t, nil
}

func load(meta *gguf.Metadata) (*Tokenizer, error) {
	model, err := meta.String(keyModel)
	if err != nil {
		return nil, err
	}
	t := new(Tokenizer)
	switch model {
	case modelBPE:
		t.vocab, t.scheme, err = loadBPE(meta)
	case modelSentencePiece:
		t.vocab, t.scheme, err = loadSentencePiece(meta)
	case modelGemma4:
		t.vocab, t.scheme, err = loadGemma4(meta)
	case modelWordPiece:
		t.vocab, t.scheme, err = loadWordPiece(meta)
	default:
		err = fmt.Errorf("model %q is not supported; the supported ones are %s (byte-level BPE), %s (SentencePiece), %s and %s (WordPiece)",
			model, modelBPE, modelSentencePiece, modelGemma4, modelWordPiece)
	}
	if err != nil {
		return nil, err
	}
	t.added, err = loadAddedTokens(meta, t.vocab)
	return t, err
}

// Size returns the number of tokens. Ids run from 0 to Size()-1.
func (t *Tokenizer) Size() int { return len(t.vocab.tokens) }

// BOS returns the id of the beginning-of-sequence token, or None.
func (t *Tokenizer) BOS() int32 { return t.vocab.bos }

// EOS returns the id of the end-of-sequence token, which is WordPiece's separator, or None. To stop generating, ask IsEnd.
func (t *Tokenizer) EOS() int32 { return t.vocab.eos }

// AddsBOS reports whether the model wants every prompt to start with BOS.
func (t *Tokenizer) AddsBOS() bool { return t.vocab.addBOS }

// IsEnd reports whether the token ends a text or a turn.
func (t *Tokenizer) IsEnd(id int32) bool { return t.vocab.isEnd(id) }

// Suppressed returns, in ascending order, the ids that must never be sampled:
// padding, unused tokens and those that the model lists.
func (t *Tokenizer) Suppressed() []int32 { return slices.Clone(t.vocab.suppressed) }

// Text returns what one token stands for, a control token too, or "" for None and other ids
// out of range. It may be part of a character: a Decoder gives whole ones.
func (t *Tokenizer) Text(id int32) string {
	if !t.vocab.has(id) {
		return ""
	}
	return string(t.appendText(nil, id))
}

// ControlTokens returns the texts that are parsed in trusted spans alone.
func (t *Tokenizer) ControlTokens() []string {
	var texts []string
	for id, kind := range t.vocab.kinds {
		if text := t.vocab.tokens[id]; kind.isControl() && text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

// Encode returns the ids of untrusted text, with no BOS and no control tokens.
func (t *Tokenizer) Encode(text string) []int32 {
	return t.EncodeSpans([]Span{{Text: text}})
}

// EncodePrompt is EncodeSpans with BOS exactly once at the start, if the model wants it.
func (t *Tokenizer) EncodePrompt(spans []Span) []int32 {
	ids := t.EncodeSpans(spans)
	if !t.vocab.addBOS {
		return ids
	}
	written := 0
	for written < len(ids) && ids[written] == t.vocab.bos {
		written++
	}
	return slices.Replace(ids, 0, written, t.vocab.bos)
}

// EncodeSpans returns the ids of the joined spans, and adds no BOS. A control token is
// parsed only if all of it is trusted; the cuts between spans have no other effect.
func (t *Tokenizer) EncodeSpans(spans []Span) []int32 {
	text, trusted := joinSpans(spans)
	ids := make([]int32, 0, len(text)/4+4)
	var m merger
	t.eachPart(text, trusted, func(start, end int) bool {
		ids = t.scheme.encode(ids, text[start:end], start == 0, &m)
		return true
	}, func(id int32, _, _ int) bool {
		ids = append(ids, id)
		return true
	})
	return ids
}

// eachPart cuts a text into added tokens and the ordinary text between them, until a function returns false.
func (t *Tokenizer) eachPart(text string, trusted []byteRange, ordinary func(start, end int) bool, added func(id int32, start, end int) bool) {
	start := 0 // of the text not yet given
	for at := 0; at < len(text); {
		if !t.added.opens[text[at]] {
			at++
			continue
		}
		for len(trusted) > 0 && trusted[0].end <= at {
			trusted = trusted[1:]
		}
		trustedBytes := 0
		if len(trusted) > 0 && trusted[0].start <= at {
			trustedBytes = trusted[0].end - at
		}
		token, size := t.added.longest(text[at:], trustedBytes)
		if size == 0 {
			at++
			continue
		}
		before := text[start:at]
		if token.stripLeft {
			before = strings.TrimRightFunc(before, unicode.IsSpace)
		}
		if before != "" && !ordinary(start, start+len(before)) || !added(token.id, at, at+size) {
			return
		}
		at += size
		if token.stripRight {
			at = len(text) - len(strings.TrimLeftFunc(text[at:], unicode.IsSpace))
		}
		start = at
	}
	if start < len(text) {
		ordinary(start, len(text))
	}
}

type byteRange struct{ start, end int }

// joinSpans returns the whole text and its longest trusted ranges.
func joinSpans(spans []Span) (text string, trusted []byteRange) {
	texts := make([]string, len(spans))
	at := 0
	for i, span := range spans {
		texts[i] = span.Text
		end := at + len(span.Text)
		if last := len(trusted) - 1; span.Trusted && last >= 0 && trusted[last].end == at {
			trusted[last].end = end
		} else if span.Trusted {
			trusted = append(trusted, byteRange{at, end})
		}
		at = end
	}
	return strings.Join(texts, ""), trusted
}
