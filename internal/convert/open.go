package convert

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/fault"
	"github.com/godwit/godwit/internal/source"
	"github.com/godwit/godwit/models"
	_ "github.com/godwit/godwit/models/all"
	"github.com/godwit/godwit/tokenizer"
)

// OpenModel opens a checkpoint folder or a model's file, at the precision in which it was saved.
func OpenModel(ctx context.Context, path string) (*source.Source, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return Open(ctx, path)
	}
	return source.OpenGGUF(path, models.Formats()...)
}

// Open presents the checkpoint in dir as a GGUF file would: with its metadata, tensor
// names and row order, but at the original precision. It reads no tensor data.
func Open(ctx context.Context, dir string) (*source.Source, error) {
	conversion, err := readConfig(dir)
	if err != nil {
		return nil, err
	}
	src, err := source.OpenSafetensors(dir)
	if err != nil {
		return nil, err
	}
	if err := apply(ctx, conversion, src, dir); err != nil {
		return nil, errors.Join(err, src.Close())
	}
	return src, nil
}

func apply(ctx context.Context, c *models.Conversion, src *source.Source, dir string) (err error) {
	src.Metadata = c.Metadata
	// The tensors go first: they vouch for the vocabulary size that the tokenizer allocates.
	if src.Tensors, err = mapTensors(c, src.Tensors); err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	if err := readSampling(dir, c.Metadata); err != nil {
		return err
	}
	return readTokenizer(ctx, dir, c)
}

// CheckConfig refuses a checkpoint that we can't run, from its config.json alone.
func CheckConfig(dir string) error {
	_, err := readConfig(dir)
	return err
}

func readConfig(dir string) (*models.Conversion, error) {
	path := filepath.Join(dir, "config.json")
	var text json.RawMessage
	err := source.ReadJSON(path, &text)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a Hugging Face checkpoint: %w", dir, err)
	}
	if err != nil {
		return nil, err
	}
	c, err := parseConfig(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, readCompanions(dir, c)
}

func readCompanions(dir string, c *models.Conversion) error {
	for _, companion := range c.Companions {
		path := filepath.Join(dir, companion.Name)
		var text json.RawMessage
		if err := source.ReadJSON(path, &text); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		if err := companion.Read(text); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

func parseConfig(text []byte) (*models.Conversion, error) {
	var config struct {
		ModelType    string    `json:"model_type"`
		Quantization *struct{} `json:"quantization_config"`
	}
	if err := json.Unmarshal(text, &config); err != nil {
		return nil, err
	}
	family, err := familyOf(config.ModelType)
	if err != nil {
		return nil, err
	}
	if config.Quantization != nil {
		return nil, errors.New("a checkpoint with a quantization_config is not supported; use the original checkpoint or a GGUF file")
	}
	c := &models.Conversion{Metadata: new(gguf.Metadata)}
	c.Metadata.Set("general.architecture", gguf.ValueOf(family.Architecture))
	c.Metadata.Set("general.type", gguf.ValueOf("model"))
	return c, family.Checkpoint.Convert(text, c)
}

func familyOf(modelType string) (models.Family, error) {
	var supported []string
	for _, family := range models.Families() {
		if slices.Contains(family.Checkpoint.ModelTypes, modelType) {
			return family, nil
		}
		supported = append(supported, family.Checkpoint.ModelTypes...)
	}
	slices.Sort(supported)
	return models.Family{}, fmt.Errorf("model_type %q is not supported (supported: %s)", modelType, strings.Join(supported, ", "))
}

// readTokenizer doesn't wait once ctx ends: a large vocabulary takes a few hundred
// milliseconds to parse, and that can't be interrupted.
func readTokenizer(ctx context.Context, dir string, c *models.Conversion) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() {
		done <- fault.Guard(func() error { return tokenizer.FromCheckpoint(os.DirFS(dir), c.VocabSize, c.Metadata) })
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-done:
		if err != nil {
			return fmt.Errorf("%s: %w", dir, err)
		}
		return nil
	}
}
