package models

import (
	"fmt"
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/fault"
	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/quant"
)

// A Weight is a tensor in a backend's buffer.
type Weight struct {
	Name   string
	Type   quant.Type
	Shape  compute.Shape
	Buffer compute.Buffer
}

// Has reports whether the file has a tensor.
func (l *Loader) Has(name string) bool {
	_, ok := l.file.Tensor(name)
	return ok
}

// tensor returns a tensor that has the shape that the keys call for, or nil after an error.
func (l *Loader) tensor(name string, shape []int) *gguf.Tensor {
	t, ok := l.file.Tensor(name)
	switch l.bound[name] = true; {
	case !ok:
		l.fail(fmt.Errorf("tensor %s is missing", name))
	case t.Type.CheckDecodable() != nil:
		l.fail(fmt.Errorf("%s: %w", name, t.Type.CheckDecodable()))
	case !slices.Equal(t.Shape, shape):
		l.fail(fmt.Errorf("tensor %s has the shape %v, and the %s.* keys call for %v", name, t.Shape, l.architecture, shape))
	}
	if l.err != nil {
		return nil
	}
	return t
}

// Weight binds a tensor of a given shape.
func (l *Loader) Weight(name string, shape ...int) *Weight {
	w := &Weight{Name: name, Shape: shapeOf(shape)}
	if t := l.tensor(name, shape); t != nil {
		buffer, err := l.backend.Import(t.Data)
		w.Type, w.Buffer = t.Type, buffer
		l.fail(err)
	}
	return w
}

// Floats reads a small tensor on the host. It returns nil after an error.
func (l *Loader) Floats(name string, shape ...int) []float32 {
	t := l.tensor(name, shape)
	if t == nil {
		return nil
	}
	values := make([]float32, len(t.Data)/t.Type.BlockBytes()*t.Type.BlockSize())
	l.fail(fault.Guard(func() error { return quant.Decode(t.Type, values, t.Data) }))
	return values
}

// Transposed binds a copy of a small matrix, with its axes swapped.
func (l *Loader) Transposed(name string, rows, columns int) *Weight {
	values := l.Floats(name, rows, columns)
	if values == nil {
		return nil
	}
	swapped := make([]float32, len(values))
	kernel.Default().Transpose(kernel.Rows{Data: swapped, Stride: rows}, kernel.Rows{Data: values, Stride: columns}, rows, columns)
	return l.computed(name+".transposed", swapped, columns, rows)
}

func (l *Loader) computed(name string, values []float32, shape ...int) *Weight {
	buffer, err := l.backend.Import(compute.Bytes(values))
	l.fail(err)
	return &Weight{name, quant.F32, shapeOf(shape), buffer}
}

func shapeOf(sizes []int) (shape compute.Shape) {
	for _, size := range sizes {
		shape = append(shape, compute.Dim(size))
	}
	return shape
}

// Table binds a matrix with however many rows it has.
func (l *Loader) Table(name string, width int) *Weight {
	rows := 1
	if t, ok := l.file.Tensor(name); ok && len(t.Shape) > 0 {
		rows = max(1, t.Shape[0])
	}
	return l.Weight(name, rows, width)
}

// Linear binds name.weight, and name.bias if the file has it.
func (l *Loader) Linear(name string, outputs, inputs int) Linear {
	linear := Linear{Weight: l.Weight(name+".weight", outputs, inputs)}
	linear.Update = l.adapter.update(linear.Weight)
	if l.Has(name + ".bias") {
		linear.Bias = l.Weight(name+".bias", outputs)
	}
	return linear
}

// RMSNorm binds name.weight.
func (l *Loader) RMSNorm(name string, width int) RMSNorm {
	return RMSNorm{l.Weight(name+".weight", width), float32(l.Positive("attention.layer_norm_rms_epsilon"))}
}

// LayerNorm binds name.weight and name.bias.
func (l *Loader) LayerNorm(name string, width int) LayerNorm {
	return LayerNorm{l.Weight(name+".weight", width), l.Weight(name+".bias", width), float32(l.Positive("attention.layer_norm_epsilon"))}
}

const tokenEmbedding = "token_embd.weight"

// Embeddings binds the token embedding, with however many rows it has, and the output head.
// A file with no output matrix ties the two.
func (l *Loader) Embeddings(width int) (embedding Embedding, head Linear) {
	embedding.Weight = l.Table(tokenEmbedding, width)
	embedding.Update = l.adapter.update(embedding.Weight)
	if head.Weight = embedding.Weight; l.Has("output.weight") {
		head = l.Linear("output", embedding.Rows(), width)
	}
	head.Precise = true
	return embedding, head
}
