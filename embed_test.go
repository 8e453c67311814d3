package godwit_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/testenv"
)

type embeddingReference struct {
	Model, Query string
	Texts        []string
	Tokens       [][]int32
	Embeddings   [][]float64
	AsQuery      []float64 `json:"as_query"`
	ByFirstRow   []float64 `json:"by_first_row"`
	Truncated    []float64
	Scores       []float64
}

func embed(t *testing.T, model *godwit.Model, texts []string, options ...godwit.EmbedOption) []godwit.Embedding {
	t.Helper()
	embeddings, err := model.Embed(t.Context(), texts, options...)
	check(t, err)
	return embeddings
}

// checkVector wants a length of 1 too.
func checkVector(t *testing.T, got godwit.Embedding, want []float64, leastCosine float64) {
	t.Helper()
	var distance float64
	for i, x := range want {
		distance += math.Pow(float64(got.Vector[i])-x, 2)
	}
	if cosine := 1 - distance/2; !(cosine >= leastCosine) || len(got.Vector) != len(want) {
		t.Errorf("text %d has a cosine of %v", got.Text, cosine)
	}
}

func checkEmbeddings(t *testing.T, model *godwit.Model, want embeddingReference, leastCosine float64) {
	t.Helper()
	for i, got := range embed(t, model, want.Texts) {
		checkVector(t, got, want.Embeddings[i], leastCosine)
		if ids, err := model.Tokenize(want.Texts[i]); err != nil || !slices.Equal(ids, want.Tokens[i][1:len(want.Tokens[i])-1]) {
			t.Errorf("%q is %v, %v; want %v", want.Texts[i], ids, err, want.Tokens[i])
		}
	}
}

func checkScores(t *testing.T, model *godwit.Model, want embeddingReference, tolerance float64) {
	t.Helper()
	got, err := model.Rerank(t.Context(), want.Query, want.Texts)
	if !slices.EqualFunc(got, want.Scores, func(a float32, b float64) bool { return math.Abs(float64(a)-b) <= tolerance }) {
		t.Errorf("got %v, %v; want %v", got, err, want.Scores)
	}
}

func TestTinyBERTMatchesTransformers(t *testing.T) {
	const exact = 1 - 1e-8
	want, model := readJSON[embeddingReference](t, testenv.Testdata(t, "tiny-bert.json")), openTiny(t, "tiny-bert", godwit.Unrounded())
	checkEmbeddings(t, model, want, exact)
	checkVector(t, embed(t, model, want.Texts[:1], godwit.AsQuery())[0], want.AsQuery, exact)
	checkVector(t, embed(t, model, []string{strings.Repeat(want.Texts[0], 20)}, godwit.Truncated())[0], want.Truncated, exact)
	checkVector(t, embed(t, openEdited(t, "tiny-bert", setKey("bert.pooling_type", uint32(2))), want.Texts[:1])[0], want.ByFirstRow, 0.999)
	checkScores(t, openTiny(t, "tiny-reranker", godwit.Unrounded()), readJSON[embeddingReference](t, testenv.Testdata(t, "tiny-reranker.json")), 1e-4)
}

func TestRealBERTMatchesTransformers(t *testing.T) {
	want := readJSON[embeddingReference](t, testenv.Shared(t, "reference/all-minilm-l6-v2.json"))
	model := open(t, testenv.Checkpoint(t, want.Model))
	if checkEmbeddings(t, model, want, 0.998); model.Info().ContextLength != 256 {
		t.Errorf("the limit is %d, not the declared one", model.Info().ContextLength)
	}
	want = readJSON[embeddingReference](t, testenv.Shared(t, "reference/ms-marco-minilm-l6-v2.json"))
	checkScores(t, open(t, testenv.Checkpoint(t, want.Model)), want, 0.1)
}

