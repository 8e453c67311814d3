package cli

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/godwit/godwit"
)

var perplexityCommand = command{
	name: "bench perplexity", arguments: "MODEL -f TEXT",
	summary:  "Measure perplexity on a text, and KL divergence from a base model",
	examples: []string{"godwit bench perplexity model-q4.gguf -f wiki.txt --chunks 16 --base model-f16.gguf"},
	prepare:  preparePerplexity,
}

func preparePerplexity(c *console, flags *pflag.FlagSet) action {
	var options godwit.ScoreOptions
	model := addModelFlags(c, flags)
	file := flags.StringP("file", "f", "", "the text, or - for stdin")
	flags.IntVarP(&options.ChunkTokens, "ctx-size", "c", 512, "tokens in a chunk, whose second half is scored")
	flags.IntVar(&options.Chunks, "chunks", 0, "the most chunks to score (default: all)")
	base := flags.String("base", "", "the `MODEL` to measure KL divergence from, on the CPU; a checkpoint is taken as F32")
	asJSON := flags.Bool("json", false, "print one JSON object")
	return func(ctx context.Context, args []string) error {
		if _, err := model.takeName(args, 0); err != nil {
			return err
		}
		if *file == "" || options.ChunkTokens < 1 || options.Chunks < 0 {
			return usagef("bench perplexity needs -f TEXT, a positive -c, and --chunks of at least 0")
		}
		text, err := c.readText(ctx, *file)
		if err != nil {
			return err
		}
		measure := func(m *godwit.Model) error {
			bars := &progress{console: c}
			options.OnChunk = func(done, total int) { bars.update("score", int64(done), int64(total), false) }
			score, err := m.Score(ctx, text, options)
			if bars.finish(); err != nil {
				return err
			}
			return c.printScore(score, options.Base != nil, *asJSON)
		}
		if *base == "" {
			return model.use(ctx, measure, godwit.PrefixCache(0))
		}
		return model.original(*base).use(ctx, func(b *godwit.Model) error {
			options.Base = b
			return model.use(ctx, measure, godwit.PrefixCache(0))
		}, godwit.PrefixCache(0))
	}
}

func (c *console) printScore(score godwit.Score, hasBase, asJSON bool) error {
	switch {
	case asJSON && hasBase:
		return printJSON(c, score)
	case asJSON:
		return printJSON(c, map[string]float64{"perplexity": score.Perplexity, "tokens": float64(score.Tokens)})
	case hasBase:
		return c.printf("perplexity %.4f, KL divergence %.6f, on %d tokens\n", score.Perplexity, score.KLDivergence, score.Tokens)
	}
	return c.printf("perplexity %.4f, on %d tokens\n", score.Perplexity, score.Tokens)
}
