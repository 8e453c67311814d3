package tokenizer

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/godwit/godwit/gguf"
)

func TestCheckpointsMatchHuggingFace(t *testing.T) {
	r := recorded(t)
	for _, c := range r.Cases {
		t.Run(c.Name, func(t *testing.T) {
			metas := []*gguf.Metadata{tinyMetadata(t, c.Name)}
			if c.Base == "pieces.json" {
				metas = append(metas, tinyMetadata(t, c.Name, "tokenizer.model", string(read(t, "testdata", "pieces.model"))))
			} else if pre, err := metas[0].String(keyPre); pre != c.Name {
				t.Errorf("the pre-tokenizer is %q, %v", pre, err)
			}
			for _, meta := range metas {
				tok := build(t, meta)
				for i, text := range r.Texts {
					want := c.Trusted[i]
					if len(want) > 1 && want[0] == want[1] && want[0] == tok.BOS() { // Hugging Face doubles it
						want = want[1:]
					}
					wantIDs(t, text, tok.EncodePrompt(trusted(text)), want)
					wantIDs(t, text, tok.Encode(text), c.Untrusted[i])
				}
			}
		})
	}
}

func TestCheckpointRoles(t *testing.T) {
	meta := tinyMetadata(t, "first",
		"special_tokens_map.json", `{"bos_token": {"content": "<s>"}, "eos_token": "<s>", "pad_token": null}`,
		"tokenizer_config.json", "\ufeff"+`{"eos_token": "</s>", "add_bos_token": true,
			"added_tokens_decoder": {"590": {"content": "<|turn|>"}, "600": {"content": "<pad>", "special": true}}}`,
		"config.json", `{"eos_token_id": 299}`,
		"generation_config.json", `{"eos_token_id": [2, 300, 301, 302], "suppress_tokens": [5]}`)
	tok := build(t, meta)
	if tok.BOS() != 1 || tok.EOS() != 2 || !tok.AddsBOS() || tok.Size() != tinyRows {
		t.Errorf("BOS %d, EOS %d, adds BOS %v, size %d", tok.BOS(), tok.EOS(), tok.AddsBOS(), tok.Size())
	}
	wantIDs(t, "ends", tok.vocab.ends, []int32{2, 300, 301, 302, idOf(tok, "<|end|>")})
	if eot, err := meta.Int(keyEOT); eot != 300 {
		t.Errorf("llama.cpp's end of turn is %d, %v", eot, err)
	}
	if s := tok.Suppressed(); s[0] != 5 || s[len(s)-1] != tinyRows-1 || slices.Contains(s, 590) {
		t.Errorf("suppressed %v", s)
	}
	if !slices.Contains(tok.ControlTokens(), "<|turn|>") {
		t.Errorf("control tokens %q", tok.ControlTokens())
	}
}

func TestCheckpointTemplates(t *testing.T) {
	const config = "tokenizer_config.json"
	for want, files := range map[string][]string{
		"":       {config, `{"chat_template": null}`},
		"plain":  {config, `{"chat_template": "plain"}`},
		"listed": {config, `{"chat_template": [{"name": "default", "template": "listed"}, {"name": "rag", "template": "other"}]}`},
		"file":   {config, `{"chat_template": "plain"}`, "chat_template.jinja", "file"},
	} {
		meta := tinyMetadata(t, "gpt-2", files...)
		if got, _ := meta.String(keyChatTemplate); got != want || meta.Has(keyChatTemplate) != (want != "") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCheckpointsAreRefusedByName(t *testing.T) {
	edited := func(name, old, replacement string) fstest.MapFS {
		dir := tinyCheckpoint(t, name)
		dir["tokenizer.json"].Data = []byte(strings.Replace(string(dir["tokenizer.json"].Data), old, replacement, 1))
		return dir
	}
	for want, dir := range map[string]fstest.MapFS{
		"needs a tokenizer.json":  {},
		"Git LFS pointer":         tinyCheckpoint(t, "gpt-2", "tokenizer.json", "version https://git-lfs.github.com/spec/v1\n"),
		"tokenizer_config.json: ": tinyCheckpoint(t, "gpt-2", "tokenizer_config.json", "{"),
		"tokenizer.model: ":       tinyCheckpoint(t, "first", "tokenizer.model", string(read(t, "testdata", "pieces.model")[:999])),
		`"Unigram"`:               edited("gpt-2", `"BPE"`, `"Unigram"`),
		"normalizer NFKC":         edited("gpt-2", `"NFC"`, `"NFKC"`),
		"dropout":                 edited("gpt-2", `"dropout":null`, `"dropout":0.1`),
		"add_prefix_space":        edited("smollm", `"add_prefix_space":false,"trim_offsets":true,"use_regex":true}]`, `"add_prefix_space":true}]`),
		`\p{N}{1,4}`:              edited("llama-bpe", "{1,3}", "{1,4}"),
		"pre-tokenizer Metaspace": edited("first", `"split":false`, `"split":true`),
		"byte_fallback":           edited("first", `"byte_fallback":true`, `"byte_fallback":false`),
		"normalized":              edited("prepend", `"normalized":false,"special":false`, `"normalized":true,"special":false`),
		"single_word":             edited("first", `"single_word":false`, `"single_word":true`),
		"600 embedding rows":      edited("gpt-2", `"!":0`, `"!":600`),
		"two tokens with id 1":    edited("gpt-2", `"!":0`, `"!":1`),
	} {
		var meta gguf.Metadata
		if err := FromCheckpoint(dir, tinyRows, &meta); err == nil || !strings.Contains(err.Error(), want) || len(meta.Keys()) > 0 {
			t.Errorf("got %v and keys %q, want %q", err, meta.Keys(), want)
		}
	}
}
