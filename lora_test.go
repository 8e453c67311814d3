package godwit_test

import (
	"os"
	"slices"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/testenv"
)

func TestAnAdapterMatchesPEFT(t *testing.T) {
	lora := godwit.LoRA(testenv.Testdata(t, "tiny-yarn-lora.gguf"))
	want := readJSON[tinyReference](t, testenv.Testdata(t, "tiny-yarn.json"))
	want.Positions = []int{len(want.PromptIDs) - 1}
	want.Logits = [][]float64{readJSON[[]float64](t, testenv.Testdata(t, "tiny-yarn-lora.json"))}
	checkLogits(t, openTiny(t, "tiny-yarn", lora, godwit.Unrounded()), want, 1e-5)

	whole := allLogits(t, openTiny(t, "tiny-yarn", lora, godwit.Threads(3)), want.PromptIDs, 0)
	single := allLogits(t, openTiny(t, "tiny-yarn", lora, godwit.Threads(1), godwit.BatchSize(1)), want.PromptIDs, 0)
	if !slices.EqualFunc(whole, single, slices.Equal) {
		t.Error("the bits depend on the batch")
	}
}

func TestAWrongAdapterIsRefused(t *testing.T) {
	data, err := os.ReadFile(testenv.Testdata(t, "tiny-yarn-lora.gguf"))
	check(t, err)
	changed := func(change func(*gguf.File)) string { return saved(t, editedFile(t, data, change)) }
	for _, c := range []struct{ model, adapter, want string }{
		{"tiny-gpt2", saved(t, data), `general.architecture is "llama", and must be "gpt2"`},
		{"tiny-llama", saved(t, data), "the adapter doesn't fit this model"},
		{"tiny-yarn", saved(t, data[:len(data)/2]), "the adapter: "},
		{"tiny-yarn", saved(t, edited(t, "tiny-yarn", func(*gguf.File) {})), `general.type is "model"`},
		{"tiny-yarn", changed(setKey("adapter.lora.alpha", "big")), "alpha is not a finite number"},
		{"tiny-yarn", changed(setKey("adapter.alora.invocation_tokens", uint32(1))), "activated LoRA"},
		{"tiny-yarn", changed(func(f *gguf.File) { f.Tensors = f.Tensors[1:] }), "lora_a is missing"},
		{"tiny-yarn", changed(func(f *gguf.File) { f.Tensors = nil }), "no tensors"},
	} {
		_, err := godwit.Open(t.Context(), testenv.Testdata(t, c.model), godwit.LoRA(c.adapter))
		wantError(t, err, c.want)
	}
}
