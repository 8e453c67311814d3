package whisper

import (
	"fmt"
	"slices"
	"strings"

	"github.com/godwit/godwit/tokenizer"
)

const (
	// Timestamps is how many tokens stand for times: 0 to 30 s, in steps of 20 ms.
	Timestamps = audioPositions + 1
	// englishVocabulary is the size by which OpenAI tells a model that knows English alone.
	englishVocabulary = 51864
)

// Every vocabulary has its text, then these opening tokens, the languages, these tasks, and the timestamps.
var (
	openingTokens = []string{"<|endoftext|>", "<|startoftranscript|>"}
	taskTokens    = []string{"<|translate|>", "<|transcribe|>", "<|startoflm|>", "<|startofprev|>", "<|nospeech|>", "<|notimestamps|>"}
)

// controlTokens returns what lies between the text and the timestamps in a vocabulary of this size.
func controlTokens(size int) []string {
	known := languages
	if size <= englishVocabulary+1 {
		known = known[:len(known)-1]
	}
	tokens := slices.Clone(openingTokens)
	for _, entry := range known {
		code, _, _ := strings.Cut(entry, ":")
		tokens = append(tokens, "<|"+code+"|>")
	}
	return append(tokens, taskTokens...)
}

// A Vocabulary has the ids of the multitask format in section 2.3 of the paper. All ids below End are text.
type Vocabulary struct {
	End, Start, Translate, Transcribe, Previous, NoSpeech, NoTimestamps int32
	// FirstTime is the timestamp 0.
	FirstTime int32
	// Languages are the codes of the tokens that follow Start. An English model has none.
	Languages []string
	// NonSpeech is the text that opens a speaker tag or a remark such as [music], and what the file bans.
	NonSpeech []int32
}

// NewVocabulary finds the ids in a tokenizer, for a model with this many logits.
func NewVocabulary(t *tokenizer.Tokenizer, logits int) (*Vocabulary, error) {
	find := func(text string, from int32) int32 {
		for from >= 0 && t.Text(from) != text {
			from--
		}
		return from
	}
	last := find("<|notimestamps|>", int32(min(t.Size(), logits-Timestamps)-1))
	start := find("<|startoftranscript|>", last)
	v := &Vocabulary{
		End: start - 1, Start: start, Translate: last - 5, Transcribe: last - 4,
		Previous: last - 2, NoSpeech: last - 1, NoTimestamps: last, FirstTime: last + 1,
	}
	if t.Text(v.End) != openingTokens[0] || t.Text(v.Translate) != taskTokens[0] || t.Text(v.Transcribe) != taskTokens[1] {
		return nil, fmt.Errorf("the vocabulary is not Whisper's: it must end with %s, the languages, %s and %d timestamps",
			strings.Join(openingTokens, " "), strings.Join(taskTokens, " "), Timestamps)
	}
	for id := start + 1; id < v.Translate && logits != englishVocabulary; id++ {
		v.Languages = append(v.Languages, strings.Trim(t.Text(id), "<|>"))
	}
	v.NonSpeech = slices.DeleteFunc(append(nonSpeech(t), t.Suppressed()...), func(id int32) bool { return id >= v.End })
	slices.Sort(v.NonSpeech)
	v.NonSpeech = slices.Compact(v.NonSpeech)
	return v, nil
}

// nonSpeech returns the tokens that OpenAI's decoder bans.
func nonSpeech(t *tokenizer.Tokenizer) (ids []int32) {
	const symbols = `" # ( ) * + / : ; < = > @ [ \ ] ^ _ ` + "`" + ` { | } ~ 「 」 『 』 << >> <<< >>> -- --- -( -[ (' (" (( )) ((( ))) [[ ]] {{ }} ♪♪ ♪♪♪`
	const notes = "♩ ♪ ♫ ♬ ♭ ♮ ♯" // one of several tokens is banned by its first
	ban := func(text string, evenIfSeveral bool) {
		tokens := t.Encode(text)
		if spelled, _ := t.Decode(tokens); spelled == text && (len(tokens) == 1 || evenIfSeveral) { // old files lack some bytes
			ids = append(ids, tokens[0])
		}
	}
	ban(" -", true)
	ban(" '", true)
	for symbol := range strings.FieldsSeq(symbols + " " + notes) {
		isNote := strings.Contains(notes, symbol)
		ban(symbol, isNote)
		ban(" "+symbol, isNote)
	}
	return ids
}
