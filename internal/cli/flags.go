package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/device"
)

const (
	modelHelp   = "MODEL is a GGUF file, a whisper.cpp .bin file, a Hugging Face checkpoint folder, or hf:owner/name."
	threadsHelp = "threads (default: the CPUs that the process may use)"
	deviceHelp  = "auto, cpu, vulkan or vulkan:N; see run --list-devices"
)

// ourSpellings are for llama.cpp's and whisper.cpp's single-dash words.
var ourSpellings = map[string]string{
	"sys": "--system", "hf": "hf:owner/name as the model", "hfr": "hf:owner/name as the model", "no-cnv": "--raw",
	"cnv": "no prompt", "dev": "--device", "ngl": "--gpu-layers", "ub": "--batch-size", "tb": "--threads",
	"bs": "--beam-size", "tr": "--translate", "nf": "--no-fallback", "of": "-o", "dl": "--language auto", "di": "--split-channels",
	"otxt": "--format txt", "osrt": "--format srt", "ovtt": "--format vtt", "oj": "--format json", "nt": "--format txt",
	"ojf": "--format json --word-times", "owts": "--word-times", "dtw": "--word-times", "ml": "--word-times", "sow": "--word-times",
	"ng": "--device cpu",
}

// refuseSingleDashWords catches a flag such as -sys, which pflag would read as -s ys.
func refuseSingleDashWords(flags *pflag.FlagSet, args []string) error {
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		var flag *pflag.Flag
		word, dashed := strings.CutPrefix(args[i], "-")
		name, _, _ := strings.Cut(word, "=")
		switch {
		case !dashed || word == "":
		case word[0] == '-':
			flag = flags.Lookup(word[1:])
		case len(word) == 1:
			flag = flags.ShorthandLookup(word)
		case ourSpellings[name] != "":
			return fmt.Errorf("-%s is not a flag here; use %s", name, ourSpellings[name])
		case flags.Lookup(name) != nil:
			return fmt.Errorf("-%s is not a flag here; use --%[1]s", name)
		case word[1] >= 'a' && word[1] <= 'z':
			return fmt.Errorf("%s is not a flag; put a space before a flag's value, and -- before a prompt that starts with a dash", args[i])
		}
		if flag != nil && flag.NoOptDefVal == "" {
			i++ // its value
		}
	}
	return nil
}

// modelFlags say which model to open, and how.
type modelFlags struct {
	console                 *console
	name, weightType        string
	device                  string
	threads, context, batch int
	gpuLayers               int
	source                  []godwit.OpenOption
}

func addSourceFlags(c *console, flags *pflag.FlagSet) *modelFlags {
	m := &modelFlags{console: c}
	flags.StringVarP(&m.name, "model", "m", "", "the MODEL, in place of the first argument")
	flags.StringVar(&m.weightType, "type", "", "what a checkpoint is converted to (default Q8_0), or the file to take from a hub repository")
	return m
}

func addModelFlags(c *console, flags *pflag.FlagSet) *modelFlags {
	m := addSourceFlags(c, flags)
	flags.IntVarP(&m.threads, "threads", "t", 0, threadsHelp)
	flags.IntVarP(&m.batch, "batch-size", "b", 0, "the most tokens in a forward pass (default 512, or 256 for a wide model)")
	flags.StringVar(&m.device, "device", "auto", deviceHelp)
	flags.IntVar(&m.gpuLayers, "gpu-layers", device.AsManyAsFit, "how many layers run on the GPU, the embedding and head being the last; -1 is as many as fit")
	return m
}

// takeName takes the model from the arguments unless -m gave it, and returns the rest, of which there may be a few.
func (m *modelFlags) takeName(args []string, others int) ([]string, error) {
	if m.name == "" && len(args) > 0 {
		m.name, args = args[0], args[1:]
	}
	switch {
	case m.name == "":
		return nil, usagef("no model given. %s", modelHelp)
	case len(args) > others:
		return nil, usagef("unexpected argument %q; put a text with spaces in quotes", args[others])
	case m.threads < 0 || m.context < 0 || m.batch < 0:
		return nil, usagef("--threads, --ctx-size and --batch-size can't be negative")
	}
	return args, nil
}

// fetch returns the GGUF file of a model, with progress bars for what it has to download or convert.
func (m *modelFlags) fetch(ctx context.Context, options ...godwit.OpenOption) (string, error) {
	bars := &progress{console: m.console}
	defer bars.finish()
	return godwit.Fetch(ctx, m.name, append(options, godwit.Type(m.weightType), bars.ofFetching())...)
}

func (m *modelFlags) open(ctx context.Context, options ...godwit.OpenOption) (*godwit.Model, error) {
	if err := m.checkDevice(); err != nil {
		return nil, err
	}
	path, err := m.fetch(ctx, m.source...)
	if err != nil {
		return nil, err
	}
	model, err := godwit.Open(ctx, path, append(options, godwit.Threads(m.threads), godwit.BatchSize(m.batch),
		godwit.ContextLength(m.context), godwit.Device(m.device), godwit.GPULayers(m.gpuLayers))...)
	if err == nil {
		m.noteDevice(model.Info())
	}
	return model, err
}

// use opens the model for the length of a call.
func (m *modelFlags) use(ctx context.Context, do func(*godwit.Model) error, options ...godwit.OpenOption) (err error) {
	model, err := m.open(ctx, options...)
	if err != nil {
		return err
	}
	defer func() {
		if closeErr := model.Close(); err == nil {
			err = closeErr
		}
	}()
	return do(model)
}

// original returns the same flags for another model, which runs on the CPU and is not rounded if it is a checkpoint.
func (m modelFlags) original(name string) *modelFlags {
	m.name, m.weightType, m.source = name, "", []godwit.OpenOption{godwit.Unrounded()}
	m.device, m.gpuLayers = device.CPU, 0
	return &m
}
