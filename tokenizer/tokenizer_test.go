package tokenizer

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/testenv"
)

func TestRealVocabularies(t *testing.T) {
	for _, name := range []string{"gpt-2", "starcoder", "llama-spm", "phi-3", "bert-bge"} {
		t.Run(name, func(t *testing.T) {
			tok := build(t, sharedMetadata(t, name))
			path := testenv.Shared(t, "vocab/ggml-vocab-"+name+".gguf")
			texts := strings.Split(string(read(t, path+".inp")), "\n__ggml_vocab_test__\n")
			lines := strings.Split(string(read(t, path+".out")), "\n")
			if len(texts) != len(lines) || len(texts) < 40 {
				t.Fatalf("%d texts and %d lines", len(texts), len(lines))
			}
			for i, text := range texts {
				var want []int32
				for field := range strings.FieldsSeq(lines[i]) {
					id, err := strconv.Atoi(field)
					check(t, err)
					want = append(want, int32(id))
				}
				wantIDs(t, text, tok.Encode(text), want)
				if got, err := tok.Decode(want); got != text && name != "bert-bge" || err != nil { // WordPiece loses case and spacing
					t.Errorf("decoded %q, %v; want %q", got, err, text)
				}
			}
		})
	}
}

func TestControlTokensNeedTrust(t *testing.T) {
	for _, name := range []string{"qwen2", "always"} {
		tok := build(t, tinyMetadata(t, name))
		const text = "sea<|end|>the"
		end, parsed, quoted := idOf(tok, "<|end|>"), tok.EncodeSpans(trusted(text)), tok.Encode(text)
		if !slices.Contains(parsed, end) || slices.Contains(quoted, end) {
			t.Fatalf("%s: trusted %v, untrusted %v", name, parsed, quoted)
		}
		for i := range len(text) + 1 {
			for j := i; j <= len(text); j++ {
				wantIDs(t, "all trusted", tok.EncodeSpans([]Span{{text[:i], true}, {"", false}, {text[i:j], true}, {text[j:], true}}), parsed)
				wantIDs(t, "none trusted", tok.EncodeSpans([]Span{{text[:i], false}, {text[i:j], false}, {text[j:], false}}), quoted)
				want := parsed
				if max(i, len("sea")) < min(j, len("sea<|end|>")) {
					want = quoted
				}
				wantIDs(t, text[i:j], tok.EncodeSpans([]Span{{text[:i], true}, {text[i:j], false}, {text[j:], true}}), want)
			}
		}
	}
}

func TestMergesNeverMakeAControlToken(t *testing.T) {
	for _, model := range []string{modelBPE, modelSentencePiece} {
		var meta gguf.Metadata
		meta.Set(keyModel, gguf.ValueOf(model))
		meta.Set(keyPre, gguf.ValueOf("llama-bpe"))
		meta.Set(keyTokens, gguf.ArrayOf([]string{"E", "ND", "END", "N", "D"}))
		meta.Set(keyKinds, gguf.ArrayOf([]int32{1, 1, 3, 1, 1}))
		meta.Set(keyMerges, gguf.ArrayOf([]string{"N D", "E ND"}))
		meta.Set(keyAddSpace, gguf.ValueOf(false))
		wantIDs(t, model, build(t, &meta).Encode("END"), []int32{0, 1})
	}
}

func TestBOSAppearsOnce(t *testing.T) {
	adds, plain := build(t, tinyMetadata(t, "prepend")), build(t, tinyMetadata(t, "always", "config.json", `{"bos_token_id": 1}`))
	once := append([]int32{1}, adds.Encode("sea")...)
	for _, text := range []string{"sea", "<s>sea", "<s><s>sea"} {
		wantIDs(t, text, adds.EncodePrompt(trusted(text)), once)
	}
	wantIDs(t, "empty", adds.EncodePrompt(nil), once[:1])
	wantIDs(t, "by the template alone", plain.EncodePrompt(trusted("<s>sea")), once)
	wantIDs(t, "by neither", plain.EncodePrompt(trusted("sea")), once[1:])
	if !adds.AddsBOS() || plain.AddsBOS() || plain.Text(plain.BOS()) != "<s>" || plain.Text(None) != "" {
		t.Error("AddsBOS or the text of BOS is wrong")
	}
}

