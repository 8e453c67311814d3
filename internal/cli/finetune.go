package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/finetune"
	"github.com/godwit/godwit/internal/atomicfile"
)

var finetuneCommand = command{
	name: "finetune", arguments: "MODEL --data FILE -o OUT",
	summary: "Train a LoRA adapter, or a whole model",
	details: `FILE is plain text, or has on each line {"messages": [{"role": ..., "content": ...}, ...]} or {"text": ...}.`,
	examples: []string{
		"godwit finetune hf:HuggingFaceTB/SmolLM2-135M-Instruct --data chats.jsonl -o style.gguf",
		`godwit run hf:HuggingFaceTB/SmolLM2-135M-Instruct --lora style.gguf "Why is the sky blue?"`,
		"godwit finetune hf:openai-community/gpt2 --full --data book.txt -o book.gguf --steps 200 --resume",
	},
	prepare: func(c *console, flags *pflag.FlagSet) action {
		f := &finetuneFlags{console: c, flags: flags, model: addSourceFlags(c, flags)}
		o := &f.options
		flags.StringVar(&f.data, "data", "", "the `FILE` to learn from, or - for stdin")
		flags.StringVarP(&f.out, "output", "o", "", "the GGUF file to write: an adapter, or with --full a model")
		flags.IntVar(&o.Rank, "lora-rank", 0, "the adapter's rank (default 8)")
		flags.Float32Var(&o.Alpha, "lora-alpha", 0, "the adapter is scaled by this over its rank (default: twice the rank)")
		flags.BoolVar(&o.Full, "full", false, "train every weight of a float model")
		flags.IntVar(&o.Steps, "steps", 0, "updates of the weights (default: 3 passes over the data, or up to 10 to make 50 steps)")
		flags.IntVar(&o.Batch, "batch", 0, "sequences in a step (default 4)")
		flags.IntVarP(&o.Context, "ctx-size", "c", 0, "the most tokens in a sequence (default: 512 of text, 2048 of a chat)")
		flags.Float64Var(&o.LearningRate, "learning-rate", 0, "at its peak (default 1e-3, or 5e-5 with --full)")
		flags.Float64Var(&o.WeightDecay, "weight-decay", 0, "AdamW's decay of the weights")
		o.Validation = flags.Float64("val-split", 0.1, "the share of the data to hold out, up to 64 examples")
		flags.Uint64VarP(&o.Seed, "seed", "s", 0, "for the adapter's first values and the order of the data")
		flags.BoolVar(&o.InOrder, "no-shuffle", false, "take the data in order, and hold out its end")
		flags.DurationVar(&o.SaveEvery, "save-every", 0, "the time between checkpoints (default 1m)")
		flags.BoolVar(&o.Resume, "resume", false, "go on from OUT.checkpoint, if there is one")
		flags.BoolVar(&o.Force, "force", false, "replace OUT and its checkpoint if they exist")
		flags.IntVarP(&o.Threads, "threads", "t", 0, threadsHelp)
		flags.StringVar(&f.model.device, "device", "auto", deviceHelp)
		flags.BoolVar(&f.json, "json", false, "print a JSON object for each step, and one for the result")
		return f.run
	},
}

type finetuneFlags struct {
	*console
	flags     *pflag.FlagSet
	model     *modelFlags
	options   finetune.Options
	data, out string
	json      bool
}

func (f *finetuneFlags) check(args []string) error {
	if _, err := f.model.takeName(args, 0); err != nil {
		return err
	}
	if f.data == "" || f.out == "" {
		return usagef("finetune needs --data FILE and -o OUT")
	}
	for _, name := range []string{"lora-rank", "lora-alpha", "steps", "batch", "learning-rate", "save-every"} {
		if value := f.flags.Lookup(name).Value.String(); f.flags.Changed(name) && (value == "0" || value == "0s") {
			return usagef("--%s can't be 0", name)
		}
	}
	if err := f.model.checkDevice(); err != nil {
		return err
	}
	return atomicfile.CheckTarget(f.out, true, f.data)
}

func (f *finetuneFlags) run(ctx context.Context, args []string) error {
	if err := f.check(args); err != nil {
		return err
	}
	examples, err := readInput(ctx, f.console, f.data, finetune.ReadData)
	if err != nil {
		return err
	}
	bars, start := &progress{console: f.console}, time.Now()
	f.options.Device, f.options.Fetch = f.model.device, []godwit.OpenOption{godwit.Type(f.model.weightType), bars.ofFetching()}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	f.options.OnStep = func(step finetune.Step) {
		if bars.finish(); !f.json {
			f.noteStep(step)
		} else if err := printJSON(f.console, step); err != nil {
			cancel(err)
		}
	}
	report, err := finetune.Train(ctx, f.model.name, f.out, examples, f.options)
	if bars.finish(); errors.Is(err, finetune.ErrOptions) {
		return usageError{err}
	} else if err != nil {
		if _, missing := os.Stat(finetune.CheckpointOf(f.out)); missing == nil && ctx.Err() != nil {
			f.notef("the same command with --resume goes on from %s\n", finetune.CheckpointOf(f.out))
		}
		return err
	}
	if f.notef("wrote %s in %.1f s\n", f.out, time.Since(start).Seconds()); f.json {
		return printJSON(f.console, report)
	}
	return f.printReport(report)
}

func (f *finetuneFlags) noteStep(step finetune.Step) {
	line := fmt.Sprintf("step %d of %d: loss %.4f, %.0f tokens/s, %s left", step.Done, step.Total, step.Loss, step.TokensPerSecond, step.Left.Round(time.Second))
	if step.ValidationLoss != nil {
		line += fmt.Sprintf("; validation loss %.4f", *step.ValidationLoss)
	}
	f.notef("%s\n", line)
}

func (f *finetuneFlags) printReport(r *finetune.Report) error {
	rows := []string{
		fmt.Sprintf("device\t%s", r.Device),
		fmt.Sprintf("trained\t%d parameters, for %d steps", r.Parameters, r.Steps),
		fmt.Sprintf("sequences\t%d, and %d held out", r.Sequences, r.HeldOut),
	}
	if r.HeldOut > 0 {
		rows = append(rows, fmt.Sprintf("validation loss\t%.4f before, %.4f after", r.ValidationBefore, r.ValidationAfter))
	}
	return f.printTable(rows)
}
