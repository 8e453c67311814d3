package cli

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/godwit/godwit/internal/testenv"
)

var (
	commandLine = regexp.MustCompile(`(?m)(?:^|\| |=\w+ )(?:godwit |go run ./cmd/)((?:"[^"]*"|[^#<|\n])*)`)
	word        = regexp.MustCompile(`"[^"]*"|\S+`)
)

// standIns are the tiny models that take the place of those that an example names.
var standIns = []struct{ pattern, model string }{
	{`hf:.*whisper.*|ggml-.*\.bin`, "tiny-whisper"}, {`hf:.*ms-marco.*`, "tiny-reranker"}, {`hf:.*MiniLM.*`, "tiny-bert"},
	{`hf:.*gpt2`, "tiny-gpt2"}, {`hf:.*|MODEL|(\./)?checkpoint/?`, "tiny-llama"},
}

// An example passes if it succeeds, or is still at work when it is stopped.
func TestTheExamplesInDocsAndHelpRun(t *testing.T) {
	s, testdata, examples := newSession(t), testenv.Testdata(t, ""), testenv.Snippets(t, "sh")
	for _, cmd := range commands {
		examples = append(examples, cmd.examples...)
	}
	text, speech := strings.Repeat("A line of text to read.\n", 99), string(testenv.WAV(testenv.Babble(1)))
	files := map[string]string{
		"talk.mp3": speech, "*.wav": speech, "schema.json": `{"type": "boolean"}`, "prompt.txt": "Hi", "text.txt": text, "wiki.txt": text, "book.txt": text, "notes.txt": text,
		"chats.jsonl": strings.Repeat(`{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]}`+"\n", 9),
	}
	t.Chdir(t.TempDir())
	t.Setenv(apiKeyVariable, "key")
	s.call("quantize", filepath.Join(testdata, "tiny-llama"), "f16.gguf", "F16")
	s.call("finetune", "f16.gguf", "--data", writeTemp(t, text), "--steps", "1", "-o", "adapter.gguf")
	for name, source := range map[string]string{"model.gguf": "f16.gguf", "model-f16.gguf": "f16.gguf", "model-q4.gguf": "f16.gguf", "style.gguf": "adapter.gguf"} {
		data, err := os.ReadFile(source)
		if files[name] = string(data); err != nil {
			t.Fatal(err)
		}
	}
	for _, line := range commandLine.FindAllStringSubmatch(strings.Join(examples, "\n"), -1) {
		t.Chdir(t.TempDir())
		args, stdin := word.FindAllString(line[1], -1), "Hi"
		for i, arg := range args {
			name := arg[strings.Index(arg, "=")+1:]
			if content, ok := files[name]; ok && args[i-1] != "-o" && (args[0] != "quantize" || i < len(args)-2 || arg != "model.gguf") {
				if err := os.WriteFile(strings.ReplaceAll(name, "*", "a"), []byte(content), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			args[i] = strings.ReplaceAll(strings.Trim(arg, `"'`), "*", "a")
			for _, standIn := range standIns {
				args[i] = regexp.MustCompile(`^([\w-]+=)?(`+standIn.pattern+`)$`).ReplaceAllString(args[i], "${1}"+filepath.Join(testdata, standIn.model))
			}
			if arg == "-" && strings.Contains(line[1], ".bin") {
				stdin = speech
			}
		}
		if args[0] == "serve" {
			args = append(args, "--addr", "127.0.0.1:0")
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
		var stdout, stderr strings.Builder
		status := (&console{stdin: strings.NewReader(stdin), stdout: &stdout, stderr: &stderr, interrupts: &interrupts{}}).run(ctx, args)
		if needsGPU := strings.Contains(line[1], "vulkan"); status == 2 || status == 1 && ctx.Err() == nil && !needsGPU {
			t.Errorf("%s: %s", line[1], &stderr)
		}
		cancel()
	}
}
