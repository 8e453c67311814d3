package cli

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/godwit/godwit"
)

type embedFlags struct {
	query                    string
	asQuery, truncate, chunk bool
}

func addEmbedFlags(flags *pflag.FlagSet) *embedFlags {
	e := &embedFlags{}
	markKind(flags, func() { flags.BoolVar(&e.asQuery, "as-query", false, "give the texts the model's prefix for a query") }, godwit.KindEmbedding)
	markKind(flags, func() { flags.StringVar(&e.query, "query", "", "the `TEXT` that the others are scored against") }, godwit.KindReranker)
	markKind(flags, func() {
		flags.BoolVar(&e.truncate, "truncate", false, "read only the start of a text that is over the limit")
		flags.BoolVar(&e.chunk, "chunk", false, "cut a text that is over the limit into chunks")
	}, godwit.KindEmbedding, godwit.KindReranker)
	return e
}

// embed prints a line of numbers for each text: its vector, or its score.
func (r *runner) embed(ctx context.Context, model *godwit.Model, args []string) error {
	kind, e := model.Info().Kind, r.embedding
	switch err := r.refuseOtherKinds(kind); {
	case err != nil:
		return err
	case e.truncate && e.chunk:
		return usagef("use one of --truncate and --chunk")
	case kind == godwit.KindReranker && !r.flags.Changed("query"):
		return usagef("a reranker needs --query")
	}
	texts, err := r.readTexts(ctx, args)
	if err != nil {
		return err
	}
	var length godwit.LengthOption
	if e.truncate {
		length = godwit.Truncated()
	} else if e.chunk {
		length = godwit.Chunked()
	}
	if kind == godwit.KindReranker {
		err = r.printScores(ctx, model, texts, length)
	} else {
		err = r.printVectors(ctx, model, texts, length)
	}
	if errors.As(err, new(*godwit.TooLongError)) && length == 0 {
		return errors.Join(err, errors.New("--chunk or --truncate would take it"))
	}
	return err
}

// readTexts takes the arguments, or else each line of -f or stdin that is not blank.
func (r *runner) readTexts(ctx context.Context, texts []string) ([]string, error) {
	if r.flags.Changed("prompt") {
		texts = append(texts, r.prompt)
	}
	switch {
	case len(texts) > 0 && r.file != "":
		return nil, usagef("the texts are given twice; use TEXT or -f")
	case len(texts) > 0:
		return texts, nil
	case r.file == "" && r.stdinIsTerminal:
		return nil, usagef("no text given; name some, or pipe in one on each line")
	case r.file == "":
		r.file = "-"
	}
	all, err := r.readText(ctx, r.file)
	for line := range strings.Lines(all) {
		if strings.TrimSpace(line) != "" {
			texts = append(texts, strings.TrimRight(line, "\r\n"))
		}
	}
	if err == nil && len(texts) == 0 {
		err = errors.New("there is no text")
	}
	return texts, err
}

func (r *runner) printScores(ctx context.Context, model *godwit.Model, texts []string, length godwit.LengthOption) error {
	scores, err := model.Rerank(ctx, r.embedding.query, texts, length)
	switch {
	case err != nil:
		return err
	case r.json:
		return printJSON(r.console, map[string][]float32{"scores": scores})
	}
	return r.printRows(slices.Collect(slices.Chunk(scores, 1)))
}

func (r *runner) printVectors(ctx context.Context, model *godwit.Model, texts []string, length godwit.LengthOption) error {
	options := []godwit.EmbedOption{length}
	if r.embedding.asQuery {
		options = append(options, godwit.AsQuery())
	}
	chunks, err := model.Embed(ctx, texts, options...)
	var vectors [][]float32
	for _, chunk := range chunks {
		vectors = append(vectors, chunk.Vector)
	}
	switch {
	case err != nil:
		return err
	case r.json:
		return printJSON(r.console, struct {
			Embeddings [][]float32        `json:"embeddings"`
			Chunks     []godwit.Embedding `json:"chunks"`
		}{vectors, chunks})
	}
	return r.printRows(vectors)
}

func (c *console) printRows(rows [][]float32) error {
	var line []byte
	for _, row := range rows {
		line = line[:0]
		for _, x := range row {
			line = strconv.AppendFloat(append(line, ' '), float64(x), 'g', -1, 32)
		}
		if err := c.printf("%s\n", line[1:]); err != nil {
			return err
		}
	}
	return nil
}
