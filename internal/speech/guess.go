package speech

import (
	"slices"

	"github.com/godwit/godwit/internal/engine"
	"github.com/godwit/godwit/models/whisper"
	"github.com/godwit/godwit/sampler"
)

// A pass waits for memory, so a few more tokens in it cost little. A greedy search adds those that are
// likely to follow, and keeps them as far as it would have chosen them itself: the text is the same.
const (
	mostGuesses = 3
	matchTokens = 2 // of text that came before, for what followed it to be guessed
)

// guess returns tokens that may follow a window's so far. previous is its prompt.
func guess(v *whisper.Vocabulary, previous []int32, sofar []sampler.LogProb) (guesses []int32) {
	if n := len(sofar); n > 1 && sofar[n-1].ID >= v.FirstTime && sofar[n-2].ID < v.End {
		guesses = append(guesses, sofar[n-1].ID) // a segment starts where the last one ended
	}
	text := append(make([]int32, 0, len(previous)+len(sofar)), previous...)
	for _, token := range sofar {
		text = append(text, token.ID)
	}
	text = slices.DeleteFunc(text, func(id int32) bool { return id >= v.End })
	if after, length := engine.Lookup(text); length >= matchTokens {
		return append(guesses, text[after:min(len(text), after+mostGuesses-len(guesses))]...)
	}
	return guesses
}
