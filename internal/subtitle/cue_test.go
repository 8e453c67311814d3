package subtitle

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

func phrase(start, end float64, text string) Phrase {
	return Phrase{time.Duration(start * float64(time.Second)), time.Duration(end * float64(time.Second)), text}
}

func TestCuts(t *testing.T) {
	for _, c := range []struct {
		phrases []Phrase
		want    string // lines end with |, and cues with ||
	}{
		{[]Phrase{phrase(0, 1, " Hello.")}, "Hello."},
		{[]Phrase{phrase(0, 1, " \n")}, ""},
		{
			[]Phrase{phrase(0, 10.5, " And so my fellow Americans ask not what your country can do for you, ask what you can do for your country.")},
			"And so my fellow Americans ask not|what your country can do for you,||ask what you can do for your country.",
		},
		{[]Phrase{phrase(0, 1, " Wait"), phrase(4, 4.5, " for"), phrase(4.5, 5, " it")}, "Wait||for it"},
		{[]Phrase{phrase(0, 1, "今日は"), phrase(1, 2, "晴れ"), phrase(2, 2.1, "。")}, "今日は晴れ。"},
		{
			[]Phrase{phrase(0, 6, "我们今天要讨论的是一个非常重要的问题，这个问题关系到我们每一个人的日常生活和未来的发展方向。")},
			"我们今天要讨论的是一个非常重要的问题，|这个问题关系到我们每一个人的日常生活和未来的发展方向。",
		},
		{[]Phrase{phrase(0, 3, "Est-ce que vous pouvez répéter la question ?")}, "Est-ce que vous pouvez|répéter la question ?"},
	} {
		var got []string
		for _, cue := range Cues(c.phrases, "") {
			got = append(got, strings.Join(cue.Lines, "|"))
		}
		if strings.Join(got, "||") != c.want {
			t.Errorf("got  %s\nwant %s", strings.Join(got, "||"), c.want)
		}
	}
}

func TestCuesStartWithTheirWords(t *testing.T) {
	cues := Cues([]Phrase{phrase(3, 3.5, " One"), phrase(3.5, 4, " two"), phrase(9, 30, " three")}, "")
	want := []Cue{{3 * time.Second, 4 * time.Second, []string{"One two"}}, {9 * time.Second, 16 * time.Second, []string{"three"}}}
	if !reflect.DeepEqual(cues, want) {
		t.Errorf("got %v", cues)
	}
}

func characters(text string) (all []string) {
	for g := uniseg.NewGraphemes(text); g.Next(); {
		if strings.TrimSpace(g.Str()) != "" {
			all = append(all, g.Str())
		}
	}
	return all
}

func TestCuesKeepTheirLimitsAndEveryCharacter(t *testing.T) {
	pieces := []string{
		" a", " word", " longer,", " end.", "\n\n", "\t", " -->", "<i>", "日本語", "。", " 한국어", "👨‍👩‍👧", "🇫🇷", "e\u0301", " नमस्ते", " مرحبا",
		strings.Repeat("x", 100), strings.Repeat("สวัสดีครับ", 9),
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var phrases []Phrase
		var text string
		clock, label := 0.0, []string{"", "[2] "}[rng.IntN(2)]
		for range rng.IntN(30) {
			start := clock + max(0, rng.NormFloat64())
			clock = start + max(0, 3*rng.NormFloat64())
			phrases = append(phrases, phrase(start, clock, pieces[rng.IntN(len(pieces))]+pieces[rng.IntN(len(pieces))]))
			text += phrases[len(phrases)-1].Text
		}
		var shown []string
		var end time.Duration
		for _, cue := range Cues(phrases, label) {
			if cue.Start < end || cue.End <= cue.Start || cue.End-cue.Start > 7*time.Second || len(cue.Lines) > 2 || !strings.HasPrefix(cue.Lines[0], label) {
				t.Fatalf("after %v comes %v", end, cue)
			}
			end = cue.End
			for _, line := range cue.Lines {
				if n := utf8.RuneCountInString(line); n == 0 || n > 42 || strings.Contains(line, "\n") || line != strings.TrimSpace(line) {
					t.Fatalf("a line is %q", line)
				}
				shown = append(shown, characters(strings.TrimPrefix(line, label))...)
			}
		}
		if !slices.Equal(shown, characters(text)) {
			t.Fatalf("%q is shown as %q", text, shown)
		}
	}
}
