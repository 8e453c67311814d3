package audio

import (
	"bytes"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/godwit/godwit/internal/testenv"
)

// ffmpegPath is found before any test hides it.
var ffmpegPath, ffmpegErr = exec.LookPath("ffmpeg")

func hideFFmpeg(t testing.TB) { t.Setenv("PATH", "") }

// runFFmpeg writes a file of the given name and returns its path.
func runFFmpeg(t testing.TB, input, options, name string) string {
	t.Helper()
	if ffmpegErr != nil {
		testenv.Missing(t, ffmpegErr)
	}
	path := filepath.Join(t.TempDir(), name)
	args := append([]string{"-nostdin", "-v", "error"}, strings.Fields(options)...)
	for i, arg := range args {
		if arg == "INPUT" {
			args[i] = input
		}
	}
	if output, err := exec.Command(ffmpegPath, append(args, path)...).CombinedOutput(); err != nil {
		t.Fatalf("ffmpeg %s: %v: %s", options, err, output)
	}
	return path
}

// stereo makes the two sides differ, and adds noise so that every band is in use.
const stereo = `-filter_complex aresample=48000,aeval=val(0)*0.7+0.02*(random(0)-0.5)|val(0)*0.3+0.1*sin(2*PI*(300+200*t)*t):c=stereo,aformat=channel_layouts=stereo `

// encode returns 3 s of real speech in the format that the options and the name ask for.
func encode(t testing.TB, options, name string) []byte {
	t.Helper()
	return readFile(t, runFFmpeg(t, testenv.Shared(t, "audio/jfk.wav"), "-t 3 -i INPUT "+options, name))
}

// decodeWithFFmpeg returns ffmpeg's own decoding, brought to SampleRate by our resampler.
func decodeWithFFmpeg(t testing.TB, file []byte, decoder string) [][]float32 {
	t.Helper()
	return mustRead(t, readFile(t, runFFmpeg(t, writeFile(t, "in", file), decoder+" -i INPUT -c:a pcm_f32le", "out.wav")), true)
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func writeFile(t testing.TB, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func openFile(t testing.TB, name string, data []byte) *os.File {
	t.Helper()
	file, err := os.Open(writeFile(t, name, data))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// piped hides that data could seek.
func piped(data []byte) io.Reader { return struct{ io.Reader }{bytes.NewReader(data)} }

// drain returns all of each track, and what came before an error.
func drain(r *Reader, err error) ([][]float32, error) {
	if err != nil {
		return nil, err
	}
	defer r.Close()
	tracks := make([][]float32, r.Tracks())
	for {
		run, err := r.Next()
		if err == io.EOF {
			return tracks, nil
		} else if err != nil {
			return tracks, err
		}
		for i := range run {
			tracks[i] = append(tracks[i], run[i]...)
		}
	}
}

func mustRead(t testing.TB, file []byte, split bool) [][]float32 {
	t.Helper()
	tracks, err := drain(Open(t.Context(), bytes.NewReader(file), split))
	if err != nil {
		t.Fatal(err)
	}
	return tracks
}

func convertSamples(t testing.TB, samples []float32, rate, channels int) []float32 {
	t.Helper()
	tracks, err := drain(FromSamples(t.Context(), samples, rate, channels, false))
	if err != nil {
		t.Fatal(err)
	}
	return tracks[0]
}

func speech(t testing.TB) []float32 {
	return mustRead(t, readFile(t, testenv.Shared(t, "audio/jfk.wav")), false)[0]
}

func synthesize(seconds float64, rate int, wave func(t float64) float64) []float32 {
	samples := make([]float32, int(math.Round(seconds*float64(rate))))
	for i := range samples {
		samples[i] = float32(wave(float64(i) / float64(rate)))
	}
	return samples
}

func sine(hertz float64) func(t float64) float64 {
	return func(t float64) float64 { return math.Sin(2 * math.Pi * hertz * t) }
}

func power(x []float32) (mean float64) {
	for _, v := range x {
		mean += float64(v) * float64(v) / float64(len(x))
	}
	return mean
}

// agreement returns how many decibels the difference lies below want.
func agreement(got, want []float32) float64 {
	difference := make([]float32, min(len(got), len(want)))
	for i := range difference {
		difference[i] = got[i] - want[i]
	}
	if power(difference) == 0 {
		return math.Inf(1)
	}
	return 10 * math.Log10(power(want)/power(difference))
}

// checkTracks allows got to be longer by slack samples.
func checkTracks(t *testing.T, got, want [][]float32, decibels float64, slack int) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d tracks, want %d", len(got), len(want))
	}
	for c := range want {
		if extra := len(got[c]) - len(want[c]); extra < 0 || extra > slack {
			t.Errorf("track %d has %d samples, want %d", c, len(got[c]), len(want[c]))
		}
		if db := agreement(got[c], want[c]); !(db >= decibels) {
			t.Errorf("track %d agrees to %.1f dB, want %.0f", c, db, decibels)
		}
	}
}

func checkError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}