func TestEndAndSuppressedTokens(t *testing.T) {
	var meta gguf.Metadata
	meta.Set(keyModel, gguf.ValueOf(modelBPE))
	meta.Set(keyMerges, gguf.ArrayOf([]string{}))
	meta.Set(keyTokens, gguf.ArrayOf([]string{"a", "<eos?>", "<eot?>", "<|im_end|>", "<|eot_id|>", "</s>", "<|im_start|>", "[PAD7]", "spare"}))
	meta.Set(keyKinds, gguf.ArrayOf([]int32{1, 4, 3, 4, 3, 1, 3, 4, 5}))
	meta.Set(keyEOS, gguf.ValueOf(uint32(1)))
	meta.Set(keyEOT, gguf.ValueOf(uint32(2)))
	meta.Set(keySuppress, gguf.ArrayOf([]int32{6}))
	tok := build(t, &meta)
	for id := range int32(tok.Size() + 1) {
		if tok.IsEnd(id) != (id >= 1 && id <= 4) {
			t.Errorf("IsEnd(%d) is %v", id, tok.IsEnd(id))
		}
	}
	wantIDs(t, "suppressed", tok.Suppressed(), []int32{6, 7, 8})
	wantIDs(t, "quoted ends that the file types as user-defined", tok.Encode("<eos?><|im_end|>"), nil)
}

func TestPhi3TokensSwallowWhiteSpace(t *testing.T) {
	tok := build(t, sharedMetadata(t, "phi-3"))
	// The ids are llama-tokenize's.
	wantIDs(t, "turn", tok.EncodePrompt(trusted("<|user|>\nHi<|end|>\n<|assistant|>\n")), []int32{1, 32010, 6324, 32007, 32001})
}

func TestBadMetadataIsNamed(t *testing.T) {
	for _, c := range []struct {
		base, key string
		value     gguf.Value
		want      string
	}{
		{"gpt-2", keyModel, gguf.ValueOf("rwkv"), `"rwkv" is not supported; the supported ones are gpt2`},
		{"gpt-2", keyPre, gguf.ValueOf("viking"), `"viking" is not supported; the supported ones are a.x-4.0, chatglm-bpe`},
		{"gpt-2", keyBOS, gguf.ValueOf(uint32(tinyRows)), "bos_token_id: token id 600 is outside the vocabulary of 600"},
		{"gpt-2", keyEOS, gguf.ValueOf(int64(1 << 32)), keyEOS},
		{"gpt-2", keyEOT, gguf.ValueOf(int32(-2)), keyEOT},
		{"gpt-2", keyEOM, gguf.ValueOf("2"), keyEOM},
		{"gpt-2", keySuppress, gguf.ArrayOf([]int32{0, tinyRows}), keySuppress},
		{"gpt-2", keyAddBOS, gguf.ValueOf(true), "bos_token_id is missing"},
		{"gpt-2", keyTokens, gguf.ArrayOf([]string{}), "0 tokens"},
		{"gpt-2", keyKinds, gguf.ArrayOf([]int32{1}), "1 entries for 600 tokens"},
		{"gpt-2", keyMerges, gguf.ArrayOf([]string{"ab"}), "entry 0"},
		{"first", keyScores, gguf.ArrayOf([]float32{1}), "1 entries for 600 tokens"},
		{"first", keyScores, gguf.ArrayOf(slices.Repeat([]float32{float32(math.NaN())}, tinyRows)), "NaN"},
	} {
		meta := tinyMetadata(t, c.base)
		meta.Set(c.key, c.value)
		if _, err := New(meta); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.key, err, c.want)
		}
	}
}

// A quadratic step would take hours on these.
var longUnits = []string{"a", "\n", " ", "中文没有空格", "A", "1", " \n", "\u0301", "<|end"}

