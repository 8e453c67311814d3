package godwit_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/quant"
	"github.com/godwit/godwit/quantize"
)

const sampleRate = 16000

func transcribe(t testing.TB, model *godwit.Model, samples []float32, options ...godwit.TranscribeOption) *godwit.Transcript {
	t.Helper()
	transcript, err := model.TranscribeSamples(t.Context(), samples, sampleRate, options...)
	check(t, err)
	return transcript
}

// checkTimes wants segments and their words in order and within the audio, and the words to spell the text.
func checkTimes(t *testing.T, transcript *godwit.Transcript, seconds float64) {
	t.Helper()
	last := 0.0
	for _, s := range transcript.Segments {
		text, times := "", []float64{last, s.Start}
		for _, word := range s.Words {
			text, times = text+word.Text, append(times, word.Start, word.End)
		}
		if last = s.End; !slices.IsSorted(append(times, s.End, seconds)) || s.Words != nil && text != s.Text {
			t.Errorf("after %g of %g s: %+v", times[0], seconds, s)
		}
	}
	if len(transcript.Segments) == 0 {
		t.Error("there are no segments")
	}
}

func TestTranscriptIsTheSameHoweverItRuns(t *testing.T) {
	samples := testenv.Babble(70)
	want := transcribe(t, openTiny(t, "tiny-whisper", godwit.Threads(1)), samples, godwit.WordTimes())
	checkTimes(t, want, 70)
	model := openTiny(t, "tiny-whisper", godwit.Threads(3), godwit.BatchSize(1))
	piped, err := model.Transcribe(t.Context(), iotest.HalfReader(bytes.NewReader(testenv.WAV(samples))), godwit.WordTimes())
	if check(t, err); !reflect.DeepEqual(piped, want) {
		t.Errorf("got %+v, want %+v", piped, want)
	}
	if plain := transcribe(t, model, samples); plain.Text != want.Text {
		t.Errorf("without word times the text is %q, not %q", plain.Text, want.Text)
	}
}

func TestConcurrentTranscriptionsDontChangeEachOther(t *testing.T) {
	model := openTiny(t, "tiny-whisper")
	run := func(i int) (*godwit.Transcript, error) { // more beams in all than one pass takes
		return model.TranscribeSamples(t.Context(), testenv.Babble(float64(2+i)), sampleRate, godwit.BeamSize(16-i%2*15), godwit.WordTimes())
	}
	var calls sync.WaitGroup
	got, errs := make([]*godwit.Transcript, 9), make([]error, 9)
	for i := range got {
		calls.Go(func() { got[i], errs[i] = run(i) })
	}
	calls.Wait()
	for i := range got {
		want, err := run(i)
		if check(t, errors.Join(err, errs[i])); !reflect.DeepEqual(got[i], want) || want.Text == "" {
			t.Errorf("call %d: got %+v, want %+v", i, got[i], want)
		}
	}
}

// livePipe gives the start of a long recording, and then nothing until the test ends.
func livePipe(t *testing.T, seconds int) io.Reader {
	r, w := io.Pipe()
	go func() { _, _ = w.Write(testenv.WAV(testenv.Babble(float64(seconds + 1)))[:4*sampleRate*seconds]) }()
	t.Cleanup(func() { check(t, w.Close()) })
	return r
}

func TestSegmentsStreamUntilCancelledOrClosed(t *testing.T) {
	for _, want := range []error{context.Canceled, godwit.ErrClosed} {
		model := openTiny(t, "tiny-whisper")
		ctx, cancel := context.WithCancel(t.Context())
		var segments int
		var last error
		for _, last = range model.Segments(ctx, livePipe(t, 33)) {
			if segments++; want == context.Canceled {
				cancel()
			} else {
				check(t, model.Close())
			}
		}
		if cancel(); segments < 2 || last != want {
			t.Errorf("got %d results that end with %v, want segments and then %v", segments, last, want)
		}
	}
}

func TestCloseDuringTranscriptions(t *testing.T) {
	model, samples := openTiny(t, "tiny-whisper"), testenv.Babble(40)
	var calls, started sync.WaitGroup
	for range 3 {
		started.Add(1)
		calls.Go(func() {
			report := sync.OnceFunc(started.Done)
			defer report()
			var err error
			for err == nil {
				_, err = model.TranscribeSamples(t.Context(), samples, sampleRate, godwit.OnTranscribed(func(_, _ float64) { report() }))
			}
			if err != godwit.ErrClosed {
				t.Errorf("got %v", err)
			}
		})
	}
	started.Wait()
	check(t, model.Close())
	calls.Wait()
}

