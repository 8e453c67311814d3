package speech

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/internal/audio"
	"github.com/godwit/godwit/sampler"
)

// script returns the tokens of texts and of timestamps, which are given in seconds.
func script(e *Engine, parts ...string) (tokens []sampler.LogProb) {
	for _, part := range parts {
		ids := e.tokenizer.Encode(part)
		if seconds := 0; strings.HasPrefix(part, "@") {
			_, _ = fmt.Sscanf(part, "@%d", &seconds)
			ids = []int32{e.vocabulary.FirstTime + int32(50*seconds)}
		}
		for _, id := range ids {
			tokens = append(tokens, sampler.LogProb{ID: id})
		}
	}
	return tokens
}

func TestCut(t *testing.T) {
	e := tinyWindow(t).Engine
	for _, c := range []struct {
		name  string
		parts []string
		want  string
	}{
		{"a lone last timestamp ends the window", []string{"@0", "a", "@4", "@5", "b", "@9"}, "0-4 a, 5-9 b, done 20"},
		{"an opened segment is left for the next", []string{"@0", "a", "@4", "@4"}, "0-4 a, done 4"},
		{"an unfinished one too", []string{"@0", "a", "@4", "@6", "b"}, "0-4 a, done 4"},
		{"text with no end takes the window", []string{"@1", "a"}, "1-20 a, done 20"},
		{"no time is past the audio", []string{"@0", "a", "@29"}, "0-20 a, done 20"},
		{"a character is never split", []string{"@0", "a\xe6\x97", "@4", "@4", "\xa5b\xe6", "@9"}, "0-4 a, 4-9 日b, done 20"},
	} {
		segments, done := e.cut(script(e, c.parts...), 20*audio.SampleRate)
		got := ""
		for _, s := range segments {
			got += fmt.Sprintf("%d-%d %s, ", s.Start/audio.SampleRate, s.End/audio.SampleRate, s.Text)
		}
		if got += fmt.Sprint("done ", done/audio.SampleRate); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestWordsKeepTheirPunctuation(t *testing.T) {
	for _, c := range []struct {
		pieces, want string
		spaced       bool
	}{
		{` He| said|,| "|It|'s| twenty|-|one|."`, ` He| said,| "It's| twenty-one."`, true},
		{` ¿|Qu||é|?| Oui| ?| Non`, ` ¿Qué?| Oui ?| Non`, true},
		{`今日||は|、|「|晴れ|」|。`, `今日|は、|「晴れ」。`, false},
		{` ...`, ` ...`, true},
	} {
		var pieces []piece
		for text := range strings.SplitSeq(c.pieces, "|") {
			pieces = append(pieces, piece{text: text})
		}
		var got []string
		for _, word := range timeWords(pieces, make([]int, len(pieces)+1), c.spaced, clip{}) {
			got = append(got, word.Text)
		}
		if strings.Join(got, "|") != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestMedian(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var x [7]int32
		for i := range x {
			x[i] = random.Int32N(12) - 6
		}
		if got, want := median(x), slices.Sorted(slices.Values(x[:]))[3]; got != want {
			t.Fatalf("the median of %v is %d, not %d", x, want, got)
		}
	}
}

func TestTheNextWindowStartsInAPause(t *testing.T) {
	const tenth = audio.SampleRate / 10
	c := clip{make([]float32, 300*tenth), []audio.Span{{Start: 0, End: 50 * tenth}, {Start: 60 * tenth, End: 300 * tenth}}}
	for at, want := range map[int]int{2: 2, 20: 20, 47: 50, 55: 55, 63: 59, 70: 70, 298: 298} {
		if _, got := c.breakAtPause([]Segment{{End: at * tenth}}); got != want*tenth {
			t.Errorf("%d tenths of a second moved to %g, want %d", at, float64(got)/tenth, want)
		}
	}
	for end, want := range map[int]int{80: 55, 200: 200} {
		kept, got := c.breakAtPause([]Segment{{End: 55 * tenth}, {Start: 60 * tenth, End: end * tenth}})
		if got != want*tenth || kept[len(kept)-1].End != got {
			t.Errorf("a last segment to %d gave %v and %d", end, kept, got)
		}
	}
}
