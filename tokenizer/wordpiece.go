package tokenizer

import (
	"errors"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/godwit/godwit/gguf"
)

// wordPiece is BERT's scheme: it cuts each word into the longest tokens that fit, from the left.
// In a GGUF file, a token that starts a word has a space mark, and the others have no ##.
type wordPiece struct {
	vocab                   *vocabulary
	lowercase, stripAccents bool
	longest                 int // token, in bytes
}

// longestWord is in characters. A longer one is unknown.
const longestWord = 100

func loadWordPiece(meta *gguf.Metadata) (*vocabulary, scheme, error) {
	v, err := loadVocabulary(meta, defaults{bos: 101, eos: 102, unknown: 100, addBOS: true})
	if err != nil {
		return nil, nil, err
	}
	w := &wordPiece{vocab: v}
	var errs [4]error
	v.bos, errs[0] = v.loadID(meta, keyOpening, v.bos)
	v.eos, errs[1] = v.loadID(meta, keySeparator, v.eos)
	w.lowercase, errs[2] = optional(meta.Bool, keyLowercase, true)
	w.stripAccents, errs[3] = optional(meta.Bool, keyStripAccents, w.lowercase)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, nil, err
	}
	if min(v.bos, v.eos, v.unknown) == None {
		return nil, nil, errors.New("WordPiece needs tokens to open a text, to separate two, and for an unknown word")
	}
	for _, token := range v.tokens {
		w.longest = max(w.longest, len(token))
	}
	return v, w, nil
}

// standsAlone reports whether a character is a word by itself: punctuation, or a Chinese character.
func standsAlone(r rune) bool {
	if r < utf8.RuneSelf {
		return r > ' ' && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z')
	}
	return unicode.IsPunct(r) || unicode.Is(chinese, r)
}

// chinese is as Hugging Face's tokenizers has it.
var chinese = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0x3400, Hi: 0x4dbf, Stride: 1}, {Lo: 0x4e00, Hi: 0x9fff, Stride: 1}, {Lo: 0xf900, Hi: 0xfaff, Stride: 1}},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2a6df, Stride: 1}, {Lo: 0x2a700, Hi: 0x2b81f, Stride: 1}, {Lo: 0x2b920, Hi: 0x2ceaf, Stride: 1}, {Lo: 0x2f800, Hi: 0x2fa1f, Stride: 1},
	},
}

// appendNormalized appends what a character of the text becomes, which may be nothing.
func (w *wordPiece) appendNormalized(dst []rune, r rune) []rune {
	switch {
	case r == '\t' || r == '\n' || r == '\r':
		return append(dst, ' ')
	case r < ' ' || r >= 0x7f && (r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co)):
		return dst
	}
	start := len(dst)
	if dst = append(dst, r); w.stripAccents && r >= utf8.RuneSelf {
		dst = dst[:start]
		for _, part := range norm.NFD.String(string(r)) {
			if !unicode.Is(unicode.Mn, part) {
				dst = append(dst, part)
			}
		}
	}
	for i := start; i < len(dst) && w.lowercase; i++ {
		if dst[i] == 'İ' { // the one capital whose small form is two characters
			dst = append(dst, '\u0307')
		}
		dst[i] = unicode.ToLower(dst[i])
	}
	return dst
}

// A Word is the tokens of a text's bytes from Start to End.
type Word struct {
	Start, End int
	IDs        []int32 // until the next word
}

// Words yields the words of untrusted text, whose ids join to those of Encode. It is nil unless the scheme is WordPiece.
func (t *Tokenizer) Words(text string) iter.Seq[Word] {
	w, ok := t.scheme.(*wordPiece)
	if !ok {
		return nil
	}
	return func(yield func(Word) bool) {
		t.eachPart(text, nil, func(start, end int) bool { return w.eachWord(text[start:end], start, yield) },
			func(id int32, start, end int) bool { return yield(Word{start, end, []int32{id}}) })
	}
}

// eachWord reports whether yield wants more. The text starts at an offset in a longer one.
func (w *wordPiece) eachWord(text string, offset int, yield func(Word) bool) bool {
	var word Word
	var normalized []rune
	spelled, characters := []byte(spaceMark), 0
	flush := func() bool {
		if characters == 0 {
			return true
		}
		word.IDs = w.appendPieces(word.IDs[:0], spelled, characters)
		spelled, characters = spelled[:len(spaceMark)], 0
		return yield(word)
	}
	for at := 0; at < len(text); {
		original, size := utf8.DecodeRuneInString(text[at:])
		normalized = w.appendNormalized(normalized[:0], original)
		for _, r := range normalized {
			space, alone := unicode.IsSpace(r), standsAlone(r)
			if (space || alone) && !flush() {
				return false
			}
			if !space {
				if characters++; characters == 1 {
					word.Start = offset + at
				}
				spelled, word.End = utf8.AppendRune(spelled, r), offset+at+size
			}
			if alone && !flush() {
				return false
			}
		}
		if at += size; len(normalized) == 0 && characters > 0 { // an accent stays with its letter
			word.End = offset + at
		}
	}
	return flush()
}

func (w *wordPiece) appendPieces(ids []int32, word []byte, characters int) []int32 {
	for least := len(spaceMark); len(word) > 0 && characters <= longestWord; least = 0 {
		id, end := None, min(len(word), w.longest)+1
		for id == None && end > least+1 {
			end--
			id = w.vocab.find(string(word[:end]))
		}
		if id == None || least == 0 && strings.HasPrefix(w.vocab.tokens[id], spaceMark) { // the text has a space mark of its own
			break
		}
		ids, word = append(ids, id), word[end:]
	}
	if len(word) > 0 {
		return append(ids[:0], w.vocab.unknown)
	}
	return ids
}

func (w *wordPiece) encode(ids []int32, text string, _ bool, _ *merger) []int32 {
	w.eachWord(text, 0, func(word Word) bool {
		ids = append(ids, word.IDs...)
		return true
	})
	return ids
}

func (w *wordPiece) decode(dst []byte, token string) []byte {
	return append(dst, strings.Replace(token, spaceMark, " ", 1)...)
}

func (w *wordPiece) addsSpace() bool { return true }