func TestDamagedAudioKeepsWhatCameBefore(t *testing.T) {
	model, broken := openTiny(t, "tiny-whisper"), errors.New("the disk failed")
	start := testenv.WAV(testenv.Babble(20))[:4*sampleRate*10]
	got, err := model.Transcribe(t.Context(), io.MultiReader(bytes.NewReader(start), iotest.ErrReader(broken)))
	if !errors.Is(err, broken) {
		t.Errorf("got the error %v", err)
	}
	checkTimes(t, got, 10)
}

func TestMemoryDoesNotGrowWithDuration(t *testing.T) {
	model, minute := openTiny(t, "tiny-whisper"), testenv.WAV(testenv.Babble(60))
	parts := []io.Reader{bytes.NewReader(minute[:40]), strings.NewReader("\xff\xff\xff\xff")} // an unknown length
	for range 8 {
		parts = append(parts, bytes.NewReader(minute[44:]))
	}
	var heaps []uint64
	var reached float64
	measure := godwit.OnTranscribed(func(done, _ float64) {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		heaps, reached = append(heaps, stats.HeapAlloc), done
	})
	for _, err := range model.Segments(t.Context(), io.MultiReader(parts...), measure, godwit.BeamSize(1), godwit.NoFallback()) {
		check(t, err)
	}
	if growth := int64(slices.Max(heaps) - heaps[0]); growth > 6<<20 || reached != 480 { // all the samples are 30 MB
		t.Errorf("the heap grew by %d bytes over %g s", growth, reached)
	}
}

func TestACallForTheOtherKindIsRefused(t *testing.T) {
	speech, text := openTiny(t, "tiny-whisper"), openTiny(t, "tiny-llama")
	if info := speech.Info(); info.Kind != godwit.KindSpeech || info.Layers != 2 || info.Width != 32 || text.Info().Kind != godwit.KindText {
		t.Errorf("got %+v and %+v", info, text.Info())
	}
	_, err := text.TranscribeSamples(t.Context(), testenv.Babble(1), sampleRate)
	wantError(t, err, "this is a text model")
	_, err = godwit.Collect(speech.Generate(t.Context(), "Hello"))
	wantError(t, err, "this is a speech model")
	_, err = godwit.Collect(speech.Chat(t.Context(), []godwit.Message{{Role: "user", Content: "Hello"}}))
	wantError(t, err, "this is a speech model")
	_, err = speech.Score(t.Context(), "Hello", godwit.ScoreOptions{})
	wantError(t, err, "this is a speech model")
	_, err = text.Score(t.Context(), strings.Repeat("Hello there", 9), godwit.ScoreOptions{Base: speech, ChunkTokens: 8})
	wantError(t, err, "base model")
}

func TestBadTranscriptionsAreRefused(t *testing.T) {
	model := openTiny(t, "tiny-whisper")
	for want, option := range map[string]godwit.TranscribeOption{
		`language "Klingon" is unknown`: godwit.Language("Klingon"),
		`language "yue" is unknown`:     godwit.Language("yue"),
		"the beam size is 0":            godwit.BeamSize(0),
		"the beam size is 17":           godwit.BeamSize(17),
		"tokens, and the model takes":   godwit.InitialPrompt(strings.Repeat("qz ", 80)),
		"bytes, and the model takes":    godwit.InitialPrompt(strings.Repeat("q", 1<<20)),
	} {
		_, err := model.TranscribeSamples(t.Context(), testenv.Babble(1), sampleRate, option)
		wantError(t, err, want)
	}
	_, err := model.TranscribeSamples(t.Context(), nil, sampleRate)
	wantError(t, err, "no samples")
	_, err = model.Transcribe(t.Context(), nil)
	wantError(t, err, "nil")
	for _, name := range []string{"ES", "Spanish", "es-MX"} {
		if got := transcribe(t, model, testenv.Babble(1), godwit.Language(name)).Language; got != "es" {
			t.Errorf("%s is %q", name, got)
		}
	}
}

