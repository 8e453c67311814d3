package tokenizer

import (
	"slices"
	"strings"

	"github.com/godwit/godwit/gguf"
)

// FromRanks sets the tokenizer.* keys for a vocabulary in tiktoken's form, with GPT-2's pre-tokenizer.
// It has no list of merges: the two neighbours that join into the token with the lowest id go first.
// next is called count times for the tokens' raw bytes, and the control tokens take the ids after theirs.
func FromRanks(count int, next func() []byte, controls []string, meta *gguf.Metadata) {
	texts := make([]string, 0, count+len(controls))
	var spelled strings.Builder // one allocation for most vocabularies
	spelled.Grow(10 * count)
	for range count {
		start := spelled.Len()
		for _, b := range next() {
			spelled.WriteRune(byteRunes[b])
		}
		texts = append(texts, spelled.String()[start:])
	}
	kinds := slices.Repeat([]uint8{uint8(kindNormal)}, count)
	meta.Set(keyModel, gguf.ValueOf(modelBPE))
	meta.Set(keyPre, gguf.ValueOf("gpt-2"))
	meta.Set(keyMergeByID, gguf.ValueOf(true))
	meta.Set(keyTokens, gguf.ArrayOf(append(texts, controls...)))
	meta.Set(keyKinds, gguf.ArrayOf(append(kinds, slices.Repeat([]uint8{uint8(kindControl)}, len(controls))...)))
}
