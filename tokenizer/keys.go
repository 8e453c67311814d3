package tokenizer

import (
	"errors"

	"github.com/godwit/godwit/gguf"
)

const (
	modelBPE           = "gpt2"
	modelSentencePiece = "llama"
	modelGemma4        = "gemma4"
	modelWordPiece     = "bert"
)

const (
	keyModel        = "tokenizer.ggml.model"
	keyPre          = "tokenizer.ggml.pre"
	keyTokens       = "tokenizer.ggml.tokens"
	keyKinds        = "tokenizer.ggml.token_type"
	keyScores       = "tokenizer.ggml.scores"
	keyMerges       = "tokenizer.ggml.merges"
	keyBOS          = "tokenizer.ggml.bos_token_id"
	keyEOS          = "tokenizer.ggml.eos_token_id"
	keyEOT          = "tokenizer.ggml.eot_token_id"
	keyEOM          = "tokenizer.ggml.eom_token_id"
	keyUnknown      = "tokenizer.ggml.unknown_token_id"
	keyPadding      = "tokenizer.ggml.padding_token_id"
	keyEnds         = "tokenizer.ggml.eos_token_ids"
	keySuppress     = "tokenizer.ggml.suppress_tokens"
	keyAddBOS       = "tokenizer.ggml.add_bos_token"
	keyAddSpace     = "tokenizer.ggml.add_space_prefix"
	keyOpening      = "tokenizer.ggml.cls_token_id"
	keySeparator    = "tokenizer.ggml.seperator_token_id" //nolint:misspell // as GGUF has it
	keyLowercase    = "tokenizer.ggml.normalizer.lowercase"
	keyStripAccents = "tokenizer.ggml.normalizer.strip_accents"
	keyChatTemplate = "tokenizer.chat_template"
	keyChatNames    = "tokenizer.chat_templates"
)

// Settings of a tokenizer.json that GGUF has no key for. Other programs ignore these.
const (
	keyNFC        = "tokenizer.godwit.nfc"
	keyWholeWords = "tokenizer.godwit.ignore_merges"
	keyMergeByID  = "tokenizer.godwit.merge_by_id"
	keyPrepend    = "tokenizer.godwit.prepend_scheme"
	keyStripLeft  = "tokenizer.godwit.lstrip_token_ids"
	keyStripRight = "tokenizer.godwit.rstrip_token_ids"
)

// optional reads a key that a file may lack.
func optional[T any](get func(key string) (T, error), key string, fallback T) (T, error) {
	value, err := get(key)
	if errors.Is(err, gguf.ErrNoKey) {
		return fallback, nil
	}
	return value, err
}
