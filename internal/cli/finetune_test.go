package cli

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/godwit/godwit/internal/testenv"
)

const oneChat = `{"messages": [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "The godwit."}]}` + "\r\n"

func TestFinetuneTeachesRunAnAnswer(t *testing.T) {
	s, model, out := newSession(t), testenv.Testdata(t, "tiny-llama"), filepath.Join(t.TempDir(), "adapter.gguf")
	s.stdin = strings.Repeat(oneChat, 10)
	got := s.call("finetune", model, "--data", "-", "-o", out, "--steps", "60", "--learning-rate", "0.01")
	if got.status != 0 || !strings.Contains(got.stdout, "9, and 1 held out") || !strings.Contains(got.stderr, "step 60 of 60: loss 0.") {
		t.Fatalf("got %+v", got)
	}
	if got := s.call("run", model, "--lora", out, "--temp", "0", "Who?"); got.stdout != "The godwit.\n" {
		t.Errorf("got %+v", got)
	}
}

func TestFinetuneRefusals(t *testing.T) {
	s, model, out := newSession(t), testenv.Testdata(t, "tiny-llama"), filepath.Join(t.TempDir(), "adapter.gguf")
	data := writeTemp(t, oneChat)
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{"--data", data}, 2, "needs --data FILE and -o OUT"},
		{[]string{"--data", data, "-o", out, "--steps", "0"}, 2, "--steps can't be 0"},
		{[]string{"--data", data, "-o", out, "--full", "--lora-rank", "4"}, 2, "has no rank"},
		{[]string{"--data", data, "-o", data, "--force"}, 1, "is the input"},
		{[]string{"--data", writeTemp(t, oneChat+"\n{oops"), "-o", out}, 1, "line 3: invalid character"},
		{[]string{"--data", writeTemp(t, oneChat+strings.Replace(oneChat, "user", "human", 1)), "-o", out}, 1, `line 2 of the data: chat: message 1 has the role "human"`},
	} {
		if got := s.call(append([]string{"finetune", model}, c.args...)...); got.status != c.status || !strings.Contains(got.stderr, c.want) {
			t.Errorf("%v: got %+v, want %q", c.args, got, c.want)
		}
	}
}
