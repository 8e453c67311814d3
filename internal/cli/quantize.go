package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"github.com/godwit/godwit/quant"
	"github.com/godwit/godwit/quantize"
)

var quantizeCommand = command{
	name: "quantize", arguments: "MODEL OUT TYPE",
	summary: "Write a model as a GGUF file of fewer bits",
	details: "OUT is compressed if it ends in .gguf.zst.\nTYPE is one of " + strings.Join(quantize.Types(), ", ") + ".",
	examples: []string{
		"godwit quantize hf:HuggingFaceTB/SmolLM2-135M-Instruct smol.gguf Q4_K_M",
		"godwit quantize --calibrate model-f16.gguf model-q4_0.gguf Q4_0",
		"godwit quantize --dry-run --tensor-type 'ffn_down=Q8_0' model-f16.gguf Q5_K_M",
	},
	prepare: func(c *console, flags *pflag.FlagSet) action {
		q := &quantizeFlags{console: c, flags: flags}
		flags.IntVarP(&q.options.Threads, "threads", "t", 0, threadsHelp)
		flags.StringVar(&q.options.Imatrix, "imatrix", "", "weigh errors by an importance matrix `FILE` from llama-imatrix")
		flags.StringVar(&q.textFile, "calibrate", "", "run the model on a `TEXTFILE`, or on text that it writes, and round so that errors cancel")
		flags.Lookup("calibrate").NoOptDefVal = ownText
		flags.IntVar(&q.tokens, "calibrate-tokens", quantize.DefaultCalibrationTokens, "calibrate on at most `N` tokens; more are slower and a little better")
		flags.StringArrayVar(&q.tensorTypes, "tensor-type", nil, "`RE=TYPE` gives TYPE to the matrices whose names match; may be repeated")
		flags.BoolVar(&q.options.Pure, "pure", false, "give every matrix the base type, with no mix")
		flags.BoolVar(&q.options.AllowRequantize, "allow-requantize", false, "accept a model that is already quantized")
		flags.BoolVar(&q.options.DryRun, "dry-run", false, "list each tensor's type and write nothing; OUT may be left out")
		flags.BoolVar(&q.options.Force, "force", false, "replace OUT if it exists")
		return q.run
	},
}

// ownText is the value of a bare --calibrate.
const ownText = "(its own text)"

type quantizeFlags struct {
	console     *console
	flags       *pflag.FlagSet
	options     quantize.Options
	textFile    string
	tokens      int
	tensorTypes []string
}

func (q *quantizeFlags) run(ctx context.Context, args []string) error {
	if len(args) == 2 && q.options.DryRun {
		args = slices.Insert(args, 1, "")
	}
	switch {
	case len(args) == 4 && q.textFile == ownText:
		return usagef("too many arguments; a text is given as --calibrate=TEXTFILE")
	case len(args) != 3:
		return usagef("want MODEL OUT TYPE, and got %d arguments (see godwit quantize --help)", len(args))
	case q.flags.Changed("imatrix") && q.options.Imatrix == "":
		return usagef("--imatrix names no file")
	}
	model, out, fileType := args[0], args[1], args[2]
	if err := q.parseTensorTypes(); err != nil {
		return err
	}
	if err := q.readCalibration(ctx, out); err != nil {
		return err
	}
	bars := &progress{console: q.console}
	q.options.Progress = func(p quantize.Progress) {
		inBytes := p.Stage == quantize.StageDownload || p.Stage == quantize.StageUnpack || p.Stage == quantize.StageQuantize
		bars.update(p.Stage+" "+p.Name, p.Done, p.Total, inBytes)
	}
	start := time.Now()
	report, err := quantize.File(ctx, model, out, fileType, q.options)
	bars.finish()
	if errors.Is(err, quantize.ErrOptions) {
		return usageError{err}
	} else if err != nil {
		return err
	}
	if !q.options.DryRun {
		q.console.notef("wrote %s in %.1f s\n", out, time.Since(start).Seconds())
	}
	return q.print(report)
}

func (q *quantizeFlags) parseTensorTypes() error {
	for _, arg := range q.tensorTypes {
		pattern, name, found := strings.CutLast(arg, "=")
		if !found || pattern == "" {
			return usagef("--tensor-type %s: want RE=TYPE", arg)
		}
		t, err := quant.ParseType(name)
		if err != nil {
			return usagef("--tensor-type %s: %w", arg, err)
		}
		q.options.TensorTypes = append(q.options.TensorTypes, quantize.TensorType{Pattern: pattern, Type: t})
	}
	return nil
}

func (q *quantizeFlags) readCalibration(ctx context.Context, out string) (err error) {
	if !q.flags.Changed("calibrate") {
		if q.flags.Changed("calibrate-tokens") {
			return usagef("--calibrate-tokens needs --calibrate")
		}
		return nil
	}
	if q.options.Calibrate = (&quantize.Calibration{Tokens: q.tokens}); q.textFile == ownText {
		return nil
	}
	text, _ := os.Stat(q.textFile)
	if old, _ := os.Stat(out); os.SameFile(text, old) {
		return fmt.Errorf("the output %s is the input %s; name another file", out, q.textFile)
	}
	if q.options.Calibrate.Text, err = q.console.readText(ctx, q.textFile); err == nil && q.options.Calibrate.Text == "" {
		err = fmt.Errorf("%s is empty; with --calibrate alone the model writes its own text", q.textFile)
	}
	return err
}

func (q *quantizeFlags) print(r *quantize.Report) error {
	var rows strings.Builder
	for _, t := range r.Tensors {
		if t.Type == t.Wanted && !q.options.DryRun {
			continue
		}
		fmt.Fprintf(&rows, "%s\t%v\t%s -> %s\t%s", t.Name, t.Shape, t.From, t.Type, megabytes(t.Size))
		if t.Type != t.Wanted {
			fmt.Fprintf(&rows, "\tfallback: rows of %d don't fit %s", t.Shape[len(t.Shape)-1], t.Wanted)
		}
		rows.WriteString("\n")
	}
	if rows.Len() > 0 {
		rows.WriteString("\n")
	}
	fmt.Fprintf(&rows, "type\t%s\nsize\t%s (%d bytes)\nbits per weight\t%.2f\n", r.Type, megabytes(r.Size), r.Size, r.BitsPerWeight)
	fmt.Fprintf(&rows, "tensors\t%s\nfallbacks\t%d\n", countTypes(r.Tensors), len(r.Fallbacks()))
	if q.options.Imatrix != "" {
		weighted := slices.DeleteFunc(slices.Clone(r.Tensors), func(t quantize.Tensor) bool { return !t.Weighted })
		fmt.Fprintf(&rows, "imatrix\tused for %d tensors\n", len(weighted))
	}
	if d := r.Divergence; d != nil {
		fmt.Fprintf(&rows, "KL divergence\t%.5f from the source, on %d tokens that were not calibrated on\n", d.KL, d.Tokens)
	}
	table := tabwriter.NewWriter(q.console.stdout, 0, 0, 2, ' ', 0)
	_, err := table.Write([]byte(rows.String()))
	return errors.Join(err, table.Flush())
}

// countTypes gives a text such as "61 F32, 166 Q5_0".
func countTypes(tensors []quantize.Tensor) string {
	counts := map[quant.Type]int{}
	for _, t := range tensors {
		counts[t.Type]++
	}
	var parts []string
	for _, t := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[t], t))
	}
	return strings.Join(parts, ", ")
}
