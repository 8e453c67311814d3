package speech

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/convert"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/sampler"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tinyWindow returns the tiny model's window over the recorded features, after any changes to its file.
func tinyWindow(t *testing.T, changes ...func(*gguf.File)) *window {
	var data bytes.Buffer
	check(t, convert.Checkpoint(t.Context(), testenv.Testdata(t, "tiny-whisper"), convert.F32, &data, nil))
	file, err := gguf.FromBytes(data.Bytes())
	check(t, err)
	for _, change := range changes {
		change(file)
	}
	backend, err := cpu.New(0)
	check(t, err)
	t.Cleanup(func() { check(t, backend.Close()) })
	network, err := models.Load(t.Context(), file, backend)
	check(t, err)
	e, err := New(backend, network, file.Metadata, 1)
	check(t, err)
	w := &window{Engine: e}
	check(t, w.encode(t.Context(), testenv.WhisperFeatures()))
	return w
}

type recordedSearch struct {
	Tokens      []int32
	MeanLogProb float64 `json:"mean_logprob"`
	NoSpeech    float64 `json:"no_speech"`
	Compression float64
	Language    string
}

type recording struct {
	Greedy, Beams, Prompted recordedSearch
	Prompt                  string
	PromptIDs               []int32 `json:"prompt_ids"`
	TokenStarts             []int   `json:"token_starts"`
}

func recorded(t *testing.T) (r recording) {
	data, err := os.ReadFile(testenv.Testdata(t, "tiny-whisper.json"))
	check(t, err)
	check(t, json.Unmarshal(data, &r))
	return r
}

func ids(tokens []sampler.LogProb) (ids []int32) {
	for _, token := range tokens {
		ids = append(ids, token.ID)
	}
	return ids
}

func TestSearchesMatchOpenAI(t *testing.T) {
	w, want := tinyWindow(t), recorded(t)
	language, err := w.detectLanguage(t.Context())
	if check(t, err); language != want.Greedy.Language {
		t.Errorf("detected %s, want %s", language, want.Greedy.Language)
	}
	if got := w.tokenizer.Encode(" " + want.Prompt[:len(want.Prompt)-1]); !slices.Equal(got, want.PromptIDs) {
		t.Errorf("the prompt is %v, want %v", got, want.PromptIDs)
	}
	for _, c := range []struct {
		options  Options
		previous []int32
		want     recordedSearch
	}{
		{Options{Beams: 1}, nil, want.Greedy},
		{Options{Beams: 5}, nil, want.Beams},
		{Options{Beams: 3, Translate: true}, want.PromptIDs[max(0, len(want.PromptIDs)-w.maxPrevious()):], want.Prompted},
	} {
		c.options.NoFallback = true
		got, err := w.read(t.Context(), c.previous, w.opening(c.want.Language, c.options.Translate), &c.options)
		if check(t, err); !slices.Equal(ids(got.tokens), c.want.Tokens) {
			t.Errorf("%d beams: got %v, want %v", c.options.Beams, ids(got.tokens), c.want.Tokens)
		}
		if !(math.Abs(got.meanLogProb()-c.want.MeanLogProb) < 5e-3 && math.Abs(w.noSpeech/c.want.NoSpeech-1) < 0.05) {
			t.Errorf("%d beams: the mean log-probability is %g and no-speech %g; want %+v", c.options.Beams, got.meanLogProb(), w.noSpeech, c.want)
		}
	}
}

func TestAlignmentMatchesOpenAI(t *testing.T) {
	w, want := tinyWindow(t), recorded(t)
	text := slices.DeleteFunc(want.Beams.Tokens, func(id int32) bool { return id >= w.vocabulary.End })
	got, err := w.align(t.Context(), w.opening("es", false), text, 1200)
	if check(t, err); !slices.Equal(got[:len(text)], want.TokenStarts) {
		t.Errorf("got %v, want %v", got, want.TokenStarts)
	}
}

