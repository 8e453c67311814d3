package engine

import (
	"slices"
	"testing"
	"time"
)

func TestLookup(t *testing.T) {
	for name, c := range map[string]struct {
		tokens        []int32
		after, length int
	}{
		"nothing":                {nil, 0, 0},
		"a new token":            {[]int32{1, 2, 3}, 0, 0},
		"the latest of equals":   {[]int32{1, 5, 1, 6, 1}, 3, 1},
		"the longer, if earlier": {[]int32{1, 2, 5, 2, 6, 1, 2}, 2, 2},
		"a run":                  {slices.Repeat([]int32{7}, 100), 99, 32},
	} {
		if after, length := Lookup(c.tokens); after != c.after || length != c.length {
			t.Errorf("%s: got %d tokens before %d", name, length, after)
		}
	}
}

func guessesAfter(text []int32, least float32) []int32 {
	var g guesser
	for i := range text {
		g.observe(text[:i+1])
	}
	return g.appendGuesses(slices.Clone(text), 6, least)[len(text):]
}

func TestGuessingBacksOffWhereMatchesLeadNowhere(t *testing.T) {
	if got := guessesAfter(slices.Repeat([]int32{1, 2, 3, 4}, 9), 0.25); !slices.Equal(got, []int32{1, 2, 3, 4, 1, 2}) {
		t.Errorf("in a text that repeats, it guesses %v", got)
	}
	var misleading []int32
	for i := range int32(20) {
		misleading = append(misleading, 100+i, 1, 2, 3)
	}
	if first, later := guessesAfter(misleading[:8], 0.25), guessesAfter(misleading, 0.25); len(first) == 0 || len(later) > 0 {
		t.Errorf("it guesses %v at first, and %v after 18 failures", first, later)
	}
}

func TestACopyResumesAfterAnEdit(t *testing.T) {
	original := []int32{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 50, 8, 51}
	if got := guessesAfter(slices.Concat(original, []int32{1, 2, 3, 4, 5, 6, 99, 8}), 0.25); !slices.Equal(got[:2], []int32{9, 10}) {
		t.Errorf("it guesses %v", got)
	}
}

func TestGuessesMustBeLikelierWhereTokensCostMore(t *testing.T) {
	var bound, free passCosts
	for range 40 {
		bound.observe(1, time.Second)
		bound.observe(4, 4*time.Second)
		free.observe(1, time.Second)
		free.observe(4, 1300*time.Millisecond)
	}
	if alone, crowded := free.breakEven(1), free.breakEven(16); bound.breakEven(1) < 1 || alone > 0.25 || crowded < 0.7 {
		t.Errorf("the chances needed are %g with no gain from batches, %g alone and %g among 16", bound.breakEven(1), alone, crowded)
	}
}
