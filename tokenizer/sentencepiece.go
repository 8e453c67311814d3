package tokenizer

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/godwit/godwit/gguf"
)

// spaceMark is how SentencePiece spells a space.
const spaceMark = "▁"

// Values of keyPrepend, from Hugging Face's Metaspace. Neither adds a space before another,
// which SentencePiece itself, and so a file without the key, does.
const (
	prependAlways = "always" // at the start and after every added token
	prependFirst  = "first"  // at the start alone
)

// sentencePiece merges characters by the score of the result, and spells what is left over in bytes.
type sentencePiece struct {
	vocab    *vocabulary
	scores   []float32
	merges   *mergeTable // in place of the scores, for Gemma 4
	byteIDs  [256]int32
	addSpace bool
	prepend  string
	byWord   bool // no token runs on into the next word, so words can be merged one by one
}

func loadSentencePiece(meta *gguf.Metadata) (*vocabulary, *sentencePiece, error) {
	v, err := loadVocabulary(meta, defaults{bos: 1, eos: 2, unknown: 0, addBOS: true})
	if err != nil {
		return nil, nil, err
	}
	scores, errScores := optional(meta.Floats, keyScores, make([]float32, len(v.tokens)))
	addSpace, errSpace := optional(meta.Bool, keyAddSpace, true)
	prepend, errPrepend := optional(meta.String, keyPrepend, "")
	if err := errors.Join(errScores, errSpace, errPrepend); err != nil {
		return nil, nil, err
	}
	if len(scores) < len(v.tokens) {
		return nil, nil, fmt.Errorf("%s has %d entries for %d tokens", keyScores, len(scores), len(v.tokens))
	}
	if prepend != "" && prepend != prependAlways && prepend != prependFirst {
		return nil, nil, fmt.Errorf("%s is %q; it must be %s or %s", keyPrepend, prepend, prependAlways, prependFirst)
	}
	s := &sentencePiece{vocab: v, scores: scores, addSpace: addSpace, prepend: prepend, byWord: true}
	for b := range s.byteIDs {
		s.byteIDs[b] = None
	}
	for id, text := range v.tokens {
		if math.IsNaN(float64(scores[id])) {
			return nil, nil, fmt.Errorf("%s: the score of token %d is NaN", keyScores, id)
		}
		if b, ok := parseByteToken(text); ok && !v.kinds[id].isControl() {
			s.byteIDs[b] = int32(id)
		} else if firstWord(text) < len(text) {
			s.byWord = false
		}
	}
	return v, s, nil
}

// loadGemma4 is SentencePiece that goes by a list of merges.
func loadGemma4(meta *gguf.Metadata) (*vocabulary, scheme, error) {
	v, s, err := loadSentencePiece(meta)
	if err != nil {
		return nil, nil, err
	}
	merges, err := meta.Strings(keyMerges)
	if v.addBOS = v.bos != None; err == nil { // the first files said otherwise, by mistake
		s.merges, err = newMergeTable(v, merges)
	}
	return v, s, err
}

// parseByteToken reads a token such as <0x0A>.
func parseByteToken(text string) (b byte, ok bool) {
	if len(text) != 6 || text[:3] != "<0x" || text[5] != '>' {
		return 0, false
	}
	value, err := strconv.ParseUint(text[3:5], 16, 8)
	return byte(value), err == nil
}

// firstWord returns the size of the leading space marks and what follows up to the next one.
func firstWord(text string) int {
	rest := text
	for strings.HasPrefix(rest, spaceMark) {
		rest = rest[len(spaceMark):]
	}
	if next := strings.Index(rest, spaceMark); next >= 0 {
		return len(text) - len(rest) + next
	}
	return len(text)
}

func (s *sentencePiece) findPair(word string, left, right *symbol) pair {
	if s.merges != nil {
		return s.merges.slot(left.id, right.id).pair
	}
	id := s.vocab.find(word[left.start:right.end])
	if id == None {
		return pair{}
	}
	// Order the float's bits so that a higher score is a lower rank. Adding 0 makes -0 equal to 0.
	rank := math.Float32bits(s.scores[id] + 0)
	if rank>>31 == 0 {
		rank ^= 1<<31 - 1
	}
	return pair{rank: rank, merged: id}
}

func (s *sentencePiece) encode(ids []int32, text string, first bool, m *merger) []int32 {
	text = strings.ReplaceAll(text, " ", spaceMark)
	if s.addSpace && (s.prepend == "" || !strings.HasPrefix(text, spaceMark) && (first || s.prepend == prependAlways)) {
		text = spaceMark + text
	}
	for text != "" {
		size := len(text)
		if s.byWord {
			size = firstWord(text)
		}
		ids, text = s.encodeWord(ids, text[:size], m), text[size:]
	}
	return ids
}

func (s *sentencePiece) encodeWord(ids []int32, word string, m *merger) []int32 {
	m.reset(word)
	for at := 0; at < len(word); {
		_, size := utf8.DecodeRuneInString(word[at:])
		m.add(s.vocab.find(word[at:at+size]), at, at+size)
		at += size
	}
	m.merge(s)
	for _, symbol := range m.symbols {
		if symbol.id != None {
			ids = append(ids, symbol.id)
		} else {
			ids = s.spell(ids, word[symbol.start:symbol.end])
		}
	}
	return ids
}

// spell appends the byte tokens of a character. If one is missing, a run of such characters is one unknown token.
func (s *sentencePiece) spell(ids []int32, char string) []int32 {
	start := len(ids)
	for i := range len(char) {
		if id := s.byteIDs[char[i]]; id != None {
			ids = append(ids, id)
		} else if unknown := s.vocab.unknown; unknown == None || start > 0 && ids[start-1] == unknown {
			return ids[:start]
		} else {
			return append(ids[:start], unknown)
		}
	}
	return ids
}

func (s *sentencePiece) decode(dst []byte, token string) []byte {
	if b, ok := parseByteToken(token); ok {
		return append(dst, b)
	}
	return append(dst, strings.ReplaceAll(token, spaceMark, " ")...)
}

func (s *sentencePiece) addsSpace() bool { return s.addSpace }
