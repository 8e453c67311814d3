package godwit_test

import (
	"context"
	"errors"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/quant"
)

func TestBadModelsAreNamedAndStillInspected(t *testing.T) {
	for _, c := range []struct {
		change func(*gguf.File)
		want   []string
	}{
		{setKey("general.architecture", "mamba"), []string{`"mamba"`, "gpt2", "llama"}},
		{setKey("tokenizer.ggml.pre", "unheard"), []string{"unheard", "smollm"}},
		{setKey("tokenizer.ggml.eos_token_id", uint32(5000)), []string{"eos_token_id", "5000"}},
		{setKey("llama.block_count", uint32(0)), []string{"llama.block_count is 0"}},
		{setKey("llama.block_count", uint32(1)), []string{"blk.1.", "no part of"}},
		{setKey("llama.block_count", uint32(math.MaxInt32)), []string{"blk.2.attn_norm.weight is missing"}},
		{setKey("llama.embedding_length", uint64(1<<40)), []string{"llama.embedding_length"}},
		{setKey("llama.feed_forward_length", uint32(32)), []string{"ffn_gate", "call for [32 64]"}},
		{setKey("llama.attention.head_count", int32(-4)), []string{"head_count is -4"}},
		{setKey("llama.attention.head_count_kv", uint32(3)), []string{"head_count_kv is 3"}},
		{setKey("llama.attention.layer_norm_rms_epsilon", float32(math.NaN())), []string{"epsilon is NaN"}},
		{setKey("llama.rope.dimension_count", uint32(1<<30)), []string{"rope.dimension_count"}},
		{setKey("llama.rope.scaling.type", "longrope"), []string{"longrope", "yarn"}},
		{setKey("llama.expert_count", uint32(8)), []string{"mixture of experts"}},
		{setKey("llama.context_length", "long"), []string{"llama.context_length", "string"}},
		{func(f *gguf.File) { f.Tensors = nil }, []string{"no tensors"}},
		{func(f *gguf.File) {
			embedding := tensorOf(f, "token_embd.weight")
			embedding.Shape[0], embedding.Data = 100, embedding.Data[:embedding.Type.RowBytes(100*64)]
		}, []string{"347 tokens", "100 rows"}},
		{func(f *gguf.File) {
			query := tensorOf(f, "blk.0.attn_q.weight")
			query.Type, query.Data = quant.MXFP4, query.Data[:quant.MXFP4.RowBytes(64*64)]
		}, []string{"blk.0.attn_q.weight", "MXFP4", "Q4_K"}},
	} {
		path := saved(t, edited(t, "tiny-llama", c.change))
		_, err := godwit.Open(t.Context(), path)
		wantError(t, err, append(c.want, path)...)
		if info, err := godwit.Inspect(t.Context(), path); err != nil || info.Vocabulary != 347 {
			t.Errorf("%v: Inspect gave %+v, %v", c.want, info, err)
		}
	}
}

func TestBadOpenOptions(t *testing.T) {
	for want, option := range map[string]godwit.OpenOption{
		"threads is -1": godwit.Threads(-1), "batch size is 9999": godwit.BatchSize(9999), "more than the model's 256": godwit.ContextLength(257),
		"prefix cache": godwit.PrefixCache(-1), "Q9": godwit.Type("Q9"),
	} {
		_, err := godwit.Open(t.Context(), testenv.Testdata(t, "tiny-gpt2"), option)
		wantError(t, err, want)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := godwit.OpenBytes(cancelled, edited(t, "tiny-gpt2", func(*gguf.File) {})); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled Open gave %v", err)
	}
}

