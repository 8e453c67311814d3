package tokenizer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A pretokenizer cuts text into the words that BPE merges one by one.
type pretokenizer struct {
	names      []string // values of tokenizer.ggml.pre
	stages     []stage
	pattern    string // the last stage, as tokenizer.json writes it
	nfc        bool   // the text is normalized first
	wholeWords bool   // a word that is a token skips merging
	addBOS     bool   // unless the file says otherwise
}

const (
	patternGPT2 = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)`
	wordLead     = `[^\r\n\p{L}\p{N}]?`
	notLower     = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`
	notUpper     = `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`
	lowerWord    = wordLead + notLower + `*` + notUpper + `+`
	upperWord    = wordLead + notLower + `+` + notUpper + `*`
	whiteSpace   = `|\s*[\r\n]+|\s+(?!\S)|\s+`

	patternLlama3 = contractions + `|` + wordLead + `\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*` + whiteSpace
	patternQwen2  = contractions + `|` + wordLead + `\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*` + whiteSpace
	patternQwen35 = contractions + `|` + wordLead + `[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*` + whiteSpace
	patternGPT4o  = lowerWord + contractions + `?|` + upperWord + contractions + `?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*` + whiteSpace
	patternTekken = lowerWord + `|` + upperWord + `|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*` + whiteSpace
)

var (
	scanLlama3 = wordRules{letters: letter, digits: 3, contractions: true}.scan
	scanQwen2  = wordRules{letters: letter, digits: 1, contractions: true}.scan
	scanQwen35 = wordRules{letters: letter | mark, digits: 1, contractions: true}.scan
	scanGPT4o  = wordRules{letters: letter, digits: 3, contractions: true, byCase: true}.scan
	scanTekken = wordRules{letters: letter, digits: 1, byCase: true}.scan
)

// pretokenizers lists the usual row of each pattern first, and in it the usual name.
var pretokenizers = []pretokenizer{
	{
		names: []string{"gpt-2", "phi-2", "jais", "gigachat", "a.x-4.0", "mellum", "exaone4", "trillion", "granite-docling",
			"roberta-bpe", "jina-es", "jina-de", "jina-v1-en", "jina-v2-es", "jina-v2-de", "jina-v2-code"},
		stages: []stage{scanGPT2}, pattern: patternGPT2,
	},
	{names: []string{"mpt", "olmo", "modern-bert"}, stages: []stage{scanGPT2}, pattern: patternGPT2, nfc: true},
	{
		names:  []string{"smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b", "mellum2"},
		stages: []stage{scanSingleDigits, scanGPT2}, pattern: patternGPT2,
	},
	{
		names:  []string{"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "pixtral", "midm-2.0", "lfm2", "jina-v5-nano"},
		stages: []stage{scanLlama3}, pattern: patternLlama3, wholeWords: true, addBOS: true,
	},
	{names: []string{"dbrx", "smaug-bpe", "glm4", "chatglm-bpe"}, stages: []stage{scanLlama3}, pattern: patternLlama3},
	{names: []string{"qwen2", "deepseek-r1-qwen", "f2llmv2"}, stages: []stage{scanQwen2}, pattern: patternQwen2, nfc: true},
	{
		names:  []string{"stablelm2", "kormo", "megrez", "hunyuan", "solar-open", "grok-2"},
		stages: []stage{scanQwen2}, pattern: patternQwen2,
	},
	{names: []string{"qwen35"}, stages: []stage{scanQwen35}, pattern: patternQwen35, nfc: true},
	{names: []string{"gpt-4o", "llama4", "kanana2", "talkie", "minimax-m2"}, stages: []stage{scanGPT4o}, pattern: patternGPT4o},
	{names: []string{"tekken"}, stages: []stage{scanTekken}, pattern: patternTekken, wholeWords: true, addBOS: true},
	// llama.cpp's rule for a file that names none.
	{names: []string{"default"}, stages: []stage{scanPunctuation, scanGPT2, scanNumbers, scanDigitTriples}},
}

func findPretokenizer(name string) (pretokenizer, error) {
	var supported []string
	for _, pre := range pretokenizers {
		if slices.Contains(pre.names, cmp.Or(name, "default")) {
			return pre, nil
		}
		supported = append(supported, pre.names...)
	}
	slices.Sort(supported)
	return pretokenizer{}, fmt.Errorf("pre-tokenizer %q is not supported; the supported ones are %s",
		name, strings.Join(supported, ", "))
}

// splitWords calls emit for each word. Every stage cuts the pieces of the one before.
func splitWords(stages []stage, text string, emit func(word string)) {
	for text != "" {
		size := stages[0](text)
		if len(stages) == 1 {
			emit(text[:size])
		} else {
			splitWords(stages[1:], text[:size], emit)
		}
		text = text[size:]
	}
}
