package whisper

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/models"
)

var checkpoint = models.Checkpoint{ModelTypes: []string{"whisper"}, Convert: convertCheckpoint}

type checkpointConfig struct {
	sizes
	Activation     string `json:"activation_function"`
	ScaleEmbedding bool   `json:"scale_embedding"`
	Tied           bool   `json:"tie_word_embeddings"`
}

func convertCheckpoint(text []byte, c *models.Conversion) error {
	config := checkpointConfig{ // Transformers' defaults
		Vocabulary: 51865, Bands: 80, Width: 384, AudioPositions: audioPositions, Context: 448,
		EncoderLayers: 4, EncoderHeads: 6, EncoderHidden: 1536, DecoderLayers: 4, DecoderHeads: 6, DecoderHidden: 1536,
		Activation: "gelu", Tied: true,
	}
	if err := json.Unmarshal(text, &config); err != nil {
		return err
	}
	switch err := config.setMetadata(c.Metadata); {
	case err != nil:
		return err
	case config.Activation != "gelu":
		return fmt.Errorf("activation_function %q is not supported (supported: gelu)", config.Activation)
	case config.ScaleEmbedding:
		return errors.New("scale_embedding is not supported")
	}
	c.VocabSize, c.Prefixes = config.Vocabulary, []string{"model."}
	c.Companions = []models.Companion{{Name: "generation_config.json", Read: func(text []byte) error { return config.setAlignment(text, c.Metadata) }}}
	for _, t := range config.tensors() {
		isPositions := strings.HasSuffix(t.gguf, "position_embd.weight")
		c.Tensors = append(c.Tensors, models.CheckpointTensor{Name: t.gguf, From: t.transformers, Shape: t.shape, KeepF32: isPositions})
	}
	c.AddEmbeddingsFrom(config.embedding().transformers, "proj_out.weight", config.Width, config.Tied)
	return nil
}

// setAlignment keeps the alignment heads of generation_config.json. A distilled model may have kept
// its teacher's, which don't fit it; those are left out.
func (s *sizes) setAlignment(text []byte, meta *gguf.Metadata) error {
	var config struct {
		Heads [][]int32 `json:"alignment_heads"`
	}
	if err := json.Unmarshal(text, &config); err != nil {
		return err
	}
	if pairs := slices.Concat(config.Heads...); len(pairs) > 0 && validAlignment(pairs, s.DecoderLayers, s.DecoderHeads) {
		meta.Set("whisper."+alignmentKey, gguf.ArrayOf(pairs))
	}
	return nil
}