func TestOpenBytesAtAnyAlignment(t *testing.T) {
	data := edited(t, "tiny-gpt2", func(*gguf.File) {})
	fromFile := open(t, saved(t, data))
	model, err := godwit.OpenBytes(t.Context(), append([]byte{0}, data...)[1:])
	check(t, err)
	defer model.Close()
	if !slices.EqualFunc(allLogits(t, model, []int32{1, 2, 3}, 0), allLogits(t, fromFile, []int32{1, 2, 3}, 0), slices.Equal) {
		t.Error("the logits differ")
	}
	other := openEdited(t, "tiny-gpt2", func(f *gguf.File) { tensorOf(f, "blk.1.ffn_up.weight").Data[5]++ })
	if got := model.Info().Fingerprint; got != fromFile.Info().Fingerprint || got == other.Info().Fingerprint {
		t.Error("the fingerprint doesn't follow the weights")
	}
	var cut *gguf.TruncatedError
	if _, err := godwit.OpenBytes(t.Context(), data[:len(data)-999]); !errors.As(err, &cut) {
		t.Errorf("a cut file gave %v", err)
	}
}

func TestNaNInAnyWeightIsAnError(t *testing.T) {
	for _, name := range []string{"tiny-gpt2", "tiny-llama"} {
		var tensors []string
		edited(t, name, func(f *gguf.File) {
			for _, tensor := range f.Tensors {
				tensors = append(tensors, tensor.Name)
			}
		})
		for _, tensor := range tensors {
			model := openEdited(t, name, func(f *gguf.File) { copy(tensorOf(f, tensor).Data, "\xff\xff\xff\xff") })
			if got, err := godwit.Collect(model.GenerateTokens(t.Context(), []int32{5, 6}, godwit.MaxTokens(2))); err == nil || !strings.Contains(err.Error(), "NaN") || got.Text != "" {
				t.Errorf("%s with NaN in %s gave %q, %v", name, tensor, got.Text, err)
			}
		}
	}
}

func TestAFileThatShrinksIsAnError(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows doesn't let a mapped file shrink")
	}
	path := saved(t, edited(t, "tiny-llama", func(*gguf.File) {}))
	model := open(t, path, godwit.Threads(4))
	stat, err := os.Stat(path)
	check(t, err)
	for _, size := range []int64{stat.Size() * 3 / 4, 0} {
		check(t, os.Truncate(path, size))
		_, err := godwit.Collect(model.Generate(t.Context(), strings.Repeat("many tokens ", 40)))
		wantError(t, err, "shrank")
	}
}

func TestAHugeContextCostsNothing(t *testing.T) {
	model := openEdited(t, "tiny-llama", setKey("llama.context_length", uint32(math.MaxInt32)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := generate(t, model, "Hello", godwit.MaxTokens(5), godwit.IgnoreEnd())
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; len(got.Tokens) != 5 || used > 1<<20 {
		t.Errorf("%d tokens took %d bytes", len(got.Tokens), used)
	}
}

// FuzzMetadata loads and runs a tiny model of each family with one number changed.
func FuzzMetadata(f *testing.F) {
	var files [][]byte
	for i, name := range []string{"yarn", "gpt2", "qwen3moe", "phi3", "smollm3", "gemma3", "gemma4", "gemma4moe", "qwen35", "bert"} {
		files = append(files, edited(f, "tiny-"+name, func(file *gguf.File) {
			for key := range file.Metadata.Keys() {
				f.Add(uint8(i), uint8(key), int64(0), false)
				f.Add(uint8(i), uint8(key), int64(math.MaxInt32), key%2 == 0)
			}
		}))
	}
	f.Fuzz(func(t *testing.T, family, key uint8, value int64, asFloat bool) {
		data := editedFile(t, files[int(family)%len(files)], func(file *gguf.File) {
			keys := file.Metadata.Keys()
			if name := keys[int(key)%len(keys)]; asFloat {
				setKey(name, math.Float32frombits(uint32(value)))(file)
			} else {
				setKey(name, value)(file)
			}
		})
		model, err := godwit.OpenBytes(t.Context(), data, godwit.Threads(1))
		if err == nil {
			defer model.Close()
			if _, err = model.Embed(t.Context(), []string{"Hello"}); model.Info().Kind == godwit.KindText {
				_, err = godwit.Collect(model.Generate(t.Context(), "Hello", godwit.MaxTokens(2)))
			}
		}
		if err != nil && strings.Contains(err.Error(), "internal error") {
			t.Fatal(err)
		}
	})
}
