package speech

import (
	"slices"
	"testing"

	"github.com/godwit/godwit/models/whisper"
	"github.com/godwit/godwit/sampler"
)

func TestGuess(t *testing.T) {
	v := &whisper.Vocabulary{End: 50, FirstTime: 100}
	for name, c := range map[string]struct{ previous, sofar, want []int32 }{
		"new text":           {[]int32{1, 2, 3}, []int32{100, 4, 2}, nil},
		"the opening time":   {nil, []int32{100}, nil},
		"a segment's end":    {nil, []int32{100, 1, 107}, []int32{107}},
		"the next one":       {nil, []int32{100, 1, 107, 107}, nil},
		"the prompt's text":  {[]int32{1, 2, 120, 120, 3, 4, 5, 6}, []int32{100, 1, 2}, []int32{3, 4, 5}},
		"the latest match":   {[]int32{1, 2, 3}, []int32{100, 1, 2, 4, 1, 2}, []int32{4, 1, 2}},
		"a time, then words": {[]int32{1, 2, 3, 4, 5}, []int32{100, 1, 2, 107}, []int32{107, 3, 4}},
	} {
		var sofar []sampler.LogProb
		for _, id := range c.sofar {
			sofar = append(sofar, sampler.LogProb{ID: id})
		}
		if got := guess(v, c.previous, sofar); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestGuessesChangeNoBit(t *testing.T) {
	w := tinyWindow(t)
	check(t, w.setPrompt(t.Context(), nil, w.opening(recorded(t).Greedy.Language, false)))
	read := func(known []int32) []sampler.LogProb {
		s := &search{window: w, width: 1, previous: known}
		check(t, w.run(t.Context(), s))
		return s.best().tokens
	}
	want := read(nil)
	right, partly := ids(want), ids(want)
	for i := 0; i < len(partly); i += 4 {
		partly[i] = 1
	}
	for _, known := range [][]int32{right, partly} {
		if got := read(known); !slices.Equal(got, want) {
			t.Errorf("knowing %v, got %v, want %v", known, got, want)
		}
	}
}
