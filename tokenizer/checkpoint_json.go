package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// tokenizerFile is tokenizer.json.
type tokenizerFile struct {
	AddedTokens   []addedTokenEntry `json:"added_tokens"`
	Normalizer    *step             `json:"normalizer"`
	PreTokenizer  *step             `json:"pre_tokenizer"`
	PostProcessor *step             `json:"post_processor"`
	Model         modelEntry        `json:"model"`
}

type addedTokenEntry struct {
	ID         int    `json:"id"`
	Content    string `json:"content"`
	Special    bool   `json:"special"`
	SingleWord bool   `json:"single_word"`
	Normalized bool   `json:"normalized"`
	StripLeft  bool   `json:"lstrip"`
	StripRight bool   `json:"rstrip"`
}

type modelEntry struct {
	Type         string          `json:"type"`
	Vocab        json.RawMessage `json:"vocab"` // its shape depends on Type
	Merges       []mergeEntry    `json:"merges"`
	Unknown      tokenName       `json:"unk_token"`
	Dropout      float64         `json:"dropout"`
	Prefix       string          `json:"continuing_subword_prefix"`
	Suffix       string          `json:"end_of_word_suffix"`
	ByteFallback bool            `json:"byte_fallback"`
	IgnoreMerges bool            `json:"ignore_merges"`
}

// isWordPiece also knows the oldest files, which have no type.
func (m *modelEntry) isWordPiece() bool {
	return (m.Type == "WordPiece" || m.Type == "" && m.Merges == nil) && m.Prefix == "##"
}

func (m *modelEntry) check() error {
	switch {
	case m.isWordPiece():
	case m.Type != "BPE" && (m.Type != "" || m.Merges == nil): // GPT-2's has no type
		return fmt.Errorf("tokenizer.json: model type %q is not supported; BPE and WordPiece are", m.Type)
	case m.Dropout != 0:
		return errors.New("tokenizer.json: BPE dropout is not supported")
	case m.Prefix != "" || m.Suffix != "":
		return errors.New("tokenizer.json: continuing_subword_prefix and end_of_word_suffix are not supported")
	}
	return nil
}

// A mergeEntry is "left right", which newer files write as a list of two.
type mergeEntry string

func (m *mergeEntry) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(m))
	}
	var parts [2]string
	err := json.Unmarshal(data, &parts)
	*m = mergeEntry(parts[0] + " " + parts[1])
	return err
}

// A step is a normalizer, pre-tokenizer or post-processor, with the fields of every type that we read.
type step struct {
	Type          string  `json:"type"`
	Normalizers   []*step `json:"normalizers"`
	PreTokenizers []*step `json:"pretokenizers"`
	Processors    []*step `json:"processors"`

	Pattern          struct{ Regex, String string } `json:"pattern"`
	Behavior         string                         `json:"behavior"`
	Invert           bool                           `json:"invert"`
	Content          string                         `json:"content"`
	Prepend          string                         `json:"prepend"`
	Replacement      string                         `json:"replacement"`
	PrependScheme    string                         `json:"prepend_scheme"`
	Split            *bool                          `json:"split"`
	AddPrefixSpace   *bool                          `json:"add_prefix_space"`
	UseRegex         *bool                          `json:"use_regex"`
	IndividualDigits bool                           `json:"individual_digits"`
	Lowercase        *bool                          `json:"lowercase"`
	StripAccents     *bool                          `json:"strip_accents"`
	CleanText        *bool                          `json:"clean_text"`
	SplitsChinese    *bool                          `json:"handle_chinese_chars"`
	Single           []templateItem                 `json:"single"`
}

type templateItem struct {
	SpecialToken *struct{ ID tokenName }
}

// isOn reads a flag of a step; they default to true.
func isOn(flag *bool) bool { return flag == nil || *flag }

// flatten lists the steps of a sequence, or the one step.
func (s *step) flatten() []*step {
	if s == nil {
		return nil
	}
	if s.Type != "Sequence" {
		return []*step{s}
	}
	var steps []*step
	for _, inner := range slices.Concat(s.Normalizers, s.PreTokenizers, s.Processors) {
		steps = append(steps, inner.flatten()...)
	}
	return steps
}

// openingToken returns the token that a post-processor puts before a text, or "".
func (s *step) openingToken() (tokenName, error) {
	for _, s := range s.flatten() {
		switch {
		case s.Type == "ByteLevel": // it changes offsets alone
		case s.Type == "BertProcessing":
			return "[CLS]", nil
		case s.Type != "TemplateProcessing":
			return "", fmt.Errorf("tokenizer.json: post-processor %s is not supported", s.Type)
		case len(s.Single) > 0 && s.Single[0].SpecialToken != nil && s.Single[0].SpecialToken.ID == "<|startoftranscript|>":
			// Whisper's opening tokens depend on the audio, so its decoder writes them.
		case len(s.Single) > 1 && s.Single[0].SpecialToken != nil && s.Single[1].SpecialToken != nil:
			return "", errors.New("tokenizer.json: a post-processor that puts several tokens before the text is not supported")
		case len(s.Single) > 0 && s.Single[0].SpecialToken != nil:
			return s.Single[0].SpecialToken.ID, nil
		}
	}
	return "", nil
}

// tokenizerConfig is tokenizer_config.json and special_tokens_map.json.
type tokenizerConfig struct {
	BOS           tokenName                  `json:"bos_token"`
	EOS           tokenName                  `json:"eos_token"`
	Unknown       tokenName                  `json:"unk_token"`
	Padding       tokenName                  `json:"pad_token"`
	Separator     tokenName                  `json:"sep_token"`
	Lowercase     *bool                      `json:"do_lower_case"`
	AddBOS        *bool                      `json:"add_bos_token"`
	AddedTokens   map[string]addedTokenEntry `json:"added_tokens_decoder"`
	ChatTemplates namedTemplates             `json:"chat_template"`
}

// A tokenName is a token's text, written bare or as an added token.
type tokenName string

func (n *tokenName) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(n))
	}
	var token addedTokenEntry
	err := json.Unmarshal(data, &token)
	*n = tokenName(token.Content)
	return err
}

type namedTemplate struct{ Name, Template string }

// namedTemplates is a list, or the default template alone.
type namedTemplates []namedTemplate

func (t *namedTemplates) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]namedTemplate)(t))
	}
	*t = namedTemplates{{Name: "default"}}
	return json.Unmarshal(data, &(*t)[0].Template)
}

// modelConfig is config.json and generation_config.json.
type modelConfig struct {
	BOS      idList `json:"bos_token_id"`
	EOS      idList `json:"eos_token_id"`
	Suppress idList `json:"suppress_tokens"`
}

// An idList is a list of ids, or one id.
type idList []int32

func (l *idList) UnmarshalJSON(data []byte) error {
	if data[0] == '[' || data[0] == 'n' {
		return json.Unmarshal(data, (*[]int32)(l))
	}
	*l = make(idList, 1)
	return json.Unmarshal(data, &(*l)[0])
}
