package cli

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/hub/hubtest"
	"github.com/godwit/godwit/internal/testenv"
)

type outcome struct {
	status         int
	stdout, stderr string
}

// A session runs commands with a cache of its own.
type session struct {
	t        *testing.T
	stdin    string
	terminal bool
}

func newSession(t *testing.T) session {
	t.Setenv("GODWIT_CACHE", t.TempDir())
	return session{t: t}
}

func (s session) call(args ...string) outcome {
	var stdout, stderr strings.Builder
	c := &console{stdin: strings.NewReader(s.stdin), stdout: &stdout, stderr: &stderr, stdinIsTerminal: s.terminal, interrupts: &interrupts{}}
	return outcome{c.run(s.t.Context(), args), stdout.String(), stderr.String()}
}

func callJSON[T any](s session, args ...string) (value T) {
	s.t.Helper()
	got := s.call(append(args, "--json")...)
	if err := json.Unmarshal([]byte(got.stdout), &value); err != nil || got.status != 0 {
		s.t.Fatalf("%v: %+v, %v", args, got, err)
	}
	return value
}

func writeTemp(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestRunPrintsTransformersText(t *testing.T) {
	s := newSession(t)
	var want struct {
		Prompt     string
		GreedyText string `json:"greedy_text"`
	}
	data, err := os.ReadFile(testenv.Testdata(t, "tiny-gpt2.json"))
	if err := errors.Join(err, json.Unmarshal(data, &want)); err != nil {
		t.Fatal(err)
	}
	got := s.call("run", "--temp", "0", "-n24", "--type", "f32", testenv.Testdata(t, "tiny-gpt2"), want.Prompt)
	if got.status != 0 || got.stdout != strings.TrimSuffix(want.GreedyText, "\n")+"\n" || !strings.Contains(got.stderr, "length") {
		t.Errorf("got %+v, want %q", got, want.GreedyText)
	}
}

func TestEveryWayToGiveAPrompt(t *testing.T) {
	s, model := newSession(t), testenv.Testdata(t, "tiny-llama")
	const prompt = "-x é\r\n"
	s.stdin = "\ufeff" + prompt
	want := callJSON[godwit.Result](s, "run", "-n", "0", "-m", model, "-p", prompt).Prompt
	for _, args := range [][]string{nil, {"-f", "-"}, {"-f", writeTemp(t, prompt)}, {"-f", writeTemp(t, "\xff\xfe-\x00x\x00 \x00\xe9\x00\r\x00\n\x00")}} {
		if got := callJSON[godwit.Result](s, append([]string{"run", "-n", "0", model}, args...)...).Prompt; !slices.Equal(got, want) {
			t.Errorf("%v: got %v, want %v", args, got, want)
		}
	}
	raw := callJSON[godwit.Result](s, "run", "-n", "0", "--raw", model, "<|im_end|>").Prompt
	plain := callJSON[godwit.Result](s, "run", "--tokenize", model, "<|im_end|>").Tokens
	system := callJSON[godwit.Result](s, "run", "-n", "0", "--system", strings.Repeat("Be brief. ", 20), model).Prompt
	if len(raw) > 2 || len(plain) < 5 || len(system) < len(want)+20 {
		t.Errorf("--raw gave %v, --tokenize %v, and --system %v", raw, plain, system)
	}
}

func TestRunJSON(t *testing.T) {
	got := callJSON[map[string]json.RawMessage](newSession(t), "run", "-n", "2", "--ignore-eos", "--logprobs", "1", "--logit-bias", "70+1000", testenv.Testdata(t, "tiny-llama"), "Hi")
	for field, start := range map[string]string{
		"prompt_tokens": "[", "tokens": "[70,70]", "text": `"`, "finish_reason": `"length"`, "logprobs": `[[{"id":`, "timings": `{"load_ms":`,
	} {
		if !strings.HasPrefix(string(got[field]), start) {
			t.Errorf("%s is %s", field, got[field])
		}
	}
}

func TestInteractiveChatKeepsTheHistory(t *testing.T) {
	s, model := newSession(t), testenv.Testdata(t, "tiny-llama")
	args := []string{"run", "--temp", "0", "-n", "12", "--ignore-eos", model}
	first := s.call(append(args, "one\ntwo")...).stdout
	s.terminal, s.stdin = true, "one\\\r\ntwo\n\none\\\ntwo\n"+strings.Repeat("long ", 2000)+"\n/clear\none\\\ntwo\n/exit\nunread\n"
	got := s.call(args...)
	second := strings.TrimSuffix(strings.TrimPrefix(got.stdout, first), first)
	if got.status != 0 || got.stdout != first+second+first || second == first || second == "" || !strings.Contains(got.stderr, "context holds 1024") {
		t.Errorf("got %+v, and for one turn %q", got, first)
	}
}

func TestFailures(t *testing.T) {
	s, model := newSession(t), testenv.Testdata(t, "tiny-gpt2")
	for _, c := range []struct {
		status int
		want   string
		args   []string
	}{
		{2, "no command", nil},
		{2, "unknown command", []string{"bench", "nothing"}},
		{2, "no model", []string{"run"}},
		{2, "--nothing", []string{"run", "--nothing"}},
		{2, "use --system", []string{"run", "-sys", "x", model}},
		{2, "use --temp", []string{"run", "-temp", "0", model}},
		{2, "in quotes", []string{"run", model, "two", "words"}},
		{2, "given twice", []string{"run", model, "a", "-p", "b"}},
		{2, "emperature", []string{"run", model, "a", "--temp", "-1"}},
		{2, "needs --json", []string{"run", model, "a", "--logprobs", "2"}},
		{2, "ID+BIAS", []string{"run", model, "a", "--logit-bias", "5"}},
		{2, "unknown device", []string{"run", model, "a", "--device", "tpu"}},
		{2, "needs -f", []string{"bench", "perplexity", model}},
		{1, "not available", []string{"run", model, "a", "--device", "vulkan:99"}},
		{1, "absent.gguf", []string{"run", "absent.gguf", "a"}},
		{1, "web page", []string{"run", writeTemp(t, "<!DOCTYPE html><html>Not found</html>"), "a"}},
		{1, "prompt is empty", []string{"run", model}},
		{1, "model has none", []string{"run", model, "a", "--system", "b"}},
		{1, "context holds 4", []string{"run", model, "-c", "4", "a long enough prompt"}},
		{1, "don't fit the context of 256", []string{"bench", "speed", model}},
	} {
		if got := s.call(c.args...); got.status != c.status || !strings.Contains(got.stderr, c.want) || got.stdout != "" {
			t.Errorf("%v: got %+v, want status %d and %q", c.args, got, c.status, c.want)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestOutputThatCantBeWrittenIsAFailure(t *testing.T) {
	newSession(t)
	var stderr strings.Builder
	c := &console{stdout: fullDisk{}, stderr: &stderr}
	if status := c.run(t.Context(), []string{"run", testenv.Testdata(t, "tiny-gpt2"), "a"}); status != 1 || !strings.Contains(stderr.String(), "no space left") {
		t.Errorf("got %d, %q", status, &stderr)
	}
}

func TestEveryCommandHasHelpAndAVersion(t *testing.T) {
	s := newSession(t)
	for _, cmd := range commands {
		words := strings.Fields(cmd.name)
		help, version := s.call(append(words, "--help")...), s.call(append(words, "--version")...)
		if help.status != 0 || !strings.Contains(help.stdout, "Examples:\n  godwit "+cmd.name) || !strings.HasPrefix(version.stdout, "godwit ") {
			t.Errorf("%s: got %+v and %+v", cmd.name, help, version)
		}
	}
}

func TestPullThenRunOffline(t *testing.T) {
	s, files := newSession(t), map[string]string{}
	paths, _ := filepath.Glob(filepath.Join(testenv.Testdata(t, "tiny-llama"), "*"))
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		files[filepath.Base(path)] = string(data)
	}
	hub, name := hubtest.New(t, files), "hf:"+hubtest.Repo
	pulled := s.call("pull", name)
	if _, err := os.Stat(strings.TrimSpace(pulled.stdout)); err != nil || !strings.Contains(pulled.stderr, "download model.safetensors") {
		t.Fatalf("got %+v, %v", pulled, err)
	}
	hub.Requests()
	if listed := s.call("pull"); !strings.Contains(listed.stdout, pulled.stdout) {
		t.Errorf("the cache lists %q", listed.stdout)
	}
	if info := callJSON[godwit.Info](s, "run", "--info", name); info.Architecture != "llama" || info.Layers != 2 || !info.Chat || len(hub.Requests()) > 0 {
		t.Errorf("got %+v", info)
	}
}

func TestTokenizeNeedsNoTensors(t *testing.T) {
	got := newSession(t).call("run", "--tokenize", testenv.Shared(t, "vocab/ggml-vocab-llama-spm.gguf"), "Hello world")
	if got.stdout != "15043 3186\n" {
		t.Errorf("got %+v", got)
	}
}

func TestBenchmarks(t *testing.T) {
	s, model := newSession(t), testenv.Testdata(t, "tiny-llama")
	if got := callJSON[speeds](s, "bench", "speed", model, "-p", "16", "-n", "4", "-d", "70", "--streams", "3", "-r", "1"); !(min(got.PromptTPS, got.GenerateTPS, got.Shares.Int8, got.Shares.Memory) > 0) {
		t.Errorf("got %+v", got)
	}
	args := []string{"bench", "perplexity", model, "-c", "32", "--chunks", "3", "-f", writeTemp(t, strings.Repeat("Some text to score. ", 50)), "--base", model}
	rounded, exact := callJSON[godwit.Score](s, args...), callJSON[godwit.Score](s, append(args, "--type", "F32")...)
	if rounded.Tokens != 3*15 || rounded.KLDivergence <= 0 || exact.KLDivergence != 0 || exact.Perplexity <= 1 {
		t.Errorf("Q8_0 gave %+v, and F32 %+v", rounded, exact)
	}
}
