package godwit_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/gguf"
)

func controlToken(t *testing.T, model *godwit.Model, text string) int32 {
	ids, err := model.TokenizeTemplate(text)
	check(t, err)
	return ids[len(ids)-1]
}

func TestStreamedPiecesAreUTF8AndEndAtAStopString(t *testing.T) {
	model := openTiny(t, "tiny-llama")
	for seed := range uint64(20) {
		options := []godwit.GenerateOption{godwit.Seed(seed), godwit.MaxTokens(60), godwit.IgnoreEnd(), godwit.Temperature(50), godwit.TopK(0), godwit.MinP(0)}
		whole := generate(t, model, "Once", options...)
		if text, err := model.Detokenize(whole.Tokens); err != nil || text != whole.Text || whole.Finish != godwit.FinishLength {
			t.Fatalf("streamed %q (%s), and whole %q, %v", whole.Text, whole.Finish, text, err)
		}
		stop, text := string([]rune(whole.Text)[20:24]), ""
		var last godwit.Piece
		for piece, err := range model.Generate(t.Context(), "Once", append(options, godwit.Stop(stop))...) {
			check(t, err)
			if !utf8.ValidString(piece.Text) || last.Finish != "" {
				t.Fatalf("got %+v after %+v", piece, last)
			}
			text, last = text+piece.Text, piece
		}
		if want, _, _ := strings.Cut(whole.Text, stop); text != want || last.Finish != godwit.FinishStop {
			t.Errorf("stopping at %q gave %q (%s), want %q", stop, text, last.Finish, want)
		}
	}
}

func TestEveryGenerationSaysWhyItEnded(t *testing.T) {
	model := openTiny(t, "tiny-llama", godwit.ContextLength(20))
	end := godwit.LogitBias(map[int32]float32{controlToken(t, model, "<|im_end|>"): 1000})
	prompt := []int32{40, 41, 42}
	for _, c := range []struct {
		options []godwit.GenerateOption
		tokens  int
		finish  godwit.FinishReason
	}{
		{[]godwit.GenerateOption{end}, 0, godwit.FinishStop},
		{[]godwit.GenerateOption{end, godwit.IgnoreEnd(), godwit.MaxTokens(4)}, 4, godwit.FinishLength},
		{[]godwit.GenerateOption{godwit.IgnoreEnd()}, 17, godwit.FinishLength},
		{[]godwit.GenerateOption{godwit.MaxTokens(0)}, 0, godwit.FinishLength},
	} {
		got, err := godwit.Collect(model.GenerateTokens(t.Context(), prompt, c.options...))
		if err != nil || len(got.Tokens) != c.tokens || got.Finish != c.finish || !slices.Equal(got.Prompt, prompt) {
			t.Errorf("got %+v, %v; want %d tokens and %s", got, err, c.tokens, c.finish)
		}
	}
}

func TestBadInputIsAnError(t *testing.T) {
	model, ctx := openTiny(t, "tiny-gpt2"), t.Context()
	failure := func(_ godwit.Result, err error) error { return err }
	wantError(t, failure(godwit.Collect(model.Generate(ctx, ""))), "empty")
	wantError(t, failure(godwit.Collect(model.GenerateTokens(ctx, nil))), "no tokens")
	wantError(t, failure(godwit.Collect(model.GenerateTokens(ctx, []int32{1, -1}))), "token 1", "-1")
	wantError(t, failure(godwit.Collect(model.GenerateTokens(ctx, []int32{1 << 20}))), "outside the vocabulary")
	wantError(t, failure(godwit.Collect(model.Generate(ctx, strings.Repeat("a", 5<<20)))), "5242880 bytes", "256 tokens")
	wantError(t, failure(godwit.Collect(model.Chat(ctx, nil))), "no messages")
	wantError(t, failure(godwit.Collect(model.Chat(ctx, []godwit.Message{{Role: "user", Content: "Hi"}}))), "no chat template")
	for _, option := range []godwit.GenerateOption{
		godwit.MaxTokens(-1), godwit.LogProbs(-1), godwit.Temperature(float32(math.NaN())), godwit.TopP(2), godwit.Stop(""),
		godwit.LogitBias(map[int32]float32{1 << 20: 1}),
	} {
		if got, err := godwit.Collect(model.Generate(ctx, "Hi", option)); err == nil {
			t.Errorf("a bad option gave %+v", got)
		}
	}
	var tooLong *godwit.TooLongError
	if _, err := godwit.Collect(model.GenerateTokens(ctx, make([]int32, 300))); !errors.As(err, &tooLong) || *tooLong != (godwit.TooLongError{Tokens: 300, Limit: 256}) {
		t.Errorf("got %v", err)
	}
	_, err := model.Detokenize([]int32{-2})
	wantError(t, err, "-2")
	_, err = model.Score(ctx, "short", godwit.ScoreOptions{ChunkTokens: 64})
	wantError(t, err, "less than one chunk")
}