func TestAVectorHasTheSameBitsInAnyCompany(t *testing.T) {
	var texts []string
	for i := range 70 {
		texts = append(texts, strings.Repeat("birds fly. ", i%11))
	}
	alone := openTiny(t, "tiny-bert", godwit.Threads(1))
	for i, got := range embed(t, openTiny(t, "tiny-bert", godwit.Threads(3)), texts) {
		if !slices.Equal(got.Vector, embed(t, alone, texts[i:i+1])[0].Vector) || got.Text != i {
			t.Errorf("text %d has other bits alone", i)
		}
	}
}

func TestALongTextIsRefusedOrChunked(t *testing.T) {
	model, reranker := openTiny(t, "tiny-bert"), openTiny(t, "tiny-reranker")
	text := strings.Repeat("The tide goes out, and birds walk over the crème. ", 30) + strings.Repeat("x", 99) + strings.Repeat("鸟", 70)
	_, err := model.Embed(t.Context(), []string{"short", text})
	if wantError(t, err, "text 2", "64"); !errors.As(err, new(*godwit.TooLongError)) {
		t.Errorf("got %v", err)
	}
	chunks, end := embed(t, model, []string{text, "short"}, godwit.Chunked()), 0
	for _, c := range chunks[:len(chunks)-1] {
		own := text[c.Start:c.End]
		if c.Tokens > 64 || c.Text != 0 || strings.TrimSpace(text[end:max(end, c.Start)]) != "" {
			t.Fatalf("after byte %d comes %+v", end, c)
		}
		if end = c.End; !strings.Contains(own, "x") && !strings.Contains(own, "鸟") &&
			(!strings.HasSuffix(own, ".") || !slices.Equal(c.Vector, embed(t, model, []string{own})[0].Vector)) {
			t.Errorf("%q is not whole sentences, or has another vector alone", own)
		}
	}
	if end != len(text) || chunks[len(chunks)-1].Text != 1 {
		t.Errorf("the chunks end at %d of %d", end, len(text))
	}
	_, err = reranker.Rerank(t.Context(), "birds", []string{text})
	wantError(t, err, "text 1", "128")
	_, err = reranker.Rerank(t.Context(), text, []string{"birds"}, godwit.Truncated())
	wantError(t, err, "query")
	if scores, err := reranker.Rerank(t.Context(), "birds", []string{text, "short"}, godwit.Chunked()); err != nil || len(scores) != 2 {
		t.Errorf("got %v, %v", scores, err)
	}
}

func TestEmbeddingFailsClearly(t *testing.T) {
	model := openTiny(t, "tiny-bert")
	_, err := openTiny(t, "tiny-llama").Embed(t.Context(), []string{"a"})
	wantError(t, err, "needs an embedding model")
	_, err = godwit.Collect(model.Generate(t.Context(), "a"))
	wantError(t, err, "needs a text model")
	_, err = openEdited(t, "tiny-bert", func(f *gguf.File) { copy(tensorOf(f, "blk.0.ffn_up.bias").Data, "\xff\xff\xff\x7f") }).Embed(t.Context(), []string{"a"})
	wantError(t, err, "NaN")
	_, err = godwit.OpenBytes(t.Context(), edited(t, "tiny-reranker", func(f *gguf.File) {
		f.Tensors = slices.DeleteFunc(f.Tensors, func(t *gguf.Tensor) bool { return t.Name == "cls.weight" })
	}))
	wantError(t, err, "lacks its pooler")

	cancelled, cancel := context.WithCancel(t.Context())
	if cancel(); !errors.Is(second(model.Embed(cancelled, []string{"a"})), context.Canceled) {
		t.Error("a cancelled call went on")
	}
	done := make(chan error)
	go func() { done <- second(model.Embed(t.Context(), slices.Repeat([]string{"birds fly"}, 20_000))) }()
	if check(t, model.Close()); !errors.Is(<-done, godwit.ErrClosed) {
		t.Error("a call outlived Close")
	}
}

func second(_ []godwit.Embedding, err error) error { return err }
