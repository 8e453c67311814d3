package godwit_test

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/testenv"
)

// A model with random weights breaks any rule that it can.
func TestSampledJSONIsValid(t *testing.T) {
	model := openTiny(t, "tiny-llama")
	for _, source := range readJSON[[]json.RawMessage](t, testenv.Testdata(t, "schemas.json")) {
		var schema jsonschema.Schema
		check(t, json.Unmarshal(source, &schema))
		validator, err := schema.Resolve(nil)
		check(t, err)
		for seed := range uint64(10) {
			result, err := godwit.Collect(model.Chat(t.Context(), []godwit.Message{{Role: "user", Content: "Go"}}, godwit.JSONSchema(source), godwit.Seed(seed)))
			var value any
			if err = errors.Join(err, json.Unmarshal([]byte(result.Text), &value), validator.Validate(value)); err != nil || result.Finish != godwit.FinishStop {
				t.Fatalf("%s gave %q: %v", source, result.Text, err)
			}
		}
	}
}

func TestGrammarsHoldWithAndWithoutSpeculation(t *testing.T) {
	for _, name := range []string{"tiny-gpt2", "tiny-llama", "tiny-gemma3"} {
		model, grammar := openTiny(t, name), godwit.Grammar(`root ::= (" yes" | " né 😀"){20} "."`)
		got, plain := generate(t, model, "Say", grammar, godwit.Seed(1)), generate(t, model, "Say", grammar, godwit.Seed(1), godwit.NoSpeculation())
		if !regexp.MustCompile(`^( yes| né 😀){20}\.$`).MatchString(got.Text) || !slices.Equal(got.Tokens, plain.Tokens) {
			t.Errorf("%s: got %q, and without guesses %q", name, got.Text, plain.Text)
		}
	}
}

func TestCutOffJSONIsAnError(t *testing.T) {
	model, schema := openTiny(t, "tiny-llama"), godwit.JSONSchema([]byte(`{"const": ["a long value", 2]}`))
	for _, cut := range []godwit.GenerateOption{godwit.MaxTokens(0), godwit.MaxTokens(2), godwit.Stop("long")} {
		if _, err := godwit.Collect(model.Generate(t.Context(), "Go", schema, cut)); !errors.Is(err, godwit.ErrIncomplete) {
			t.Errorf("got %v", err)
		}
	}
	if _, err := godwit.Collect(model.Generate(t.Context(), "Go", schema, godwit.Grammar(`root ::= "a"`))); !errors.Is(err, godwit.ErrBadInput) {
		t.Errorf("two constraints gave %v", err)
	}
}

func TestExtractKeepsToTheStruct(t *testing.T) {
	type form struct {
		Mood  string   `json:"mood" enum:"good,bad"`
		Tags  []string `enum:"a,b" max:"2"`
		Inner *struct {
			Stars uint8 `jsonschema:"how many" min:"1" max:"5"`
		}
	}
	// The prompt's examples take a thousand tokens of so small a vocabulary.
	model, filled := openEdited(t, "tiny-llama", func(f *gguf.File) { f.Metadata.Set("llama.context_length", gguf.ValueOf(uint32(4096))) }), 0
	for seed := range uint64(8) {
		got, err := godwit.Extract[form](t.Context(), model, "text", godwit.Temperature(2), godwit.Seed(seed))
		if check(t, err); !slices.Contains([]string{"", "good", "bad"}, got.Mood) || len(got.Tags) > 2 || got.Inner != nil && got.Inner.Stars > 5 {
			t.Errorf("got %+v", got)
		}
		filled += len(got.Mood) + len(got.Tags)
	}
	if filled == 0 {
		t.Error("nothing was filled")
	}
	_, err := godwit.Extract[struct{ C chan int }](t.Context(), model, "text")
	wantError(t, err, "chan")
}

func TestCallsOverTheCacheLimitKeepTheirText(t *testing.T) {
	for _, name := range []string{"tiny-llama", "tiny-qwen35"} {
		free, tight := openTiny(t, name), openTiny(t, name, godwit.CacheLimit(1), godwit.PrefixCache(0))
		var calls sync.WaitGroup
		for seed := range uint64(6) {
			options := []godwit.GenerateOption{godwit.Seed(seed), godwit.MaxTokens(150), godwit.IgnoreEnd()}
			want := generate(t, free, "Once upon", options...)
			calls.Go(func() {
				if got, err := godwit.Collect(tight.Generate(t.Context(), "Once upon", options...)); err != nil || got.Text != want.Text {
					t.Errorf("%s: got %q, %v; want %q", name, got.Text, err, want.Text)
				}
			})
		}
		calls.Wait()
	}
}
