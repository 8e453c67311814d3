package tokenizer

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"unicode"
)

// The sum is of a letter for each code point, by what \p{..} matches in Hugging Face's tokenizers 0.23.3.
// A Go release with a newer Unicode changes it.
func TestEveryCharacterHasHuggingFacesClass(t *testing.T) {
	const want = "f3c353582cc2d931df0d02257fdf5ef0e7dd9fec3e530e68f2c0ecd1287b47f6"
	letters := map[class]byte{upper: 'u', lower: 'l', caseless: 'c', mark: 'm', number: 'n', punctuation: 'p', newline: 'o', space: 'o', other: 'o'}
	all := make([]byte, unicode.MaxRune+1)
	for r := range all {
		all[r] = letters[classOf(rune(r))]
	}
	if got := fmt.Sprintf("%x", sha256.Sum256(all)); got != want {
		t.Errorf("with Unicode %s the sum is %s, want %s", unicode.Version, got, want)
	}
}
