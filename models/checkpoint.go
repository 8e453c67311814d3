package models

import (
	"fmt"
	"regexp"

	"github.com/godwit/godwit/gguf"
)

// A Checkpoint says how a family's Hugging Face checkpoints become GGUF.
type Checkpoint struct {
	// ModelTypes are the values of model_type in config.json that the family serves.
	ModelTypes []string
	// Convert reads the text of config.json and describes the GGUF file in c. It
	// refuses a setting that the family's network would run wrongly.
	Convert func(config []byte, c *Conversion) error
}

// A Conversion describes the GGUF form of one checkpoint, apart from its tokenizer.
type Conversion struct {
	Metadata  *gguf.Metadata
	VocabSize int
	// Tensors are in the order to write them.
	Tensors []CheckpointTensor
	// One of the Prefixes may start the checkpoint's tensor names. From leaves out the first that does.
	Prefixes []string
	// Ignored matches the names of saved tensors that the network has no use for, such as buffers. It may be nil.
	Ignored *regexp.Regexp
	// Companions are given, in order, the texts of other JSON files that the checkpoint has.
	Companions []Companion
}

// A Companion reads a file of a checkpoint, such as generation_config.json.
type Companion struct {
	Name string
	Read func(text []byte) error
}

// A CheckpointTensor says where one GGUF tensor comes from.
type CheckpointTensor struct {
	Name  string // in GGUF
	Shape []int  // in GGUF, in NumPy's order
	From  string // the name in the checkpoint

	// Twin is read when From is absent: either of two tied tensors may be the one saved.
	Twin string
	// Optional tensors may be absent.
	Optional bool
	// Transposed matrices are saved as [inputs, outputs].
	Transposed bool
	// RotaryHeads, if not 0, is the number of heads along the first dimension. Transformers
	// rotates element i of a head with element i + size/2; the two become neighbours.
	RotaryHeads int
	// Saved, if not nil, is the shape in the checkpoint. Rows or Columns then say where each row or column is there,
	// if not in the same place. A row of a vector is one value.
	Saved         []int
	Rows, Columns func(index int) int
	// Each, if not empty, names the parts that the first dimension may be saved in, with %d for the index.
	Each string
	// Convert, if not nil, changes each value of a small tensor.
	Convert func(float32) float32
	// KeepF32 keeps a matrix in F32 in a file of any type, as vectors always are.
	KeepF32 bool
	// Values, if not nil, are the content of a vector that is computed and not read.
	Values []float32
}

// Limits on the sizes in config.json, far above any real model's.
const (
	MaxCheckpointLayers = 1 << 12
	MaxCheckpointSize   = 1 << 24
)

// SetSize stores a size in the metadata, if it is from 1 to limit. field is its name in config.json.
func (c *Conversion) SetSize(key, field string, size, limit int) error {
	if size < 1 || size > limit {
		return fmt.Errorf("%s is %d; it must be from 1 to %d", field, size, limit)
	}
	c.Metadata.Set(key, gguf.ValueOf(uint32(size)))
	return nil
}

// SetPositive stores a number in the metadata as a float32, if it is positive and fits.
func (c *Conversion) SetPositive(key, field string, x float64) error {
	if fits := x >= 1e-38 && x <= 1e38; !fits {
		return fmt.Errorf("%s is %v; it must be a positive float32", field, x)
	}
	c.Metadata.Set(key, gguf.ValueOf(float32(x)))
	return nil
}

// AddModule adds t's weight, and its bias if it has one. t's names lack those endings.
func (c *Conversion) AddModule(t CheckpointTensor, hasBias bool) {
	bias := CheckpointTensor{Name: t.Name + ".bias", From: t.From + ".bias", Shape: t.Shape[:1], RotaryHeads: t.RotaryHeads}
	t.Name += ".weight"
	t.From += ".weight"
	c.Tensors = append(c.Tensors, t)
	if hasBias {
		c.Tensors = append(c.Tensors, bias)
	}
}

// AddEmbeddings adds the token embedding and the output matrix, which a tied model may lack.
func (c *Conversion) AddEmbeddings(from string, width int, tied bool) {
	c.AddEmbeddingsFrom(from, "lm_head.weight", width, tied)
}

// AddEmbeddingsFrom is AddEmbeddings for a checkpoint that has another name for the output matrix.
func (c *Conversion) AddEmbeddingsFrom(from, outputFrom string, width int, tied bool) {
	shape := []int{c.VocabSize, width}
	embedding := CheckpointTensor{Name: "token_embd.weight", From: from, Shape: shape}
	output := CheckpointTensor{Name: "output.weight", From: outputFrom, Shape: shape, Optional: tied}
	if tied {
		embedding.Twin = output.From
	}
	c.Tensors = append(c.Tensors, embedding, output)
}
