package calibrate

import (
	"errors"
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/quant"
)

// A part is a piece of the network that runs alone, on one whole sequence.
type part struct {
	build  func(p *models.Pass, x *compute.Tensor) *compute.Tensor
	isHead bool
}

func (c *calibration) embedding() part {
	return part{build: func(p *models.Pass, _ *compute.Tensor) *compute.Tensor { return c.network.Embed(p) }}
}

func (c *calibration) layer(i int) part {
	return part{build: func(p *models.Pass, x *compute.Tensor) *compute.Tensor { return c.network.Layer(p, i, x) }}
}

func (c *calibration) head() part { return part{build: c.network.Head, isHead: true} }

// A machine is the inputs of a pass over one sequence. The layers share one cache.
type machine struct {
	spec                           models.Spec
	length                         int
	tokens, counting, zeros, cache compute.Buffer
	reads                          compute.Buffer // of a recurrent state, which lies in the cache too
}

func pagesFor(tokens int) int { return ceilDiv(tokens, compute.PageTokens) }

func cacheBytes(layers []models.LayerState, tokens int) (bytes int) {
	for _, layer := range layers {
		bytes += pagesFor(tokens) * layer.KV.PageBytes()
		bytes += 4 * layer.Recurrent
	}
	return bytes
}

func newMachine(backend compute.Backend, spec models.Spec, length int) (m *machine, err error) {
	m = &machine{spec: spec, length: length}
	allocate := func(bytes int) compute.Buffer {
		buffer, failure := backend.Allocate(bytes)
		err = errors.Join(err, failure)
		return buffer
	}
	// A layer touches only the start of the cache, and the rest takes no memory.
	m.tokens, m.counting, m.zeros, m.cache = allocate(4*length), allocate(4*length), allocate(4*length), allocate(cacheBytes(spec.Layers, length))
	if m.reads = allocate(4 * length); err != nil {
		return nil, err
	}
	counting := make([]int32, length)
	for i := range counting {
		counting[i] = int32(i)
	}
	return m, errors.Join(m.counting.Write(0, compute.Bytes(counting)), m.reads.Write(0, compute.Bytes([]int32{-1})))
}

// newPass wants every row, so that the last layer is like the others.
func (m *machine) newPass() *models.Pass {
	g, length, pages := &compute.Graph{}, compute.Dim(m.length), compute.Dim(pagesFor(m.length))
	p := &models.Pass{
		Graph:  g,
		Tokens: g.Variable("tokens", m.tokens, quant.I32, length),
		Wanted: g.Variable("wanted", m.counting, quant.I32, length),
		Paging: compute.Paging{
			Positions: g.Variable("positions", m.counting, quant.I32, length),
			Tables:    g.Variable("tables", m.zeros, quant.I32, length),
			Pages:     g.Variable("pages", m.counting, quant.I32, pages),
		},
	}
	p.Caches, p.States = make([]compute.Cache, len(m.spec.Layers)), make([]compute.State, len(m.spec.Layers))
	for i, layer := range m.spec.Layers {
		if layer.Recurrent == 0 {
			p.Caches[i] = g.Cache("cache", m.cache, pages, layer.KV)
			continue
		}
		slots := g.Variable("state", m.cache, quant.F32, 1, compute.Dim(layer.Recurrent))
		p.States[i] = compute.State{Slots: slots, Reads: g.Variable("reads", m.reads, quant.I32, length), Writes: p.Paging.Tables}
	}
	return p
}

// A trace is the graph of a part, with its matrices.
type trace struct {
	x, out *compute.Tensor
	stages []stage
	used   []string // every weight
}

// A stage is the matrices that share an input.
type stage struct {
	weights       []string
	input, output *compute.Tensor
	// sum is the residual stream after the output is added to it, for a stage of one such matrix.
	sum *compute.Tensor
}

// probe is what a stage's matrices should make as it is in the source. One that writes to the
// residual stream can undo any error there. Another can only make up for the errors in its input.
func (s stage) probe() *compute.Tensor {
	if s.sum != nil {
		return s.sum
	}
	return s.input
}

// findSums walks back along the residual stream.
func (t *trace) findSums() {
	for sum := t.out; sum.Op == compute.OpAdd; {
		i := slices.IndexFunc(t.stages, func(s stage) bool { return len(s.weights) == 1 && s.output == sum.Inputs[1] })
		if i < 0 {
			return
		}
		t.stages[i].sum, sum = sum, sum.Inputs[0]
	}
}
