package engine

import (
	"math/bits"
	"slices"
	"time"
)

// Prompt lookup (Saxena, 2023) guesses that a text goes on as it did where its end stood before. The guesses
// ride in the pass of the last token, which waits for memory anyway. Each is then sampled as usual, from
// logits that have the bits they would have had, so a guess changes the time and nothing else.

const (
	mostGuesses          = 15
	mostRecurrentGuesses = 4 // each takes a snapshot
	copyingMatch         = 5
	longestMatch         = 32
)

// Lookup finds the longest earlier occurrence of the end of tokens, and the latest among equals.
// It returns the index after it, and its length up to 32. That is 0 if the last token is new.
func Lookup(tokens []int32) (after, length int) {
	for end := len(tokens) - 1; end > length && length < longestMatch; end-- {
		n := 0
		for n < min(end, longestMatch) && tokens[end-1-n] == tokens[len(tokens)-1-n] {
			n++
		}
		if n > length {
			after, length = end, n
		}
	}
	return after, length
}

// A guesser learns how often one text's lookups come true. It learns from every token, guessed or not.
type guesser struct {
	after, length int
	copied        int // the index after the last long match, where a copy that has met an edit is likely to go on
	// surprise is how much likelier than at first a match is to go on, by the class of its length.
	surprise [len(firstChances)]float32
}

// firstChances are for matches of 1, 2, 3 to 4, 5 to 8, 9 to 16 and more tokens.
var firstChances = [...]float32{0.15, 0.3, 0.5, 0.7, 0.85, 0.9}

func classOf(length int) int { return min(bits.Len(uint(length-1)), len(firstChances)-1) }

func (g *guesser) chance(length int) float32 {
	return firstChances[classOf(length)] + g.surprise[classOf(length)]
}

// observe is called with the tokens so far, each time that they have grown by one.
func (g *guesser) observe(tokens []int32) {
	const learningRate = 0.125
	if g.length > 0 {
		outcome := float32(0)
		if tokens[g.after] == tokens[len(tokens)-1] {
			outcome = 1
		}
		g.surprise[classOf(g.length)] += learningRate * (outcome - g.chance(g.length))
	}
	if g.after, g.length = Lookup(tokens); g.length >= copyingMatch {
		g.copied = g.after
	} else if after := g.resumed(tokens); after > 0 {
		g.after, g.length, g.copied = after, copyingMatch, after
	}
}

// resumed looks for the last token just after where copying broke off. It returns the index after it, or 0.
func (g *guesser) resumed(tokens []int32) int {
	const longestEdit = 8
	if g.copied == 0 {
		return 0
	}
	i := slices.Index(tokens[g.copied:min(g.copied+longestEdit, len(tokens)-1)], tokens[len(tokens)-1])
	if i < 0 {
		return 0
	}
	return g.copied + i + 1
}

// appendGuesses adds guesses to tokens, while the chance that all of them hold is above the least.
func (g *guesser) appendGuesses(tokens []int32, most int, least float32) []int32 {
	chance := float32(1)
	for i := 0; i < most && g.length > 0; i++ {
		if chance *= g.chance(g.length + i); chance <= least {
			break
		}
		tokens = append(tokens, tokens[g.after+i]) // it may reach the guesses themselves, in a text that repeats
	}
	return tokens
}

// passCosts are running means of what passes have taken on this machine, with this model.
type passCosts struct {
	single float32 // seconds for one token
	extra  float32 // what each further token adds, as a share of that
}

// usualExtra is what vector kernels take. The measure falls back towards it, so that a slow spell doesn't end guessing for good.
const usualExtra = 0.15

func (c *passCosts) observe(tokens int, took time.Duration) {
	switch seconds := float32(took.Seconds()); {
	case tokens == 1 && c.single == 0:
		c.single, c.extra = seconds, usualExtra
	case tokens == 1:
		c.single += (min(seconds, 2*c.single) - c.single) / 4
		c.extra += (usualExtra - c.extra) / 256
	case c.single > 0:
		c.extra += (min(max((seconds/c.single-1)/float32(tokens-1), 0), 1) - c.extra) / 8
	}
}

// breakEven returns the chance at which one more token pays in a pass that has this many certain ones.
func (c *passCosts) breakEven(tokens int) float32 {
	const margin = 0.1 // for being wrong about the chance
	return margin + float32(tokens)*c.extra/(1+float32(tokens-1)*c.extra)
}
