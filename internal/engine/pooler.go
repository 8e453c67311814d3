package engine

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/models"
)

// A Pooler runs a network that reads whole texts, as many in a pass as fit. A text's result doesn't depend on
// the others. Concurrent calls take turns, pass by pass.
type Pooler struct {
	models.Pooling
	maxTokens int
	program   compute.Program
	rows      *compute.Tensor

	turn   chan struct{} // held while running a pass; guards the inputs
	closed context.Context
	close  context.CancelFunc
	inputs
	tokens, positions, segments, wanted input
	read                                []float32
}

// A Text is the tokens of a text, or of a pair whose second text starts at an index.
type Text struct {
	Tokens []int32
	Second int // 0 if there is none
}

// NewPooler compiles a network for passes of about batch tokens, and at least its context.
func NewPooler(backend compute.Backend, network models.Network, batch int) (p *Pooler, err error) {
	spec, g := network.Spec(), &compute.Graph{}
	p = &Pooler{Pooling: spec.Pooling, maxTokens: max(batch, spec.Context), turn: make(chan struct{}, 1)}
	p.inputs = inputs{&p.tokens, &p.positions, &p.segments, &p.wanted}
	if err := p.allocate(backend, p.maxTokens); err != nil {
		return nil, err
	}
	tokens, wanted := g.Symbol("tokens", p.maxTokens), g.Symbol("wanted", p.maxTokens)
	pass := &models.Pass{
		Graph: g, Tokens: p.tokens.bind(g, "tokens", tokens), Segments: p.segments.bind(g, "segments", tokens), Wanted: p.wanted.bind(g, "wanted", wanted),
		Paging: compute.Paging{Positions: p.positions.bind(g, "positions", tokens)}, Caches: make([]compute.Cache, len(spec.Layers)),
	}
	p.rows = pass.Logits(network)
	if p.program, err = backend.Compile(p.rows); err != nil {
		return nil, err
	}
	p.read = make([]float32, p.rows.Bytes()/4)
	p.closed, p.close = context.WithCancel(context.Background())
	return p, nil
}

// Close ends every call with ErrClosed, and returns when the network is no longer in use. It must be called once.
func (p *Pooler) Close() {
	p.close()
	p.turn <- struct{}{}
}

// Pool returns each text's vector. A text has from 1 token to the network's context.
func (p *Pooler) Pool(ctx context.Context, texts []Text) (vectors [][]float32, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.closed, func() { cancel(ErrClosed) })()
	for len(vectors) < len(texts) && err == nil {
		select {
		case p.turn <- struct{}{}:
			vectors, err = p.pass(ctx, vectors, texts[len(vectors):])
			<-p.turn
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil && errors.Is(context.Cause(ctx), ErrClosed) {
		return nil, ErrClosed
	}
	return vectors, err
}

// pass appends the vectors of the first texts.
func (p *Pooler) pass(ctx context.Context, vectors [][]float32, texts []Text) ([][]float32, error) {
	counts := p.fill(texts)
	if err := p.write(); err != nil {
		return nil, err
	}
	width := int(p.rows.Shape[1])
	rows := p.read[:len(p.wanted.values)*width]
	if err := p.program.Run(ctx, len(p.tokens.values), len(p.wanted.values)); err != nil {
		return nil, err
	}
	if err := p.program.Read(p.rows, 0, compute.Bytes(rows)); err != nil {
		return nil, err
	}
	for _, count := range counts {
		vector, kernels := make([]float32, width), kernel.Default()
		kernels.Map(kernel.Add, kernel.Rows{Data: vector}, kernel.Rows{Data: vector}, kernel.Rows{Data: rows, Stride: width}, count, width)
		length, scale := math.Sqrt(float64(kernels.SumSquares(vector, 0))), 1/float64(count)
		if math.IsNaN(length) || math.IsInf(length, 0) {
			return nil, fmt.Errorf("the result is %g: the weights are damaged, or the arithmetic overflowed", length)
		} else if p.Normalized {
			scale = 1 / max(length, 1e-12)
		}
		kernels.Affine(vector, vector, 0, float32(scale))
		vectors, rows = append(vectors, vector), rows[count*width:]
	}
	return vectors, nil
}

// fill sets the inputs for as many texts as fit, and returns how many wanted rows each has.
func (p *Pooler) fill(texts []Text) (counts []int) {
	p.clear()
	for _, text := range texts {
		start, last, rows := len(p.tokens.values), len(text.Tokens)-1, len(p.wanted.values)
		if start+last >= p.maxTokens {
			break
		}
		p.tokens.values = append(p.tokens.values, text.Tokens...)
		for i := range text.Tokens {
			p.positions.values, p.segments.values = append(p.positions.values, int32(i)), append(p.segments.values, flag(text.Second > 0 && i >= text.Second))
			if p.Kind == models.PoolMean || p.Kind == models.PoolLast && i == last || p.Kind != models.PoolLast && i == 0 {
				p.wanted.values = append(p.wanted.values, int32(start+i))
			}
		}
		counts = append(counts, len(p.wanted.values)-rows)
	}
	return counts
}
