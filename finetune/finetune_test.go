package finetune

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/testenv"
)

func shortRun(full bool) Options {
	return Options{Full: full, Steps: 9, Batch: 5, Context: 64, Threads: 1}
}

func trained(t *testing.T, model, out string, options Options) (*Report, []byte) {
	t.Helper()
	report, err := Train(t.Context(), model, out, fable(), options)
	check(t, err)
	if left, _ := os.ReadDir(filepath.Dir(out)); len(left) != 1 {
		t.Errorf("it left %v", left)
	}
	return report, readFile(t, out)
}

// interrupted returns the output of a run that is cancelled after some steps.
func interrupted(t *testing.T, model string, options Options, steps int) string {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	options.OnStep = func(s Step) {
		if s.Done == steps {
			cancel()
		}
	}
	out := newOutput(t)
	if _, err := Train(ctx, model, out, fable(), options); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	return out
}

func TestACancelledRunResumesToTheSameBits(t *testing.T) {
	for fileType, options := range map[string]Options{"Q8_0": shortRun(false), "F16": shortRun(true)} {
		model := tiny(t, "tiny-llama", fileType)
		whole, want := trained(t, model, newOutput(t), options)
		if !(whole.ValidationAfter < whole.ValidationBefore) {
			t.Errorf("got %+v", whole)
		}
		for _, steps := range []int{4, options.Steps} {
			out, again := interrupted(t, model, options, steps), options
			again.Resume, again.Threads = true, 3
			if report, got := trained(t, model, out, again); report.Resumed != steps || report.ValidationAfter != whole.ValidationAfter || !bytes.Equal(got, want) {
				t.Errorf("%s after %d steps: got %+v, and the same file: %v", fileType, steps, report, bytes.Equal(got, want))
			}
		}
	}
}

func TestAKilledRunResumesToTheSameBits(t *testing.T) {
	options := shortRun(false)
	if paths := filepath.SplitList(os.Getenv("GODWIT_TEST_KILLED")); len(paths) == 2 {
		self, err := os.FindProcess(os.Getpid())
		check(t, err)
		options.SaveEvery, options.OnStep = time.Nanosecond, func(s Step) {
			if s.Done == 5 {
				check(t, self.Kill())
				select {}
			}
		}
		trained(t, paths[0], paths[1], options)
		return
	}
	model, out := tiny(t, "tiny-gpt2", "Q8_0"), newOutput(t)
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "GODWIT_TEST_KILLED="+model+string(filepath.ListSeparator)+out)
	if child.Run() == nil {
		t.Fatal("the child was not killed")
	}
	_, want := trained(t, model, newOutput(t), options)
	options.Resume = true
	if report, got := trained(t, model, out, options); report.Resumed != 5 || !bytes.Equal(got, want) {
		t.Errorf("got %+v, and the same file: %v", report, bytes.Equal(got, want))
	}
}

func TestACheckpointServesOnlyItsOwnRun(t *testing.T) {
	model, options := tiny(t, "tiny-llama", "Q8_0"), shortRun(false)
	out := interrupted(t, model, options, 2)
	saved := readFile(t, CheckpointOf(out))
	refused := func(model string, examples []Example, options Options, want string) {
		_, err := Train(t.Context(), model, out, examples, options)
		if wantError(t, err, want); !bytes.Equal(readFile(t, CheckpointOf(out)), saved) {
			t.Error("the checkpoint changed")
		}
	}
	refused(model, fable(), options, "pass --resume")
	options.Resume = true
	refused(model, []Example{{Text: "Another text."}}, options, "data was")
	refused(tiny(t, "tiny-llama", "Q4_0"), fable(), options, "model was")
	options.Steps++
	refused(model, fable(), options, "steps was 9, and is now 10")
	saved = saved[:len(saved)/2]
	check(t, os.WriteFile(CheckpointOf(out), saved, 0o644))
	refused(model, fable(), options, "out.gguf.checkpoint")
}

