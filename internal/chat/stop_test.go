package chat

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// cutAtStop is the rule itself: grow the text until it ends in a stop string.
func cutAtStop(text string, stops []string) (string, bool) {
	for end := range len(text) + 1 {
		for start := range end {
			if slices.Contains(stops, text[start:end]) {
				return text[:start], true
			}
		}
	}
	return text, false
}

func TestStopFilterJoinsToTheUnstreamedText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(least, most int) (text string) {
		for range least + random.IntN(most-least+1) {
			text += []string{"a", "b", "é", "è", "中"}[random.IntN(5)]
		}
		return text
	}
	for range 5000 {
		stops := []string{word(1, 4), word(2, 4), word(3, 5)}[random.IntN(4):]
		filter, err := NewStopFilter(stops)
		if err != nil {
			t.Fatal(err)
		}
		var text, got, shown string
		var stopped bool
		for range 6 {
			piece := word(0, 4)
			text += piece
			if shown, stopped = filter.Next(piece); !utf8.ValidString(shown) {
				t.Fatalf("the piece %q of %q is not UTF-8", shown, text)
			}
			got += shown
		}
		got += filter.Flush()
		if want, wantStopped := cutAtStop(text, stops); got != want || stopped != wantStopped {
			t.Fatalf("%q with %q: got %q, %v; want %q, %v", text, stops, got, stopped, want, wantStopped)
		}
	}
}

func TestStopFilterHoldsBackNoMoreThanItMust(t *testing.T) {
	filter, err := NewStopFilter([]string{"\nUser:"})
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range [][2]string{{"one\nUs", "one"}, {"ed\n", "\nUsed"}, {"User", ""}, {": two", ""}} {
		if got, _ := filter.Next(step[0]); got != step[1] {
			t.Errorf("after %q: got %q, want %q", step[0], got, step[1])
		}
	}
}

func TestStopFilterRefusesBadStrings(t *testing.T) {
	for _, stop := range []string{"", "\xe4"} {
		if _, err := NewStopFilter([]string{"a", stop}); err == nil || !strings.Contains(err.Error(), "stop string") {
			t.Errorf("%q: got %v", stop, err)
		}
	}
}
