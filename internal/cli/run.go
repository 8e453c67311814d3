package cli

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/godwit/godwit"
)

var runCommand = command{
	name: "run", arguments: "MODEL [PROMPT | AUDIO... | TEXT...]",
	summary: "Answer a prompt, continue a text, transcribe audio or embed texts; with none, read stdin or chat",
	examples: []string{
		`godwit run hf:HuggingFaceTB/SmolLM2-360M-Instruct "Why is the sky blue?"`,
		`godwit run --temp 0 -n 32 --json model.gguf -f prompt.txt`,
		`godwit run hf:openai/whisper-base talk.mp3 -o talk.srt`,
		`godwit run hf:sentence-transformers/all-MiniLM-L6-v2 "A first text" "A second"`,
		`godwit run --info model.gguf`,
	},
	prepare: prepareRun,
}

type runner struct {
	*console
	flags                                  *pflag.FlagSet
	model                                  *modelFlags
	sampling                               *samplingFlags
	speech                                 *speechFlags
	embedding                              *embedFlags
	prompt, file, system, lora             string
	schema, grammar                        string
	think                                  bool
	raw, json, info, tokenize, listDevices bool
}

func prepareRun(c *console, flags *pflag.FlagSet) action {
	r := &runner{console: c, flags: flags, model: addModelFlags(c, flags)}
	flags.StringVarP(&r.prompt, "prompt", "p", "", "the PROMPT, in place of the second argument; for speech, text that suggests names and style")
	flags.StringVarP(&r.file, "file", "f", "", "read the prompt from a file, or - for stdin; for speech, an AUDIO file; to embed, a text on each line")
	markKind(flags, func() {
		flags.IntVarP(&r.model.context, "ctx-size", "c", 0, "the most tokens in the prompt and its answer (default: the model's limit)")
		flags.StringVar(&r.system, "system", "", "the system message of a chat")
		flags.BoolVar(&r.raw, "raw", false, "use no chat template: the prompt is in the model's own markup, control tokens included")
		flags.StringVar(&r.schema, "json-schema", "", "make the text JSON that is valid by the schema in `FILE`")
		flags.StringVar(&r.grammar, "grammar", "", "keep the text within the GBNF grammar in `FILE`")
		flags.BoolVar(&r.think, "think", false, "have the model reason first, or with --think=false not (default: as its template has it)")
		r.sampling = addSamplingFlags(flags)
	}, godwit.KindText)
	markKind(flags, func() { r.speech = addSpeechFlags(flags) }, godwit.KindSpeech)
	r.embedding = addEmbedFlags(flags)
	flags.StringVar(&r.lora, "lora", "", "apply the GGUF LoRA adapter in `FILE`")
	flags.BoolVar(&r.json, "json", false, "print one JSON object")
	flags.BoolVar(&r.tokenize, "tokenize", false, "print the prompt's token ids; with --raw, BOS and control tokens too")
	flags.BoolVar(&r.info, "info", false, "describe the model")
	flags.BoolVar(&r.listDevices, "list-devices", false, "list the devices")
	return r.run
}

func (r *runner) run(ctx context.Context, args []string) error {
	if r.listDevices {
		return r.printDevices()
	}
	args, err := r.model.takeName(args, len(args))
	if err != nil {
		return err
	}
	if r.info {
		return r.printInfo(ctx)
	}
	options, err := r.sampling.options()
	switch err = cmp.Or(err, r.speech.check(r.json)); {
	case err != nil:
		return err
	case r.tokenize:
		prompt, _, err := r.readPrompt(ctx, args)
		if err != nil {
			return err
		}
		return r.printTokens(ctx, prompt)
	case r.flags.Changed("system") && r.raw:
		return usagef("--system needs the chat template, which --raw turns off")
	case r.flags.Changed("lora") && r.lora == "":
		return usagef("--lora names no file")
	case r.flags.Changed("logprobs") && !r.json:
		return usagef("--logprobs needs --json")
	}
	start := time.Now()
	return r.model.use(ctx, func(model *godwit.Model) error {
		switch model.Info().Kind {
		case godwit.KindSpeech:
			return r.transcribe(ctx, model, args)
		case godwit.KindEmbedding, godwit.KindReranker:
			return r.embed(ctx, model, args)
		}
		return r.generate(ctx, model, args, options, time.Since(start))
	}, godwit.LoRA(r.lora))
}

// markKind notes that the flags which add declares are for some kinds of model alone.
func markKind(flags *pflag.FlagSet, add func(), kinds ...string) {
	before := map[*pflag.Flag]bool{}
	flags.VisitAll(func(flag *pflag.Flag) { before[flag] = true })
	add()
	flags.VisitAll(func(flag *pflag.Flag) {
		if !before[flag] {
			flag.Annotations, flag.Usage = map[string][]string{"kind": kinds}, strings.Join(kinds, ", ")+": "+flag.Usage
		}
	})
}

// refuseOtherKinds refuses a flag that this kind of model would ignore.
func (r *runner) refuseOtherKinds(kind string) (err error) {
	r.flags.Visit(func(flag *pflag.Flag) {
		if own := flag.Annotations["kind"]; own != nil && !slices.Contains(own, kind) && err == nil {
			err = usagef("--%s is for %s models, not %s models", flag.Name, strings.Join(own, " and "), kind)
		}
	})
	return err
}

