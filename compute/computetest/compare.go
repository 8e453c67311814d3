package computetest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/godwit/godwit/compute"
)

// A Difference is how one node's result on the tested backend differs from the reference's.
type Difference struct {
	Node *compute.Tensor
	// Error is the normalized squared error, and Tolerance is ggml's for the op.
	Error, Tolerance float64
	// Err is nil for a pass, and wraps [ErrUnsupported] for a node that the tested backend declines.
	Err error
}

// Compare returns a backend that is the reference, but that after each run also runs every node alone on
// the tested backend, and reports how the two differ. A node gets the reference's operands, so an
// error shows where it is made and nowhere after.
//
// The tested backend has caches of its own, which only the programs write. Closing the result closes
// the reference alone. It is not safe for concurrent use.
func Compare(reference, tested compute.Backend, report func(Difference)) compute.Backend {
	return &comparison{reference, tested, report, map[compute.Buffer]compute.Buffer{}}
}

type comparison struct {
	compute.Backend
	tested compute.Backend
	report func(Difference)
	caches map[compute.Buffer]compute.Buffer // the tested one for each of the reference's
}

func (c *comparison) Close() (err error) {
	for _, cache := range c.caches {
		err = errors.Join(err, cache.Free())
	}
	clear(c.caches)
	return errors.Join(err, c.Backend.Close())
}

// Compile makes an output of every node, so that none is fused away or overwritten.
func (c *comparison) Compile(outputs ...*compute.Tensor) (compute.Program, error) {
	everything := func(*compute.Tensor) bool { return true }
	nodes, _, err := compute.Schedule(everything, outputs...)
	if err != nil {
		return nil, err
	}
	if nodes, _, err = compute.Schedule(everything, slices.Concat(outputs, c.composedForms(nodes))...); err != nil {
		return nil, err
	}
	program, err := c.Backend.Compile(slices.Concat(outputs, nodes)...)
	if err != nil {
		return nil, err
	}
	return &comparedProgram{program, c, nodes}, nil
}

// composedForms returns what the tested backend would run in place of the fused ops that it declines.
// Attention over a cache is left out: its form takes memory for every token's whole context.
func (c *comparison) composedForms(nodes []*compute.Tensor) (forms []*compute.Tensor) {
	for _, node := range nodes {
		if c.tested.Supports(node) || node.CacheOperand() != nil {
			continue
		}
		if form := node.Composed(); form != nil {
			forms = append(forms, form)
		}
	}
	return forms
}

type comparedProgram struct {
	compute.Program
	comparison *comparison
	nodes      []*compute.Tensor
}

func (p *comparedProgram) Run(ctx context.Context, sizes ...int) error {
	if err := p.Program.Run(ctx, sizes...); err != nil {
		return err
	}
	for _, node := range p.nodes {
		difference := p.compare(ctx, node, sizes)
		if err := ctx.Err(); err != nil {
			return err
		}
		if node.Op != compute.OpStoreKV || difference.Err != nil { // a store is checked by what reads it
			p.comparison.report(difference)
		}
	}
	return nil
}

func (p *comparedProgram) compare(ctx context.Context, node *compute.Tensor, sizes []int) Difference {
	d, c := Difference{Node: node, Tolerance: ggmlTolerance(node.Op), Err: ErrUnsupported}, p.comparison
	if !c.tested.Supports(node) || node.InPlace() && node.Op != compute.OpStoreKV { // what it read is gone
		return d
	}
	got, err := (&loneNode{comparedProgram: p, backend: c.tested, sizes: sizes}).run(ctx, node, node.Precise)
	if d.Err = err; err != nil || node.Op == compute.OpStoreKV {
		return d
	}
	want, err := readValues(p.Program, node, sizes)
	if err == nil && node.Op == compute.OpMatMul && node.Inputs[1].Type.IsQuantized() && !node.Precise {
		// A backend may round the activations to int8 or not. With a real model's outliers, the two are over the tolerance apart.
		var unrounded []float64
		unrounded, err = (&loneNode{comparedProgram: p, backend: c.Backend, sizes: sizes}).run(ctx, node, true)
		if err == nil && normalizedSquaredError(got, unrounded) < normalizedSquaredError(got, want) {
			want = unrounded
		}
	}
	if d.Err = err; err == nil {
		d.Error, d.Err = normalizedSquaredError(got, want), checkValues(got, want, d.Tolerance)
	}
	return d
}

