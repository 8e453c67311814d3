package calibrate

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

const (
	// MinTokens is the least text to calibrate on.
	MinTokens = 1024
	// sequenceTokens is the longest sequence. A short text is cut finer, into minSequences.
	sequenceTokens, minSequences = 512, 8
	// maxHeldOut is the most sequences that measure the result.
	maxHeldOut = 4
	// maxTokenBytes is well above the mean length of a token.
	maxTokenBytes = 16
)

// A text is sequences of one length. The first are fitted to, and the rest are held out.
type text struct {
	sequences [][]int32
	fitted    int
}

func (t text) length() int { return len(t.sequences[0]) }

// newText returns sequences of zeros, to fit to about this many tokens.
func (c *calibration) newText(tokens int) text {
	length := min(sequenceTokens, c.network.Spec().Context, tokens/minSequences)
	t := text{fitted: tokens / length}
	for range t.fitted + min(maxHeldOut, t.fitted/minSequences) {
		t.sequences = append(t.sequences, make([]int32, length))
	}
	return t
}

// encodeText returns the tokens of the caller's text, or nil if there is none.
func (c *calibration) encodeText() ([]int32, error) {
	if c.Text == "" {
		return nil, nil
	}
	tokens := c.vocabulary.Encode(excerpts(c.Text, maxTokenBytes*(c.Tokens+maxHeldOut*sequenceTokens)))
	if len(tokens) < MinTokens {
		return nil, fmt.Errorf("the calibration text has %d tokens, and needs at least %d", len(tokens), MinTokens)
	}
	return tokens, nil
}

// excerpts returns about this many bytes from all over a text, so that a huge one costs no more than it gives.
func excerpts(text string, bytes int) string {
	const pieces = 64
	if len(text) <= bytes {
		return text
	}
	var joined strings.Builder
	for i := range pieces {
		joined.WriteString(strings.ToValidUTF8(text[len(text)/pieces*i:][:bytes/pieces], ""))
	}
	return joined.String()
}

// cutText takes sequences from all over a text. None overlap.
func (c *calibration) cutText(tokens []int32) text {
	t := c.newText(min(c.Tokens, max(len(tokens)*minSequences/(minSequences+1), len(tokens)-maxHeldOut*sequenceTokens)))
	for i, place := range rand.New(rand.NewPCG(0, 0)).Perm(len(t.sequences)) {
		copy(t.sequences[i], tokens[int64(place)*int64(len(tokens))/int64(len(t.sequences)):])
		if c.vocabulary.AddsBOS() {
			t.sequences[i][0] = c.vocabulary.BOS()
		}
	}
	return t
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
