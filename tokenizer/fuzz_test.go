package tokenizer

import (
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf8"

	"github.com/godwit/godwit/gguf"
)

// exercise checks what must hold for any tokenizer that loads.
func exercise(t *testing.T, tok *Tokenizer, text string) {
	for _, id := range tok.Encode(text) {
		if tok.vocab.kinds[id].isControl() && id != tok.vocab.unknown {
			t.Errorf("untrusted text gave the control token %d", id)
		}
	}
	if decoded, err := tok.Decode(tok.EncodePrompt(trusted(text))); err != nil || !utf8.ValidString(decoded) {
		t.Errorf("decoded %q, %v", decoded, err)
	}
}

func FuzzMetadata(f *testing.F) {
	f.Add(true, uint8(3), "a,b,ab,<s>,Ġ", "a b", []byte{1, 1, 1, 3, 1}, int32(3), "ab a<s>\xff")
	f.Add(false, uint8(0), "<unk>,<s>,</s>,▁,a,▁a,<0xFF>", "", []byte{2, 3, 3, 1, 4, 1, 6}, int32(1), "a  a</s>\xffé")
	f.Fuzz(func(t *testing.T, byteLevel bool, pre uint8, tokens, merges string, numbers []byte, bos int32, text string) {
		kinds, scores := make([]int32, len(numbers)), make([]float32, len(numbers))
		for i, number := range numbers {
			kinds[i], scores[i] = int32(number%8), float32(int8(number))
		}
		var meta gguf.Metadata
		meta.Set(keyModel, gguf.ValueOf(map[bool]string{true: modelBPE, false: modelSentencePiece}[byteLevel]))
		meta.Set(keyPre, gguf.ValueOf(pretokenizers[int(pre)%len(pretokenizers)].names[0]))
		meta.Set(keyTokens, gguf.ArrayOf(strings.Split(tokens, ",")))
		meta.Set(keyMerges, gguf.ArrayOf(strings.Split(merges, ",")))
		meta.Set(keyKinds, gguf.ArrayOf(kinds))
		meta.Set(keyScores, gguf.ArrayOf(scores))
		meta.Set(keyBOS, gguf.ValueOf(bos))
		if tok, err := New(&meta); err == nil {
			exercise(t, tok, text)
		}
	})
}

func FuzzCheckpoint(f *testing.F) {
	f.Add([]byte(`{"added_tokens":[{"id":3,"content":"<s>","special":true,"rstrip":true}],
		"pre_tokenizer":{"type":"ByteLevel","add_prefix_space":false},"model":{"vocab":{"a":0,"b":1,"ab":2},"merges":["a b"]}}`),
		[]byte(`{"bos_token":"<s>","eos_token_id":[3],"chat_template":"x"}`), []byte{}, "ab<s> a")
	f.Add([]byte(`{"pre_tokenizer":{"type":"Metaspace","replacement":"▁","prepend_scheme":"first","split":false},
		"model":{"type":"BPE","byte_fallback":true,"vocab":{"a":0,"▁":1,"▁a":2},"merges":[["▁","a"]]}}`),
		[]byte(`{}`), []byte("\x0a\x08\x0a\x01a\x15\x00\x00\x80\xbf"), "a a")
	f.Fuzz(func(t *testing.T, file, config, model []byte, text string) {
		dir := fstest.MapFS{
			"tokenizer.json": {Data: file}, "tokenizer_config.json": {Data: config},
			"generation_config.json": {Data: config}, "tokenizer.model": {Data: model},
		}
		var meta gguf.Metadata
		if FromCheckpoint(dir, 8, &meta) == nil {
			exercise(t, build(t, &meta), text)
		}
	})
}
