package tokenizer

import (
	"errors"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/godwit/godwit/gguf"
)

// bpe is GPT-2's byte-level byte-pair encoding.
type bpe struct {
	vocab *vocabulary
	pretokenizer
	byteIDs [256]int32 // None for a byte that has no token
	byID    bool       // there is no list of merges: see FromRanks
	merges  *mergeTable
}

// The vocabulary spells each byte as a printable character: itself if it is one, else the next from U+0100.
var byteRunes, runeBytes = func() (runes [256]rune, bytes [0x144]int16) {
	for r := range bytes {
		bytes[r] = -1
	}
	spare := rune(0x100)
	for b := range runes {
		r := rune(b)
		if r <= ' ' || r >= 0x7f && r <= 0xa0 || r == 0xad {
			r = spare
			spare++
		}
		runes[b], bytes[r] = r, int16(b)
	}
	return runes, bytes
}()

func loadBPE(meta *gguf.Metadata) (*vocabulary, scheme, error) {
	name, err := optional(meta.String, keyPre, "")
	if err != nil {
		return nil, nil, err
	}
	pre, err := findPretokenizer(name)
	if err != nil {
		return nil, nil, err
	}
	var errNFC, errWhole error
	pre.nfc, errNFC = optional(meta.Bool, keyNFC, pre.nfc)
	pre.wholeWords, errWhole = optional(meta.Bool, keyWholeWords, pre.wholeWords)
	var merges []string
	byID, errMerges := optional(meta.Bool, keyMergeByID, false)
	if !byID && errMerges == nil {
		merges, errMerges = meta.Strings(keyMerges)
	}
	v, err := loadVocabulary(meta, defaults{bos: None, eos: None, unknown: None, addBOS: pre.addBOS})
	if err := errors.Join(errNFC, errWhole, errMerges, err); err != nil {
		return nil, nil, err
	}
	b := &bpe{vocab: v, pretokenizer: pre, byID: byID}
	for i, r := range byteRunes {
		b.byteIDs[i] = v.find(string(r))
	}
	b.merges, err = newMergeTable(v, merges)
	return v, b, err
}

func (b *bpe) findPair(_ string, left, right *symbol) pair {
	if b.byID {
		id := b.vocab.find(b.vocab.tokens[left.id] + b.vocab.tokens[right.id])
		return pair{rank: uint32(id + 1), merged: id}
	}
	return b.merges.slot(left.id, right.id).pair
}

func (b *bpe) encode(ids []int32, text string, _ bool, m *merger) []int32 {
	if b.nfc {
		text = norm.NFC.String(text)
	}
	splitWords(b.stages, text, func(word string) { ids = b.encodeWord(ids, word, m) })
	return ids
}

func (b *bpe) encodeWord(ids []int32, word string, m *merger) []int32 {
	if b.wholeWords {
		m.scratch = m.scratch[:0]
		for i := range len(word) {
			m.scratch = utf8.AppendRune(m.scratch, byteRunes[word[i]])
		}
		if id := b.vocab.find(string(m.scratch)); id != None && b.vocab.kinds[id] == kindNormal {
			return append(ids, id)
		}
	}
	m.reset(word)
	for i := range len(word) {
		// Hugging Face drops a byte that has no token before merging, so its neighbours may join.
		if id := b.byteIDs[word[i]]; id != None {
			m.add(id, i, i+1)
		}
	}
	m.merge(b)
	for i := range m.symbols {
		ids = append(ids, m.symbols[i].id)
	}
	return ids
}

func (b *bpe) decode(dst []byte, token string) []byte {
	start := len(dst)
	for _, r := range token {
		if int(r) >= len(runeBytes) || runeBytes[r] < 0 { // an added token that is typed as normal
			return append(dst[:start], token...)
		}
		dst = append(dst, byte(runeBytes[r]))
	}
	return dst
}

func (b *bpe) addsSpace() bool { return false }