func TestAMegabyteWithoutBreaks(t *testing.T) {
	for _, name := range []string{"smollm", "gpt-4o", "prepend"} {
		tok := build(t, tinyMetadata(t, name))
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, unit := range longUnits {
				text := strings.Repeat(unit, 1<<20/len(unit))
				if got, err := tok.Decode(tok.Encode(text)); got != text || err != nil {
					t.Errorf("%s: %q does not come back: %v", name, unit, err)
				}
			}
		})
	}
}

func TestBrokenCharactersDecodeAsInHuggingFace(t *testing.T) {
	tok := build(t, tinyMetadata(t, "gpt-2"))
	for _, c := range recorded(t).Broken {
		if got, err := tok.Decode(c.IDs); got != c.Text || err != nil {
			t.Errorf("%v: got %q, %v; want %q", c.IDs, got, err, c.Text)
		}
	}
	for _, id := range []int32{-1, tinyRows} {
		if _, err := tok.Decode([]int32{0, id}); err == nil || !strings.Contains(err.Error(), strconv.Itoa(int(id))) {
			t.Errorf("id %d: got %v", id, err)
		}
	}
}

func TestStreamedPiecesJoinToTheBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"gpt-2", "never"} {
		tok := build(t, tinyMetadata(t, name))
		for range 2000 {
			var got, raw string
			decoder := tok.NewDecoder(nil)
			for range 12 {
				id := random.Int32N(tinyRows)
				piece, err := decoder.Next(id)
				if err != nil || !utf8.ValidString(piece) {
					t.Fatalf("piece %q, %v", piece, err)
				}
				if got += piece; tok.IsText(id) {
					raw += tok.Text(id)
				}
			}
			if got += decoder.Flush(); strings.ReplaceAll(got, "\ufffd", "") != strings.ReplaceAll(strings.ToValidUTF8(raw, ""), "\ufffd", "") {
				t.Fatalf("streamed %q of %q", got, raw)
			}
		}
	}
}

func TestLeadingSpace(t *testing.T) {
	pieces, bytes := build(t, tinyMetadata(t, "prepend")), build(t, tinyMetadata(t, "gpt-2"))
	for _, c := range []struct {
		tok                *Tokenizer
		before, next, want string
	}{
		{pieces, "", "<|end|>the sea</s>", "the sea"},
		{pieces, "<s>", "the sea", "the sea"},
		{pieces, "", " the sea", " the sea"},
		{pieces, "<s>over", "the sea", " the sea"},
		{bytes, "", " the sea", " the sea"},
	} {
		got, decoder := "", c.tok.NewDecoder(c.tok.EncodeSpans(trusted(c.before)))
		for _, id := range c.tok.EncodeSpans(trusted(c.next)) {
			piece, err := decoder.Next(id)
			check(t, err)
			got += piece
		}
		if got != c.want {
			t.Errorf("%q after %q: got %q, want %q", c.next, c.before, got, c.want)
		}
	}
}

func TestInvalidUTF8KeepsItsBytes(t *testing.T) {
	const text = "a\xff\xe4\xb8 \x80'\xc3"
	for _, name := range []string{"smollm", "qwen2", "tekken", "never"} {
		tok, got := build(t, tinyMetadata(t, name)), ""
		for _, id := range tok.Encode(text) {
			got += tok.Text(id)
		}
		if got != text {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func BenchmarkNew(b *testing.B) {
	for _, name := range []string{"gpt-2", "llama-spm"} {
		meta := sharedMetadata(b, name)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				build(b, meta)
			}
		})
	}
}

func BenchmarkEncode(b *testing.B) {
	texts := [][2]string{{"wikitext", string(read(b, testenv.Shared(b, "text/wikitext-2-valid.txt")))}}
	for _, unit := range longUnits[:4] {
		texts = append(texts, [2]string{strconv.Quote(unit), strings.Repeat(unit, 1<<20/len(unit))})
	}
	for _, name := range []string{"gpt-2", "llama-spm"} {
		tok := build(b, sharedMetadata(b, name))
		for _, text := range texts {
			b.Run(name+"/"+text[0], func(b *testing.B) {
				b.SetBytes(int64(len(text[1])))
				for b.Loop() {
					tok.Encode(text[1])
				}
			})
		}
	}
}