// readValues returns what a run gave t, without the room that an inner symbol leaves.
func readValues(program compute.Program, t *compute.Tensor, sizes []int) ([]float64, error) {
	data, err := readBytes(program, t, t.Extent(sizes))
	r := reference{sizes: sizes, storage: map[*compute.Tensor][]float64{t: valuesOf(t.Type, data)}}
	return r.gather(t), err
}

func ggmlTolerance(op compute.Op) float64 {
	switch op {
	case compute.OpMatMul, compute.OpAttention,
		compute.OpOutProd, compute.OpMatMulID, compute.OpCausalAttention, compute.OpMutualAttention, compute.OpCausalAttentionBack:
		return 5e-4
	case compute.OpSoftmax, compute.OpMaskedSoftmax:
		return 1e-6
	}
	return 1e-7
}

// A loneNode runs one node on a backend, with the reference's operands. It keeps the first error.
type loneNode struct {
	*comparedProgram
	backend compute.Backend
	sizes   []int
	buffers []compute.Buffer
	err     error
}

func (l *loneNode) run(ctx context.Context, original *compute.Tensor, precise bool) (values []float64, err error) {
	defer func() { err = errors.Join(err, l.free()) }()
	node := l.rebuild(original)
	if node.Precise = precise; l.err != nil {
		return nil, l.err
	}
	program, err := l.backend.Compile(node)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, program.Close()) }()
	if err := program.Run(ctx, l.sizes...); err != nil || node.Op == compute.OpStoreKV {
		return nil, err
	}
	return readValues(program, node, l.sizes)
}

func (l *loneNode) rebuild(t *compute.Tensor) *compute.Tensor {
	inputs := make([]*compute.Tensor, len(t.Inputs))
	for i, in := range t.Inputs {
		switch {
		case in.Storage == t.CacheOperand():
			inputs[i] = l.cache(in.Storage)
		case in.Op == compute.OpView:
			inputs[i] = l.rebuild(in)
		default:
			inputs[i] = l.copyOf(in)
		}
	}
	return t.Rebuilt(inputs...)
}

func (l *loneNode) cache(t *compute.Tensor) *compute.Tensor {
	c, own := l.comparison, t.Rebuilt()
	if c.caches[t.Buffer] == nil {
		buffer, err := c.tested.Allocate(4)
		if l.fail(err); err != nil {
			return own
		}
		c.caches[t.Buffer] = buffer
	}
	own.Buffer = c.caches[t.Buffer]
	l.fail(own.Buffer.Grow(t.Extent(l.sizes)))
	return own
}

// copyOf returns a variable with the reference's values of t.
func (l *loneNode) copyOf(t *compute.Tensor) *compute.Tensor {
	extent := t.Extent(l.sizes)
	data := make([]byte, max(4, extent))
	if t.Op == compute.OpVariable {
		l.fail(t.Buffer.Read(0, data[:extent]))
	} else {
		l.fail(l.Read(t, 0, data[:extent]))
	}
	buffer, err := l.backend.Import(data)
	if l.fail(err); err != nil {
		return t
	}
	l.buffers = append(l.buffers, buffer)
	return t.Graph.Variable(t.Name, buffer, t.Type, t.Shape...)
}

func (l *loneNode) fail(err error) {
	if l.err == nil && err != nil {
		l.err = fmt.Errorf("moving values between the backends: %w", err)
	}
}

func (l *loneNode) free() (err error) {
	for _, buffer := range l.buffers {
		err = errors.Join(err, buffer.Free())
	}
	return err
}
