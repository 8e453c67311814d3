package compute

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/godwit/godwit/quant"
)

// An Op names an operation. Each is declared beside its constructor and shape rule.
type Op string

// A Tensor is a node of a graph: an op, its operands, and the layout of its result.
// The fields are for backends to read; don't change them.
type Tensor struct {
	Graph  *Graph
	Op     Op
	Inputs []*Tensor
	Attributes

	Type    quant.Type
	Shape   Shape
	Strides []int   // in values; a quantized tensor's rows are whole blocks
	Offset  int     // in values, from the start of Storage
	Storage *Tensor // owns the memory: itself, unless this is a view or was written in place

	order   int                       // of creation, which is the order of execution
	compose func() *Tensor            // a fused op's composed form
	rules   []rule                    // for the gradients of its operands
	sources []*Tensor                 // if set, what the rules are for in place of the operands, which are made from them
	onto    func(sum *Tensor) *Tensor // builds sum + t as one op, where there is one
}

// Attributes are the settings of an op. Its constructor says which it uses.
type Attributes struct {
	Name    string
	Buffer  Buffer // where a variable lies; a result that has one is written there too
	Factor  float32
	Epsilon float32
	Precise bool
	Stride  int
	Reach   int

	Low, High float32
	Axis      int
	Offsets   [MaxRank]int
	Window    Window
	Ascending bool
}

// OpVariable is a tensor in a [Buffer].
const OpVariable Op = "variable"

// Variable returns a tensor that lies in a buffer, row after row: a weight, an input or a cache.
// The buffer need hold only as much as a run's sizes reach.
func (g *Graph) Variable(name string, buffer Buffer, t quant.Type, shape ...Dim) *Tensor {
	v := g.node(OpVariable, t, shape)
	v.Name, v.Buffer = name, buffer
	switch {
	case buffer == nil:
		return v.refuse("it has no buffer")
	case !v.isInteger() && t.CheckDecodable() != nil:
		return v.refuse(t.CheckDecodable().Error())
	case t.IsQuantized() && (v.dim(-1).IsSymbol() || int(v.dim(-1))%t.BlockSize() != 0):
		return v.refuse("its rows are not whole blocks")
	}
	return v
}

// node adds a tensor with memory of its own.
func (g *Graph) node(op Op, t quant.Type, shape Shape, inputs ...*Tensor) *Tensor {
	g.tensors++
	n := &Tensor{Graph: g, Op: op, Inputs: inputs, Type: t, Shape: slices.Clone(shape), Strides: make([]int, len(shape)), order: g.tensors}
	n.Storage = n
	if len(shape) > MaxRank {
		return n.refuse(fmt.Sprintf("it has more than %d dimensions", MaxRank))
	}
	if slices.ContainsFunc(inputs, func(in *Tensor) bool { return in.Graph != g }) {
		return n.refuse("its operands are from different graphs")
	}
	stride := 1
	for axis := len(shape) - 1; axis >= 0; axis-- {
		size := g.Largest(shape[axis])
		if size < 1 || size > math.MaxInt>>4/stride {
			return n.refuse("a dimension of " + g.format(shape) + " is below 1 or too large")
		}
		n.Strides[axis], stride = stride, stride*size
	}
	return n
}

// refuse records a mistake in building t. Later ops may build on t; they will never run.
func (t *Tensor) refuse(reason string) *Tensor {
	t.Graph.fail(fmt.Errorf("%s: %s", t.Describe(), reason))
	return t
}

// require refuses t unless the condition holds.
func (t *Tensor) require(condition bool, reason string) *Tensor {
	if !condition {
		t.refuse(reason)
	}
	return t
}

func (t *Tensor) requireFloats() *Tensor {
	return t.require(!slices.ContainsFunc(t.Inputs, func(in *Tensor) bool { return in.Type != quant.F32 }), "it takes F32")
}

// String returns the tensor's type and shape, after its name if it has one.
func (t *Tensor) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s %s%s", t.Name, t.Type, t.Graph.format(t.Shape)))
}

// Describe returns the op with its operands' types and shapes.
func (t *Tensor) Describe() string {
	operands := []string{t.String()}
	if len(t.Inputs) > 0 {
		operands = nil
	}
	for _, in := range t.Inputs {
		operands = append(operands, in.String())
	}
	return fmt.Sprintf("%s(%s)", t.Op, strings.Join(operands, ", "))
}

// dim returns an axis's dimension, counting from the end if it is negative. A missing axis has size 1.
func (t *Tensor) dim(axis int) Dim {
	if axis, ok := t.axis(axis); ok {
		return t.Shape[axis]
	}
	return 1
}

// axis returns an axis counted from the start, and whether t has it.
func (t *Tensor) axis(axis int) (int, bool) {
	if axis < 0 {
		axis += len(t.Shape)
	}
	return axis, axis >= 0 && axis < min(len(t.Shape), MaxRank)
}

// Bytes returns the memory that a tensor with storage of its own takes at its largest.
func (t *Tensor) Bytes() int {
	values := 1
	for _, d := range t.Shape {
		values *= t.Graph.Largest(d)
	}
	return t.Type.RowBytes(values)
}

// Composed builds a fused op again from simpler ones, as its fallback and its test oracle.
// It returns nil for an op that is not fused.
func (t *Tensor) Composed() *Tensor {
	if t.compose == nil {
		return nil
	}
	return t.compose()
}