func (r *runner) generate(ctx context.Context, model *godwit.Model, args []string, options []godwit.GenerateOption, load time.Duration) error {
	prompt, given, err := r.readPrompt(ctx, args)
	if err != nil {
		return err
	} else if given && prompt == "" {
		return errors.New("the prompt is empty")
	}
	constraints, err := r.constraints(ctx)
	if err != nil {
		return err
	}
	conversation, err := r.newConversation(model, append(options, constraints...))
	switch {
	case err != nil:
		return err
	case !given:
		return r.interact(ctx, conversation)
	}
	return r.answer(conversation.reply(ctx, prompt), load, model.Info().ContextLength)
}

func (r *runner) constraints(ctx context.Context) (options []godwit.GenerateOption, err error) {
	var schema, grammar string
	if r.flags.Changed("think") {
		options = append(options, godwit.Thinking(r.think))
	}
	if r.flags.Changed("json-schema") {
		schema, err = r.readText(ctx, r.schema)
		options = append(options, godwit.JSONSchema([]byte(schema)))
	}
	if r.flags.Changed("grammar") && err == nil {
		grammar, err = r.readText(ctx, r.grammar)
		options = append(options, godwit.Grammar(grammar))
	}
	return options, err
}

// readPrompt returns a text model's prompt from wherever it was given. There is none if stdin is a terminal and nothing else has one.
func (r *runner) readPrompt(ctx context.Context, args []string) (prompt string, given bool, err error) {
	_, err = r.model.takeName(args, 1)
	if err = cmp.Or(r.refuseOtherKinds(godwit.KindText), err); err != nil {
		return "", false, err
	}
	if r.flags.Changed("prompt") {
		args = append(args, r.prompt)
	}
	switch {
	case len(args) > 1 || len(args) == 1 && r.file != "":
		return "", false, usagef("the prompt is given twice; use one of PROMPT, -p and -f")
	case len(args) == 1:
		return strings.TrimPrefix(args[0], "\ufeff"), true, nil
	case r.file != "":
		prompt, err = r.readText(ctx, r.file)
	case !r.stdinIsTerminal:
		prompt, err = r.readText(ctx, "-")
	case r.tokenize || r.json:
		return "", false, usagef("--tokenize and --json need a prompt")
	default:
		return "", false, nil
	}
	return prompt, true, err
}

type timings struct {
	LoadMS      float64 `json:"load_ms"`
	PromptMS    float64 `json:"prompt_ms"` // to the first token
	GenerateMS  float64 `json:"generate_ms"`
	PromptTPS   float64 `json:"prompt_tps"`
	GenerateTPS float64 `json:"generate_tps"`
}

// stream runs a generation, and prints its text as it comes unless the output is JSON. Reasoning goes to stderr.
func (r *runner) stream(pieces iter.Seq2[godwit.Piece, error]) (godwit.Result, timings, error) {
	start, first, steps, reasoning := time.Now(), time.Time{}, 0, false
	result, err := godwit.Collect(func(yield func(godwit.Piece, error) bool) {
		for piece, err := range pieces {
			if steps++; steps == 1 {
				first = time.Now()
			}
			if err == nil && !r.json {
				if r.notef("%s", piece.Reasoning); piece.Reasoning != "" {
					reasoning = true
				} else if reasoning && (piece.Text != "" || piece.Finish != "") {
					r.notef("\n\n")
					reasoning = false
				}
				err = r.printf("%s", piece.Text)
			}
			if !yield(piece, err) {
				return
			}
		}
	})
	prompt, generation := first.Sub(start), time.Since(first)
	if !r.json && (err == nil || result.Text != "") && !strings.HasSuffix(result.Text, "\n") {
		err = errors.Join(err, r.printf("\n"))
	}
	return result, timings{
		PromptMS: milliseconds(prompt), GenerateMS: milliseconds(generation),
		PromptTPS: perSecond(len(result.Prompt)-result.Reused, prompt), GenerateTPS: perSecond(steps-1, generation),
	}, err
}

func (r *runner) answer(pieces iter.Seq2[godwit.Piece, error], load time.Duration, context int) error {
	result, times, err := r.stream(pieces)
	if err != nil {
		return err
	}
	if times.LoadMS = milliseconds(load); r.json {
		return printJSON(r.console, struct {
			godwit.Result
			Timings timings `json:"timings"`
		}{result, times})
	}
	r.notef("[%d prompt tokens at %.0f/s, %d generated at %.1f/s; %s]\n",
		len(result.Prompt), times.PromptTPS, len(result.Tokens), times.GenerateTPS, ending(result, context))
	return nil
}

func ending(result godwit.Result, context int) string {
	switch {
	case result.Finish == godwit.FinishStop:
		return "stop"
	case len(result.Prompt)+len(result.Tokens) == context:
		return "length: the context is full"
	}
	return "length: the limit of -n"
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func perSecond(count int, d time.Duration) float64 { return float64(count) / max(d, 1).Seconds() }
