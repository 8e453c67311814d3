package audio

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/godwit/godwit/internal/testenv"
)

// endlessWAV is the header of a live recording.
func endlessWAV(channels, rate int) []byte {
	return riff(formatChunk(wavInteger, channels, rate, 2*channels, 16), sized("data", 1<<32-1))
}

// promptly fails the test if f hangs. The limit is far beyond any fair wait.
func promptly(t *testing.T, f func()) {
	t.Helper()
	hung := time.AfterFunc(20*time.Second, func() { panic(t.Name() + " hangs") })
	defer hung.Stop()
	f()
}

func TestLivePipeGivesSamplesBeforeItEnds(t *testing.T) {
	for name, options := range map[string]string{
		"a.wav": "-ar 44100", "a.mp3": "-ar 44100", "a.flac": "", "a.opus": "", "8k.mp3": "-ar 8000 -af apad=whole_dur=40", "a.webm": "-af apad=whole_dur=40",
	} {
		t.Run(name, func(t *testing.T) {
			file := encode(t, options, name)
			source, sink := io.Pipe()
			defer func() { _ = sink.Close() }()
			go func() { _, _ = sink.Write(file[:len(file)-10]) }()
			promptly(t, func() {
				r, err := Open(t.Context(), source, false)
				for count := 0; err == nil && count < SampleRate*3/2; count += runLength {
					_, err = r.Next()
				}
				if err != nil {
					t.Fatal(err)
				}
				r.Close()
			})
		})
	}
}

func TestCancelWhileBlocked(t *testing.T) {
	for name, sent := range map[string][]byte{
		"before the header": nil,
		"in the samples":    slices.Concat(endlessWAV(1, 8000), make([]byte, 100)),
		"while spooling":    slices.Concat([]byte("\x00\x00\x00\x20ftypM4A "), make([]byte, 100)),
		"in ffmpeg":         slices.Concat([]byte("#!AMR\n"), make([]byte, 100)),
	} {
		t.Run(name, func(t *testing.T) {
			if ffmpegErr != nil {
				testenv.Missing(t, ffmpegErr)
			}
			source, sink, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _, _ = source.Close(), sink.Close() }()
			if _, err := sink.Write(sent); err != nil {
				t.Fatal(err)
			}
			before := runtime.NumGoroutine()
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			promptly(t, func() {
				if _, err := drain(Open(ctx, source, false)); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("got %v", err)
				}
				if runtime.GOOS == "windows" {
					return // its pipes have no deadlines
				}
				for runtime.NumGoroutine() > before {
					time.Sleep(time.Millisecond)
				}
				_, _ = sink.WriteString("x")
				if n, err := source.Read(make([]byte, 8)); n != 1 || err != nil {
					t.Errorf("the pipe is no longer the caller's: read %d bytes, %v", n, err)
				}
			})
		})
	}
}

func TestFailedReadIsNotTheEnd(t *testing.T) {
	for _, name := range []string{"a.wav", "a.mp3", "a.flac", "a.opus", "a.aiff", "a.m4a"} {
		file := encode(t, "", name)
		for _, cause := range []error{errors.New("the disk failed"), io.ErrUnexpectedEOF} {
			source := io.MultiReader(bytes.NewReader(file[:len(file)/2]), iotest.ErrReader(cause))
			if _, err := drain(Open(t.Context(), source, false)); !errors.Is(err, cause) {
				t.Errorf("%s: got %v, want %v", name, err, cause)
			}
		}
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestAnHourTakesNoMoreMemoryAndDoesNotDrift(t *testing.T) {
	const rate, seconds = 11025, 3600
	r, err := Open(t.Context(), io.MultiReader(bytes.NewReader(endlessWAV(2, rate)), io.LimitReader(zeros{}, 4*rate*seconds)), false)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	start, count := heap(), 0
	for run, err := r.Next(); err != io.EOF; run, err = r.Next() {
		if err != nil {
			t.Fatal(err)
		}
		if count += len(run[0]); count%(600*SampleRate) == 0 && heap()-start > 16<<20 {
			t.Fatalf("the heap has grown by %d bytes after %d samples", heap()-start, count)
		}
	}
	if count != seconds*SampleRate || !r.Ready() {
		t.Errorf("got %d samples, want %d", count, seconds*SampleRate)
	}
}

func TestBadArguments(t *testing.T) {
	_, err := Open(t.Context(), nil, false)
	checkError(t, err, "nil")
	_, err = FromSamples(t.Context(), make([]float32, 3), 8000, 2, false)
	checkError(t, err, "3 samples don't divide into 2 channels")
	_, err = FromSamples(t.Context(), make([]float32, 3), 0, 1, false)
	checkError(t, err, "sample rate of 0 Hz")
	_, err = drain(FromSamples(t.Context(), nil, 8000, 1, false))
	checkError(t, err, "no samples")
	folder, err := os.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = folder.Close() }()
	_, err = Open(t.Context(), folder, false)
	checkError(t, err, "reading the audio")
}
