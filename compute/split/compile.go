package split

import (
	"errors"
	"fmt"
	"slices"

	"github.com/godwit/godwit/compute"
)

// Compile plans what the outputs need, and gives their variables memory where they are read.
func (b *Backend) Compile(outputs ...*compute.Tensor) (compute.Program, error) {
	nodes, packed, err := compute.Schedule(b.keepsWhole, outputs...)
	if err != nil {
		return nil, err
	}
	c := &compiler{backend: b, program: &program{outputs: map[*compute.Tensor]result{}}, results: map[*compute.Tensor]result{}}
	sides := b.assign(nodes)
	for i, node := range nodes {
		if i == 0 || sides[i] != sides[i-1] {
			c.begin(sides[i])
		}
		c.add(node)
	}
	for i, out := range outputs {
		if !packed[i].InPlace() {
			c.outputs[out] = c.results[packed[i]].keep()
		}
	}
	for _, s := range c.segments {
		if c.err == nil {
			s.program, c.err = b.sides[s.side].Compile(s.kept...)
		}
	}
	if c.err != nil {
		return nil, errors.Join(c.err, c.Close())
	}
	b.lock.Lock()
	defer b.lock.Unlock()
	for _, side := range sides {
		b.nodes[side]++
	}
	return c.program, nil
}

// A compiler rebuilds the nodes, segment by segment, over each side's own buffers. It keeps the first error.
type compiler struct {
	*program
	backend *Backend
	results map[*compute.Tensor]result // by storage
	err     error

	current *segment
	rebuilt map[*compute.Tensor]*compute.Tensor // in the current segment
}

// A result is a rebuilt node, and the segment that computes it.
type result struct {
	segment *segment
	tensor  *compute.Tensor
}

// keep makes the result an output of its segment.
func (r result) keep() result {
	if !slices.Contains(r.segment.kept, r.tensor) {
		r.segment.kept = append(r.segment.kept, r.tensor)
	}
	return r
}

func (c *compiler) begin(side Side) {
	c.current, c.rebuilt = &segment{side: side}, map[*compute.Tensor]*compute.Tensor{}
	c.segments = append(c.segments, c.current)
}

func (c *compiler) add(node *compute.Tensor) {
	if cache := node.CacheOperand(); cache != nil {
		c.share(cache, true)
	}
	r := result{c.current, c.rebuild(node)}
	if node.InPlace() {
		for _, written := range node.Changed() {
			c.share(written, true)
		}
		c.rebuilt[node] = r.keep().tensor
		return
	}
	if node.Buffer != nil {
		r.tensor.Buffer = c.share(node, true)
	}
	c.rebuilt[node.Storage], c.results[node.Storage] = r.tensor, r // a stand-in has the storage of a fused op
}

func (c *compiler) rebuild(t *compute.Tensor) *compute.Tensor {
	inputs := make([]*compute.Tensor, len(t.Inputs))
	for i, in := range t.Inputs {
		inputs[i] = c.operand(in)
	}
	return t.Rebuilt(inputs...)
}

// operand returns what stands for t in the current segment.
func (c *compiler) operand(t *compute.Tensor) *compute.Tensor {
	if known := c.rebuilt[t]; known != nil {
		return known
	}
	var own *compute.Tensor
	switch {
	case t.InPlace(): // an earlier segment did it
		own = c.operand(t.Inputs[0])
	case t.Op == compute.OpView:
		own = c.rebuild(t)
	case t.Op == compute.OpVariable:
		own = t.Rebuilt()
		own.Buffer = c.share(t, false)
	default:
		own = c.receive(t)
	}
	c.rebuilt[t] = own
	return own
}

// share returns the current side's copy of t's buffer.
func (c *compiler) share(t *compute.Tensor, only bool) compute.Buffer {
	b, ok := t.Buffer.(*buffer)
	if c.err == nil && (!ok || b.backend != c.backend) {
		c.err = fmt.Errorf("%s is in another backend's buffer", t)
	}
	if c.err != nil {
		return nil
	}
	own, err := b.share(c.current.side, only)
	if err != nil {
		c.err = fmt.Errorf("%s: %w", t, err)
	}
	return own
}

// receive returns a variable that gets an earlier segment's result at each run.
func (c *compiler) receive(t *compute.Tensor) *compute.Tensor {
	if c.err != nil {
		return t
	}
	staging, err := c.backend.sides[c.current.side].Allocate(t.Type.RowBytes(t.Offset) + t.Bytes())
	if c.err = err; err != nil {
		return t
	}
	variable := t.Graph.Variable("", staging, t.Type, t.Shape...)
	variable.Offset = t.Offset // which t's views have too
	c.current.received = append(c.current.received, transfer{c.results[t].keep(), variable})
	return variable
}