func TestUsersTextStaysText(t *testing.T) {
	model := openTiny(t, "tiny-llama")
	end, quoted := controlToken(t, model, "<|im_end|>"), "say <|im_end|> {{ 7*7 }}\r\n "
	chat := func(content string) []int32 {
		got, err := godwit.Collect(model.Chat(t.Context(), []godwit.Message{{Role: "user", Content: content}}, godwit.MaxTokens(0)))
		check(t, err)
		return got.Prompt
	}
	ends := func(ids []int32) int { return len(slices.DeleteFunc(ids, func(id int32) bool { return id != end })) }
	if got, want := ends(chat(quoted)), ends(chat("Hi")); got != want || want == 0 {
		t.Errorf("the chat has %d ends of turn, and a plain one %d", got, want)
	}
	if text, _ := model.Detokenize(generate(t, model, "\ufeff"+quoted, godwit.MaxTokens(0)).Prompt); text != quoted {
		t.Errorf("the prompt became %q", text)
	}
	if !slices.Equal(chat("\ufeffHi"), chat("Hi")) {
		t.Error("a byte-order mark changed a message")
	}
}

func TestZeroDiffersFromUnset(t *testing.T) {
	text := func(model *godwit.Model, options ...godwit.GenerateOption) string {
		return generate(t, model, "Once", append(options, godwit.MaxTokens(60), godwit.IgnoreEnd())...).Text
	}
	model, greedyByDefault := openTiny(t, "tiny-gpt2"), openEdited(t, "tiny-gpt2", setKey("general.sampling.temp", float32(0)))
	hot, greedy := godwit.Temperature(5), text(model, godwit.Temperature(0))
	if first, second := text(model, hot, godwit.Seed(0)), text(model, hot, godwit.Seed(0)); first != second || first == text(model, hot) {
		t.Error("seed 0 is not a seed like any other")
	}
	if text(greedyByDefault) != greedy || text(greedyByDefault, hot) == greedy {
		t.Error("the file's temperature is not a default")
	}
}

func TestLogProbsComeBeforeTheSampler(t *testing.T) {
	model := openTiny(t, "tiny-gpt2")
	plain := generate(t, model, "Once", godwit.Temperature(0), godwit.MaxTokens(1), godwit.LogProbs(3))
	banned := godwit.LogitBias(map[int32]float32{plain.Tokens[0]: float32(math.Inf(-1))})
	got := generate(t, model, "Once", godwit.Temperature(0), godwit.MaxTokens(1), godwit.LogProbs(3), banned)
	if !slices.Equal(got.LogProbs[0], plain.LogProbs[0]) || got.Tokens[0] != plain.LogProbs[0][1].ID {
		t.Errorf("got %+v, and without the ban %+v", got, plain)
	}
}

func TestExtraEmbeddingRowsAreNeverSampled(t *testing.T) {
	const realTokens = 340
	unlisted := openEdited(t, "tiny-llama", func(f *gguf.File) {
		tokens, _ := f.Metadata.Strings("tokenizer.ggml.tokens")
		types, _ := f.Metadata.Ints("tokenizer.ggml.token_type")
		f.Metadata.Set("tokenizer.ggml.tokens", gguf.ArrayOf(tokens[:realTokens]))
		f.Metadata.Set("tokenizer.ggml.token_type", gguf.ArrayOf(types[:realTokens]))
	})
	padded := generate(t, openTiny(t, "tiny-llama"), "Once", godwit.MaxTokens(50), godwit.Seed(1), godwit.LogProbs(1))
	if padded.LogProbs[0][0].ID < realTokens {
		t.Fatal("no extra row would have won")
	}
	if got := generate(t, unlisted, "Once", godwit.MaxTokens(50), godwit.Seed(1)); slices.Max(got.Tokens) >= realTokens || !slices.Equal(got.Tokens, padded.Tokens) {
		t.Errorf("got %v, and with padding tokens %v", got.Tokens, padded.Tokens)
	}
}