func TestBadWhisperFilesAreRefused(t *testing.T) {
	for want, change := range map[string]func(*gguf.File){
		"encoder.context_length is 750":   setKey("whisper.encoder.context_length", uint32(750)),
		"decoder.attention.head_count is": setKey("whisper.decoder.attention.head_count", uint32(4)),
		"enc.blk.1":                       setKey("whisper.encoder.block_count", uint32(1)),
		"enc.conv1.weight has the shape":  setKey("whisper.encoder.mels_count", uint32(80)),
		"alignment_heads must be": func(f *gguf.File) {
			f.Metadata.Set("whisper.decoder.alignment_heads", gguf.ArrayOf([]int32{2, 0}))
		},
		"the vocabulary is not Whisper's": func(f *gguf.File) {
			tokens, _ := f.Metadata.Strings("tokenizer.ggml.tokens")
			tokens[slices.Index(tokens, "<|translate|>")] = "<|other|>"
			f.Metadata.Set("tokenizer.ggml.tokens", gguf.ArrayOf(tokens))
		},
	} {
		_, err := godwit.OpenBytes(t.Context(), edited(t, "tiny-whisper", change))
		wantError(t, err, want)
	}
}

func TestNaNWeightsGiveNoTranscript(t *testing.T) {
	for _, name := range []string{"enc.conv1.bias", "enc.blk.1.ffn_up.bias", "blk.1.cross_attn_v.bias"} {
		model := openEdited(t, "tiny-whisper", func(f *gguf.File) { copy(tensorOf(f, name).Data, "\xff\xff\xff\x7f") })
		got, err := model.TranscribeSamples(t.Context(), testenv.Babble(1), sampleRate)
		if wantError(t, err, "NaN"); got.Text != "" {
			t.Errorf("%s: got %q", name, got.Text)
		}
	}
}

// whisper.cpp's tools made the .bin file from the checkpoint, so a wrong name or order shows in the weights.
func TestBinHasTheCheckpointsWeights(t *testing.T) {
	bin, dir := testenv.Testdata(t, "tiny-whisper-q5_1.bin"), t.TempDir()
	expand := func(from, name string) *gguf.File {
		_, err := quantize.File(t.Context(), from, filepath.Join(dir, name), "F32", quantize.Options{AllowRequantize: true})
		check(t, err)
		file, err := gguf.Open(filepath.Join(dir, name))
		check(t, err)
		t.Cleanup(func() { check(t, file.Close()) })
		return file
	}
	got, want := expand(bin, "bin.gguf"), expand(testenv.Testdata(t, "tiny-whisper"), "checkpoint.gguf")
	for _, tensor := range want.Tensors {
		a, b := floatsOf(t, tensorOf(got, tensor.Name)), floatsOf(t, tensor)
		var wrong, total float64
		for i := range b {
			wrong, total = wrong+math.Pow(float64(a[i]-b[i]), 2), total+math.Pow(float64(b[i]), 2)
		}
		if !(wrong/total < 0.01) {
			t.Errorf("%s differs by %.2g", tensor.Name, wrong/total)
		}
	}
}

func TestBinAndItsGGUFSayTheSame(t *testing.T) {
	bin, converted := testenv.Testdata(t, "tiny-whisper-q5_1.bin"), filepath.Join(t.TempDir(), "model.gguf")
	_, err := quantize.File(t.Context(), bin, converted, "Q5_1", quantize.Options{Pure: true})
	check(t, err)
	data, err := os.ReadFile(bin)
	check(t, err)
	shifted, err := godwit.OpenBytes(t.Context(), append([]byte{0}, data...)[1:])
	check(t, err)
	defer func() { check(t, shifted.Close()) }()
	options := []godwit.TranscribeOption{godwit.WordTimes(), godwit.InitialPrompt("The godwit")}
	want := transcribe(t, open(t, bin), testenv.Babble(5), options...)
	checkTimes(t, want, 5)
	for _, model := range []*godwit.Model{open(t, converted), shifted} {
		if got := transcribe(t, model, testenv.Babble(5), options...); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func floatsOf(t *testing.T, tensor *gguf.Tensor) []float32 {
	values := make([]float32, len(tensor.Data)/tensor.Type.BlockBytes()*tensor.Type.BlockSize())
	check(t, quant.Decode(tensor.Type, values, tensor.Data))
	return values
}

func TestAudioOfAnyLength(t *testing.T) {
	model, babble := openTiny(t, "tiny-whisper"), testenv.Babble(31)
	for _, samples := range []int{1, 199, 321, 3000, 30*sampleRate - 1, 30 * sampleRate, 30*sampleRate + 1, 30*sampleRate + 201} {
		var reached float64
		got := transcribe(t, model, babble[:samples], godwit.WordTimes(), godwit.OnTranscribed(func(done, _ float64) { reached = done }))
		if seconds := float64(samples) / sampleRate; reached != seconds {
			t.Errorf("%d samples ended at %g s", samples, reached)
		} else if got.Text != "" {
			checkTimes(t, got, seconds)
		}
	}
}
