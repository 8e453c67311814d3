package tokenizer

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"
)

// Decode returns the text of ids, as a Decoder of a fresh text would stream it.
func (t *Tokenizer) Decode(ids []int32) (string, error) {
	var text strings.Builder
	d := t.NewDecoder(nil)
	for _, id := range ids {
		piece, err := d.Next(id)
		if err != nil {
			return "", err
		}
		text.WriteString(piece)
	}
	return text.String() + d.Flush(), nil
}

// A Decoder turns tokens into pieces of valid UTF-8. It omits control tokens, holds back
// a character until its last byte arrives, and gives U+FFFD for bytes that make none.
type Decoder struct {
	// Shows, if not nil, says which control tokens are given as text all the same.
	Shows func(token string) bool

	tokenizer *Tokenizer
	pending   []byte // the start of a character
	dropSpace bool
}

// NewDecoder returns a decoder for the tokens that follow before. Pass the prompt of a
// completion, and nil for a fresh text such as a chat reply: SentencePiece opens a text with
// a space that is no part of it, whereas in a continuation that space separates two words.
func (t *Tokenizer) NewDecoder(before []int32) *Decoder {
	return &Decoder{tokenizer: t, dropSpace: t.scheme.addsSpace() && !slices.ContainsFunc(before, t.IsText)}
}

// KeepSpace leaves a fresh text the space that SentencePiece opens it with.
func (d *Decoder) KeepSpace() { d.dropSpace = false }

// IsText reports whether a token is other than a control token or padding.
func (t *Tokenizer) IsText(id int32) bool {
	return t.vocab.has(id) && !t.vocab.kinds[id].isControl() && t.vocab.kinds[id] != kindUnused
}

func (t *Tokenizer) appendText(dst []byte, id int32) []byte {
	if kind := t.vocab.kinds[id]; kind == kindNormal || kind == kindByte {
		return t.scheme.decode(dst, t.vocab.tokens[id])
	}
	return append(dst, t.vocab.tokens[id]...)
}

// Next returns the text that one more token completes, which may be none.
func (d *Decoder) Next(id int32) (string, error) {
	if !d.tokenizer.IsText(id) && (d.Shows == nil || !d.Shows(d.tokenizer.Text(id))) {
		return "", d.tokenizer.vocab.checkID("decode", int64(id))
	}
	buffer := d.tokenizer.appendText(d.pending, id)
	rest := buffer
	if d.dropSpace && len(rest) > 0 {
		rest, d.dropSpace = bytes.TrimPrefix(rest, []byte(" ")), false
	}
	var piece strings.Builder
	piece.Grow(len(rest))
	for utf8.FullRune(rest) {
		r, size := utf8.DecodeRune(rest)
		if r == utf8.RuneError && size == 1 {
			// One U+FFFD stands for all the bytes of a broken-off character, as in Python and Rust.
			for size < len(rest) && !utf8.FullRune(rest[:size+1]) {
				size++
			}
		}
		piece.WriteRune(r)
		rest = rest[size:]
	}
	d.pending = append(buffer[:0], rest...)
	return piece.String(), nil
}

// Flush ends the text. It returns U+FFFD if the last character was cut short.
func (d *Decoder) Flush() string {
	if len(d.pending) == 0 {
		return ""
	}
	d.pending = d.pending[:0]
	return string(utf8.RuneError)
}
