package main

import (
	"errors"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/models"
)

func TestDesignsHaveTheRealModelsParameters(t *testing.T) {
	// The published totals of SmolLM2 and GPT-2.
	for name, want := range map[string]int{"llama-135M": 134_515_008, "llama-360M": 361_821_120, "llama-1.7B": 1_711_376_384, "gpt2-124M": 124_439_808} {
		total := 0
		for _, tensor := range designs[name]().tensors {
			count := 1
			for _, size := range tensor.Shape {
				count *= size
			}
			total += count
		}
		if total != want {
			t.Errorf("%s has %d parameters, want %d", name, total, want)
		}
	}
}

func created(t *testing.T, name string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := create(path, designs[name]()); err != nil {
		t.Fatal(err)
	}
	if err := create(path, designs[name]()); !errors.Is(err, fs.ErrExist) {
		t.Errorf("writing over a file gave %v", err)
	}
	return path
}

func TestTextModelsGenerate(t *testing.T) {
	for _, name := range []string{"llama-mini", "gpt2-mini"} {
		model, err := godwit.Open(t.Context(), created(t, name))
		if err != nil {
			t.Fatal(err)
		}
		result, err := godwit.Collect(model.Generate(t.Context(), "Hello", godwit.MaxTokens(4), godwit.IgnoreEnd()))
		if err := errors.Join(err, model.Close()); err != nil || len(result.Tokens) != 4 {
			t.Errorf("%s gave %v, %v", name, result.Tokens, err)
		}
	}
}

func TestTheSpeechModelLoads(t *testing.T) {
	file, fileErr := gguf.Open(created(t, "whisper-mini"))
	backend, err := cpu.New(1)
	if err := errors.Join(fileErr, err); err != nil {
		t.Fatal(err)
	}
	_, err = models.Load(t.Context(), file, backend)
	if err := errors.Join(err, backend.Close(), file.Close()); err != nil {
		t.Error(err)
	}
}
