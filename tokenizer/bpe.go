package tokenizer

import (
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"strings"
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

	// An open-addressed table of the merges. A random multiplier keeps a file from aiming at one slot.
	merges     []mergeSlot
	multiplier uint64
	shift      int
}

type mergeSlot struct {
	key uint64 // left id<<32 | right id
	pair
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
	return v, b, b.loadMerges(merges)
}

func (b *bpe) loadMerges(merges []string) error {
	b.merges = make([]mergeSlot, tableSize(len(merges)))
	b.multiplier, b.shift = rand.Uint64()|1, 64-bits.TrailingZeros(uint(len(b.merges)))
	var joined []byte
	for i, merge := range merges {
		left, right, ok := strings.Cut(merge, " ")
		if !ok {
			return fmt.Errorf("%s: entry %d, %.40q, is not two tokens with a space between", keyMerges, i, merge)
		}
		joined = append(append(joined[:0], left...), right...)
		leftID, rightID, merged := b.vocab.find(left), b.vocab.find(right), b.vocab.find(string(joined))
		if leftID != None && rightID != None && merged != None {
			key := pairKey(leftID, rightID)
			*b.slot(key) = mergeSlot{key, pair{rank: uint32(i) + 1, merged: merged}}
		}
	}
	return nil
}

func pairKey(left, right int32) uint64 { return uint64(left)<<32 | uint64(right) }

// slot returns the entry that holds key, or the empty one where it belongs.
func (b *bpe) slot(key uint64) *mergeSlot {
	mask := uint64(len(b.merges) - 1)
	high, low := bits.Mul64(key^b.multiplier, 0x9e3779b97f4a7c15)
	for i := (high ^ low) * b.multiplier >> b.shift; ; i++ {
		if slot := &b.merges[i&mask]; slot.key == key || slot.rank == 0 {
			return slot
		}
	}
}

func (b *bpe) findPair(_ string, left, right *symbol) pair {
	if b.byID {
		id := b.vocab.find(b.vocab.tokens[left.id] + b.vocab.tokens[right.id])
		return pair{rank: uint32(id + 1), merged: id}
	}
	return b.slot(pairKey(left.id, right.id)).pair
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
