package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/tokenizer"
)

func (r *runner) printInfo(ctx context.Context) error {
	path, err := r.model.fetch(ctx)
	if err != nil {
		return err
	}
	info, err := godwit.Inspect(ctx, path)
	if err != nil {
		return err
	}
	if r.json {
		return printJSON(r.console, info)
	}
	var types []string
	for _, name := range slices.Sorted(maps.Keys(info.TensorTypes)) {
		types = append(types, fmt.Sprintf("%d %s", info.TensorTypes[name], name))
	}
	// The file's own strings are quoted, so that they can't drive the terminal.
	return r.printf(`file           %s
name           %q
kind           %s
architecture   %q
layers         %d
width          %d
vocabulary     %d
context        %d
chat template  %t
parameters     %d
size           %s
tensors        %s
fingerprint    %s
`, path, info.Name, info.Kind, info.Architecture, info.Layers, info.Width, info.Vocabulary, info.ContextLength, info.Chat,
		info.Parameters, megabytes(info.Bytes), strings.Join(types, ", "), info.Fingerprint)
}

func megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }

// printTokens needs the vocabulary alone, so it works on a file with no tensors.
func (r *runner) printTokens(ctx context.Context, text string) error {
	path, err := r.model.fetch(ctx)
	if err != nil {
		return err
	}
	file, err := gguf.Open(path, models.Formats()...)
	if err != nil {
		return err
	}
	vocabulary, err := tokenizer.New(file.Metadata)
	if err := errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	ids := []int32{}
	if r.raw {
		ids = append(ids, vocabulary.EncodePrompt([]tokenizer.Span{{Text: text, Trusted: true}})...)
	} else {
		ids = append(ids, vocabulary.Encode(text)...)
	}
	if r.json {
		return printJSON(r.console, map[string][]int32{"tokens": ids})
	}
	var line []byte
	for _, id := range ids {
		line = strconv.AppendInt(append(line, ' '), int64(id), 10)
	}
	return r.printf("%s\n", line[min(1, len(line)):])
}
