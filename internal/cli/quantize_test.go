package cli

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/godwit/godwit/internal/testenv"
)

func TestQuantizeThenRun(t *testing.T) {
	s, model, out := newSession(t), testenv.Testdata(t, "tiny-llama"), filepath.Join(t.TempDir(), "out.gguf.zst")
	got := s.call("quantize", "-t", "1", model, out, "q4_k_m")
	report := regexp.MustCompile(`(?s)blk\.1\.ffn_up\.weight .* -> Q5_0 .* don't fit Q4_K.*bits per weight +6\.\d\d\n.*fallbacks +15\n`)
	if got.status != 0 || !report.MatchString(got.stdout) {
		t.Fatalf("got %+v", got)
	}
	want := s.call("run", "--temp", "0", "-n", "8", "--type", "Q4_K_M", model, "Hi")
	if got := s.call("run", "--temp", "0", "-n", "8", out, "Hi"); got.status != 0 || got.stdout != want.stdout {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := s.call("quantize", "--dry-run", "--tensor-type", "attn_(q|k)=f16", model, "Q8_0"); strings.Count(got.stdout, "-> F16") != 4 {
		t.Errorf("got %+v", got)
	}
}

func TestQuantizeRefusals(t *testing.T) {
	s, model, old := newSession(t), testenv.Testdata(t, "tiny-llama"), writeTemp(t, "old")
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{model, old}, 2, "want MODEL OUT TYPE"},
		{[]string{model, old, "Q9"}, 2, "supported: F32"},
		{[]string{"--tensor-type", "ffn", model, old, "Q4_0"}, 2, "want RE=TYPE"},
		{[]string{"--calibrate", "text.txt", model, old, "Q4_0"}, 2, "--calibrate=TEXTFILE"},
		{[]string{model, old, "Q4_0"}, 1, "--force"},
		{[]string{"--force", "--calibrate=" + old, model, old, "Q4_0"}, 1, "is the input"},
		{[]string{"--force", "--calibrate=" + writeTemp(t, ""), model, old, "Q4_0"}, 1, "is empty"},
	} {
		if got := s.call(append([]string{"quantize"}, c.args...)...); got.status != c.status || got.stdout != "" || !strings.Contains(got.stderr, c.want) {
			t.Errorf("%v: got %+v, want %d and %q", c.args, got, c.status, c.want)
		}
	}
}

func TestQuantizeWithCalibration(t *testing.T) {
	s, model, out := newSession(t), testenv.Testdata(t, "tiny-gpt2"), filepath.Join(t.TempDir(), "out.gguf.zst")
	got := s.call("quantize", "--calibrate", "--calibrate-tokens", "2048", model, out, "Q4_0")
	if got.status != 0 || !regexp.MustCompile(`KL divergence +0\.\d+ from the source, on 256 tokens`).MatchString(got.stdout) {
		t.Errorf("got %+v", got)
	}
	if got := s.call("quantize", "--calibrate-tokens", "2048", model, out, "Q4_0"); got.status != 2 {
		t.Errorf("got %+v", got)
	}
}