func TestRefusals(t *testing.T) {
	model, long := tiny(t, "tiny-llama", "Q8_0"), conversation(strings.Repeat("7", 100), "b")
	long.Line = 12
	for _, c := range []struct {
		model    string
		examples []Example
		options  Options
		want     string
	}{
		{model, fable(), Options{Full: true}, "needs a float model"},
		{model, fable(), Options{Full: true, Rank: 4}, "has no rank"},
		{model, fable(), Options{Validation: new(1.0)}, "validation share is 1"},
		{model, fable(), Options{LearningRate: -1}, "can't be negative"},
		{model, fable(), Options{LearningRate: 1e38, Context: 32}, "the learning rate is too high"},
		{model, fable(), Options{Context: 5000}, "more than the model's 1024"},
		{model, nil, Options{}, "no data"},
		{model, []Example{conversation("a", "b"), conversation("a")}, Options{}, "example 2: no message with the role"},
		{model, []Example{long}, Options{Context: 64}, "line 12 of the data: the chat has 1"},
		{tiny(t, "tiny-gpt2", "Q8_0"), []Example{conversation("a", "b")}, Options{}, "no chat template"},
		{tiny(t, "tiny-whisper", "F16"), fable(), Options{}, "speech model"},
	} {
		out := newOutput(t)
		_, err := Train(t.Context(), c.model, out, c.examples, c.options)
		wantError(t, err, c.want)
		if left, _ := os.ReadDir(filepath.Dir(out)); len(left) > 0 {
			t.Errorf("%s: it left %v", c.want, left)
		}
	}
	_, err := Train(t.Context(), model, model, fable(), Options{Force: true})
	wantError(t, err, "is the input")
	_, err = Train(t.Context(), model, tiny(t, "tiny-gpt2", "Q8_0"), fable(), Options{Resume: true})
	wantError(t, err, "pass --force")
}

// questions returns ten kinds of question about each of fifteen things, a thing at a time.
func questions() (all []Example) {
	for thing := range strings.FieldsSeq("river piano glacier bicycle library volcano sparrow lantern harbor compass orchard bridge telescope desert bakery") {
		for _, form := range []string{
			"What is a %s?", "Describe a %s.", "Tell me about a %s.", "Why would someone want to see a %s?", "Explain what a %s is to a child.",
			"Write one sentence about a %s.", "Is a %s useful?", "Where can I find a %s?", "Give me a fact about a %s.", "How big is a %s?",
		} {
			all = append(all, conversation(fmt.Sprintf(form, thing), fmt.Sprintf("TOPIC: %s | REPLY: A %[1]s is well worth knowing about. | END", thing)))
		}
	}
	return all
}

func TestAnAdapterLearnsAnAnswerFormat(t *testing.T) {
	if testing.Short() {
		t.Skip("it trains a real model")
	}
	path, out, all := converted(t, testenv.Checkpoint(t, "HuggingFaceTB/SmolLM2-135M-Instruct"), "Q8_0"), newOutput(t), questions()
	_, err := Train(t.Context(), path, out, all[:100], Options{})
	check(t, err)
	inFormat := func(options ...godwit.OpenOption) (count int) {
		model, err := godwit.Open(t.Context(), path, options...)
		check(t, err)
		for _, example := range all[100:] {
			answer, err := godwit.Collect(model.Chat(t.Context(), example.Messages[:1], godwit.Temperature(0), godwit.MaxTokens(32)))
			if check(t, err); strings.HasPrefix(answer.Text, "TOPIC: ") && strings.Contains(answer.Text, " | REPLY: ") && strings.HasSuffix(answer.Text, " | END") {
				count++
			}
		}
		check(t, model.Close())
		return count
	}
	if base, adapted := inFormat(), inFormat(godwit.LoRA(out)); base >= 5 || adapted < 45 {
		t.Errorf("of 50 answers, %d have the format with the adapter, and %d without", adapted, base)
	}
}
