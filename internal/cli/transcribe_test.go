package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/testenv"
)

func speechSession(t *testing.T) (s session, model, audio string) {
	s = newSession(t)
	s.stdin = string(testenv.WAV(testenv.Babble(3)))
	return s, testenv.Testdata(t, "tiny-whisper-q5_1.bin"), writeTemp(t, s.stdin)
}

func TestEveryWayToGiveAudio(t *testing.T) {
	s, model, audio := speechSession(t)
	want := callJSON[godwit.Transcript](s, "run", model, audio, "-l", "de", "--word-times")
	if want.Language != "de" || len(want.Segments) == 0 || len(want.Segments[0].Words) == 0 {
		t.Fatalf("got %+v", want)
	}
	for _, args := range [][]string{nil, {"-"}, {"-f", audio}} {
		got := s.call(append([]string{"run", "-l", "de", "-m", model}, args...)...)
		if first := strings.Join(strings.Fields(want.Segments[0].Text), " "); got.status != 0 || !strings.HasPrefix(got.stdout, first+"\n") {
			t.Errorf("%v: got %+v, want %q", args, got, want.Text)
		}
	}
}

func TestOneBadInputAmongMany(t *testing.T) {
	s, model, audio := speechSession(t)
	missing := filepath.Join(t.TempDir(), "missing.wav")
	got := s.call("run", model, audio, missing, audio, "--json")
	var lines []struct{ File, Text, Error string }
	if err := json.Unmarshal([]byte("["+strings.ReplaceAll(strings.TrimSpace(got.stdout), "\n", ",")+"]"), &lines); err != nil || len(lines) != 3 {
		t.Fatalf("%v: %+v", err, got)
	}
	if got.status != 1 || !strings.Contains(got.stderr, missing) || lines[1].File != missing || lines[1].Error == "" || lines[2].Text == "" || lines[0] != lines[2] {
		t.Errorf("got %+v", got)
	}
}

func TestTranscriptFiles(t *testing.T) {
	s, model, audio := speechSession(t)
	dir := t.TempDir()
	subtitles, link := filepath.Join(dir, "talk.srt"), filepath.Join(dir, "link")
	content := func(path string) string {
		data, _ := os.ReadFile(path)
		return string(data)
	}
	if got := s.call("run", model, audio, "-o", subtitles); got.status != 0 || got.stdout != "" || !strings.HasPrefix(content(subtitles), "1\n00:00:") {
		t.Errorf("got %+v and %q", got, content(subtitles))
	}
	if got := s.call("run", model, audio, "-", "--format", "VTT", "-o", dir+"/new/"); got.status != 0 ||
		!strings.HasPrefix(content(dir+"/new/file.vtt"), "WEBVTT") || content(dir+"/new/file.vtt") != content(dir+"/new/stdin.vtt") {
		t.Errorf("got %+v", got)
	}
	if err := os.Link(audio, link); err != nil {
		t.Fatal(err)
	}
	before := content(subtitles)
	for want, args := range map[string][]string{
		"--force replaces it": {audio, "-o", subtitles},
		"is the input":        {audio, "-o", link, "--force"},
		"nothing.wav":         {"nothing.wav", "-o", subtitles, "--force"},
	} {
		got := s.call(append([]string{"run", model}, args...)...)
		if got.status != 1 || !strings.Contains(got.stderr, want) || content(subtitles) != before || content(audio) != s.stdin {
			t.Errorf("%v: got %+v, want %q", args, got, want)
		}
	}
}

func TestWrongSpeechCalls(t *testing.T) {
	s, model, audio := speechSession(t)
	for want, args := range map[string][]string{
		"--temp is for text models":        {model, audio, "--temp", "0"},
		"--translate is for speech models": {testenv.Testdata(t, "tiny-llama"), "Hello", "--translate"},
		"use --format srt":                 {model, audio, "-osrt"},
		"use --beam-size":                  {model, audio, "-bs", "1"},
		`format "lrc" is unknown`:          {model, audio, "--format", "lrc"},
		`language "xx" is unknown`:         {model, audio, "-l", "xx"},
		"the beam size is 0":               {model, audio, "--beam-size", "0"},
		"different outputs":                {model, audio, "--json", "--format", "srt"},
		"--word-times needs":               {model, audio, "--word-times", "--format", "txt"},
		"need a file each":                 {model, audio, audio, "--format", "srt"},
		"would both be written":            {model, audio, audio, "-o", t.TempDir()},
		"stdin can be read only once":      {model, "-", "-"},
	} {
		if got := s.call(append([]string{"run"}, args...)...); got.status != 2 || got.stdout != "" || !strings.Contains(got.stderr, want) {
			t.Errorf("%v: got %+v, want %q", args, got, want)
		}
	}
}

func TestLongAudioHasAProgressBar(t *testing.T) {
	_, model, _ := speechSession(t)
	for seconds, want := range map[int]bool{20: false, 90: true} {
		var stdout, stderr strings.Builder
		audio := strings.NewReader(string(testenv.WAV(make([]float32, 16000*seconds))))
		c := &console{stdin: audio, stdout: &stdout, stderr: &stderr, showsProgress: true, interrupts: &interrupts{}}
		if status := c.run(t.Context(), []string{"run", model}); status != 0 || stdout.Len() > 0 || strings.Contains(stderr.String(), "/90") != want {
			t.Errorf("%d s: got %d, %q and %q", seconds, status, &stdout, &stderr)
		}
	}
}
