package godwit_test

import (
	"bytes"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/audio"
	"github.com/godwit/godwit/internal/testenv"
)

const kennedySays = "and so my fellow americans ask not what your country can do for you ask what you can do for your country"

func spokenWords(text string) string {
	return strings.Join(regexp.MustCompile(`\pL+`).FindAllString(strings.ToLower(text), -1), " ")
}

func readSamples(t *testing.T, path string) (samples []float32) {
	data, err := os.ReadFile(path)
	if err != nil {
		testenv.Missing(t, err)
	}
	reader, err := audio.Open(t.Context(), bytes.NewReader(data), false)
	check(t, err)
	defer reader.Close()
	for run, err := reader.Next(); err != io.EOF; run, err = reader.Next() {
		check(t, err)
		samples = append(samples, run[0]...)
	}
	return samples
}

func kennedy(t *testing.T) []float32 { return readSamples(t, testenv.Shared(t, "audio/jfk.wav")) }

// telephone returns a recording from Debian's asterisk-core-sounds-en-wav or -es-wav.
func telephone(t *testing.T, voice, name string) []float32 {
	return readSamples(t, filepath.Join("/usr/share/asterisk/sounds", voice+"_f_Allison", name+".wav"))
}

func sound(seconds float64, wave func(t float64) float64) []float32 {
	samples := make([]float32, int(seconds*sampleRate))
	for i := range samples {
		samples[i] = float32(wave(float64(i) / sampleRate))
	}
	return samples
}

func silence(float64) float64 { return 0 }

// ringing is North America's: 440 and 480 Hz, for 2 s in every 6.
func ringing(t float64) float64 {
	if math.Mod(t, 6) >= 2 {
		return 0
	}
	return 0.1 * (math.Sin(2*math.Pi*440*t) + math.Sin(2*math.Pi*480*t))
}

func TestWhisperMatchesTransformers(t *testing.T) {
	for _, name := range []string{"whisper-tiny", "whisper-base"} {
		want := readJSON[struct{ Text string }](t, testenv.Shared(t, "reference/"+name+".json"))
		model := open(t, testenv.Checkpoint(t, "openai/"+name), godwit.Type("F16"))
		if got := transcribe(t, model, kennedy(t), godwit.BeamSize(1)); got.Text != strings.TrimSpace(want.Text) || got.Language != "en" {
			t.Errorf("%s: got %+v, want %q", name, got, want.Text)
		}
	}
}

func TestWhisperOnHardRecordings(t *testing.T) {
	model, speech := open(t, testenv.Checkpoint(t, "openai/whisper-base")), kennedy(t)
	wantWords := func(t *testing.T, got *godwit.Transcript, want string) {
		t.Helper()
		if spokenWords(got.Text) != want {
			t.Errorf("got %q, want %q", got.Text, want)
		}
	}

	t.Run("no speech gives no text", func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		for _, wave := range []func(float64) float64{silence, ringing, func(float64) float64 { return 0.003 * random.NormFloat64() }} {
			if got := transcribe(t, model, sound(60, wave)); len(got.Segments) > 0 || got.Text != "" {
				t.Errorf("got %+v", got)
			}
		}
	})
	t.Run("a half-second word", func(t *testing.T) {
		wantWords(t, transcribe(t, model, speech[sampleRate*58/10:sampleRate*64/10]), "country")
	})
	t.Run("quiet speech", func(t *testing.T) {
		wantWords(t, transcribe(t, model, sound(11, func(t float64) float64 { return float64(speech[int(t*sampleRate+0.5)]) / 200 })), kennedySays)
	})
	t.Run("a sentence across the 30 s mark", func(t *testing.T) {
		hello := telephone(t, "en_US", "conf-onlyperson")
		for _, start := range []float64{21, 23.7, 26, 28.4, 29.6} {
			before := slices.Concat(hello, sound(start, silence))[:int(start*sampleRate)]
			got := transcribe(t, model, slices.Concat(before, speech))
			wantWords(t, got, "you are currently the only person in this conference "+kennedySays)
		}
	})
	t.Run("times don't drift", func(t *testing.T) {
		got := transcribe(t, model, slices.Concat(speech, sound(1189, silence), speech), godwit.WordTimes(), godwit.BeamSize(1))
		checkTimes(t, got, 1211)
		var asks []float64
		for _, s := range got.Segments {
			for _, word := range s.Words {
				if spokenWords(word.Text) == "ask" {
					asks = append(asks, word.Start)
				}
			}
		}
		// The waveform shows the word starting after pauses at 3.3 and 8.2 s.
		if want := []float64{3.3, 8.2, 1203.3, 1208.2}; !slices.EqualFunc(asks, want, func(a, b float64) bool { return math.Abs(a-b) < 0.25 }) {
			t.Errorf(`"ask" starts at %v, want %v`, asks, want)
		}
	})
	t.Run("a subtitle starts with its speech", func(t *testing.T) {
		for _, pause := range []float64{0.8, 7} {
			got := transcribe(t, model, slices.Concat(sound(pause, silence), telephone(t, "en_US", "conf-onlyperson")))
			if checkTimes(t, got, pause+4); len(got.Segments) > 0 && math.Abs(got.Segments[0].Start-pause) > 0.2 {
				t.Errorf("after %g s of silence: %+v", pause, got.Segments)
			}
		}
	})
	t.Run("Spanish after ringing", func(t *testing.T) {
		call := slices.Concat(sound(36, ringing), telephone(t, "es_MX", "conf-onlyperson"))
		got := transcribe(t, model, call)
		if got.Language != "es" || !strings.Contains(got.Text, "persona") || got.Segments[0].Start < 35.5 {
			t.Errorf("got %+v", got)
		}
		if got := transcribe(t, model, call, godwit.Translate()); got.Language != "es" || !strings.Contains(got.Text, "person in the conference") {
			t.Errorf("translated: %+v", got)
		}
	})
	t.Run("two sides of a call", func(t *testing.T) {
		left, right := slices.Concat(speech, sound(25, silence), speech), slices.Concat(sound(20, silence), telephone(t, "es_MX", "conf-onlyperson"))
		got, err := model.Transcribe(t.Context(), bytes.NewReader(testenv.WAV(left, right)), godwit.SplitChannels())
		check(t, err)
		var turns []string
		for _, s := range got.Segments {
			turns = append(turns, string(rune('0'+s.Channel))+s.Language)
		}
		if !slices.Equal(slices.Compact(turns), []string{"1en", "2es", "1en"}) {
			t.Errorf("got %+v", got.Segments)
		}
		got, err = model.Transcribe(t.Context(), bytes.NewReader(testenv.WAV(sound(11, silence), speech)))
		check(t, err)
		wantWords(t, got, kennedySays)
	})
	t.Run("a prompt gives a name's spelling", func(t *testing.T) {
		name := telephone(t, "en_US", "demo-nogo")
		with, without := transcribe(t, model, name, godwit.InitialPrompt("We talked about Didgeeum.")), transcribe(t, model, name)
		if !strings.Contains(with.Text, "Didgeeum") || strings.Contains(without.Text, "Didgeeum") {
			t.Errorf("got %q with the prompt and %q without", with.Text, without.Text)
		}
	})
}
