package tokenizer

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/dlclark/regexp2/v2"
)

func words(stages []stage, text string) (words []string) {
	splitWords(stages, text, func(word string) { words = append(words, word) })
	return words
}

func TestWordsMatchHuggingFace(t *testing.T) {
	r := recorded(t)
	for _, name := range []string{"gpt-2", "smollm", "llama-bpe", "qwen2", "qwen35", "gpt-4o", "tekken"} {
		pre, err := findPretokenizer(name)
		check(t, err)
		for i, text := range r.Texts {
			if got, want := words(pre.stages, text), r.Words[name][i]; !slices.Equal(got, want) {
				t.Errorf("%s:\n got %q\nwant %q", name, got, want)
			}
		}
	}
}

// isolate cuts each piece at both ends of every match.
func isolate(t *testing.T, pattern *regexp2.Regexp, pieces []string) (cut []string) {
	for _, piece := range pieces {
		runes, at := []rune(piece), 0
		match, err := pattern.FindRunesMatch(runes)
		for ; match != nil; match, err = pattern.FindNextMatch(match) {
			cut = append(cut, string(runes[at:match.RuneIndex]), match.String())
			at = match.RuneIndex + match.RuneLength
		}
		check(t, err)
		cut = append(cut, string(runes[at:]))
	}
	return slices.DeleteFunc(cut, func(s string) bool { return s == "" })
}

func TestScannersMatchTheirPatterns(t *testing.T) {
	alphabet := []rune("astrevlmdSLRE''   \t\n\n\r/!$`123½éÉǅʰ中\u0301\u00a0😀")
	random := rand.New(rand.NewPCG(1, 2))
	for _, pre := range pretokenizers {
		sources := map[int][]string{
			1: {pre.pattern},
			2: {`\p{N}`, pre.pattern},
			4: {`[\p{P}$+<=>^~|]+`, patternGPT2, `\p{N}+`, `[0-9]{3}`},
		}[len(pre.stages)]
		var patterns []*regexp2.Regexp
		for _, source := range sources {
			patterns = append(patterns, regexp2.MustCompile(source))
		}
		for range 3000 {
			runes := make([]rune, 1+random.IntN(12))
			for i := range runes {
				if runes[i] = alphabet[random.IntN(len(alphabet))]; i > 0 && random.IntN(4) == 0 {
					runes[i] = runes[i-1]
				}
			}
			want := []string{string(runes)}
			for _, pattern := range patterns {
				want = isolate(t, pattern, want)
			}
			if got := words(pre.stages, string(runes)); !slices.Equal(got, want) {
				t.Fatalf("%s:\n got %q\nwant %q", pre.names[0], got, want)
			}
		}
	}
}

func TestAMissingPretokenizerIsTheDefault(t *testing.T) {
	pre, err := findPretokenizer("")
	check(t, err)
	if got, want := words(pre.stages, "it's 12345"), []string{"it", "'", "s", " ", "123", "45"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