// Without positions, the tiny model says one thing over and over.
func withoutPositions(file *gguf.File) {
	positions, _ := file.Tensor("position_embd.weight")
	clear(positions.Data)
	norm, _ := file.Tensor("output_norm.weight")
	for i := 0; i < len(norm.Data); i += 4 { // flatter logits, so that sampling can get out
		halved := math.Float32frombits(binary.LittleEndian.Uint32(norm.Data[i:])) / 2
		binary.LittleEndian.PutUint32(norm.Data[i:], math.Float32bits(halved))
	}
}

func TestALoopIsRetriedAndNeverPrompts(t *testing.T) {
	w := tinyWindow(t, withoutPositions)
	first, err := w.read(t.Context(), nil, w.opening("en", false), &Options{Beams: 1, NoFallback: true})
	if check(t, err); !first.loops {
		t.Fatalf("%v doesn't loop", ids(first.tokens))
	}
	track := &track{call: &call{window: w}, previous: []int32{1, 2, 3}}
	if track.remember([]Segment{{tokens: first.tokens}}, first.canPrompt()); len(track.previous) > 0 {
		t.Errorf("the next prompt is %v", track.previous)
	}
	retried, err := w.read(t.Context(), nil, w.opening("en", false), &Options{Beams: 1})
	if check(t, err); retried.loops || retried.temperature == 0 {
		t.Errorf("got %v at temperature %g", ids(retried.tokens), retried.temperature)
	}
	again, err := w.read(t.Context(), nil, w.opening("en", false), &Options{Beams: 1})
	if check(t, err); !slices.Equal(again.tokens, retried.tokens) {
		t.Errorf("a second run gave %v, and the first %v", again.tokens, retried.tokens)
	}
}

func TestSimilarSentencesAreNoLoop(t *testing.T) {
	w := tinyWindow(t, withoutPositions)
	const up, down = " To increase the audio volume from other participants.", " To decrease the audio volume from other participants."
	for text, want := range map[string]bool{up + up + down + down + up: false, down + up + up + up: true, strings.Repeat(up+down, 3): true} {
		var h hypothesis
		for _, id := range w.tokenizer.Encode(text) {
			h.tokens = append(h.tokens, sampler.LogProb{ID: id})
		}
		if compressionRatio(text) <= maxCompression || w.judge(h, 0).loops != want {
			t.Errorf("%q is judged wrongly", text)
		}
	}
}

func TestCompressionRatioIsNearZlibs(t *testing.T) {
	for text, want := range map[string]float64{ // from Python's zlib.compress
		"Yes.": 0.333,
		"And so my fellow Americans, ask not what your country can do for you, ask what you can do for your country.": 1.354,
		"Thank you. Thank you. Thank you. Thank you. Thank you.":                                                      2.455,
		"Please hold the line. Please hold the line. Please hold the line. Please hold the line.":                     2.636,
		"No, No, No, No, No, No, No, No, No, No, No, No, no.":                                                         2.833,
	} {
		if got := compressionRatio(text); !(math.Abs(got/want-1) < 0.08) {
			t.Errorf("%q: got %.2f, want %.2f", text, got, want)
		}
	}
}

func TestDrawFollowsTheTemperature(t *testing.T) {
	c := choices{10, slices.Repeat([]float32{banned}, 700)}
	c.logits[3], c.logits[600] = 1, 2
	best, random, scratch, rare := sampler.LogProb{ID: 610, LogProb: -0.3}, rand.New(rand.NewPCG(1, 2)), make([]float32, 700), 0
	for range 10000 {
		switch got := c.draw(best, 0.5, random, scratch); got {
		case sampler.LogProb{ID: 13, LogProb: -1.3}:
			rare++
		case best:
		default:
			t.Fatalf("drew %v", got)
		}
	}
	if want := 10000 / (1 + math.Exp(2)); math.Abs(float64(rare)-want) > 100 {
		t.Errorf("drew the rarer %d times, want about %.0f", rare, want)
	}
}
