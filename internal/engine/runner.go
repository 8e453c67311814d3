// Package engine runs a network for many sequences at once. A [Runner] does forward passes over a
// paged cache, and a [Scheduler] shares one among concurrent calls.
package engine

import (
	"context"
	"fmt"
	"math"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/quant"
)

// MaxWanted is the most rows of logits from one pass. It bounds their memory.
const MaxWanted = 64

// A Runner is a compiled network with its cache. The backend owns all of its memory.
// It is not safe for concurrent use.
type Runner struct {
	*cache
	spec      models.Spec
	maxTokens int
	program   compute.Program
	logits    *compute.Tensor

	tokens, positions, tables, pages, wanted input
	inputs                                   []*input
	sizes                                    []int
	row                                      []float32
}

// An input is a row of I32 that each pass writes.
type input struct {
	buffer compute.Buffer
	values []int32
}

// NewRunner compiles a network for passes of up to maxTokens.
func NewRunner(backend compute.Backend, network models.Network, maxTokens int) (*Runner, error) {
	spec := network.Spec()
	cache, err := newCache(backend, spec)
	if err != nil {
		return nil, err
	}
	r := &Runner{cache: cache, spec: spec, maxTokens: maxTokens, row: make([]float32, spec.Logits)}
	r.inputs = []*input{&r.tokens, &r.positions, &r.tables, &r.pages, &r.wanted}
	for _, in := range r.inputs {
		if in.buffer, err = backend.Allocate(4 * maxTokens); err != nil {
			return nil, err
		}
	}
	g := &compute.Graph{}
	tokens, wanted := g.Symbol("tokens", maxTokens), g.Symbol("wanted", min(maxTokens, MaxWanted))
	entries, pages := g.Symbol("entries", min(math.MaxInt32, math.MaxInt>>4)), g.Symbol("pages", cache.limit)
	pass := &models.Pass{
		Graph:  g,
		Tokens: g.Variable("tokens", r.tokens.buffer, quant.I32, tokens),
		Wanted: g.Variable("wanted", r.wanted.buffer, quant.I32, wanted),
		Paging: compute.Paging{
			Positions: g.Variable("positions", r.positions.buffer, quant.I32, tokens),
			Tables:    g.Variable("tables", r.tables.buffer, quant.I32, tokens),
			Pages:     g.Variable("pages", r.pages.buffer, quant.I32, entries),
		},
	}
	for i, state := range spec.Layers {
		pass.Caches = append(pass.Caches, g.Cache(fmt.Sprintf("cache.%d", i), cache.layers[i].buffer, pages, state.KV))
	}
	r.logits = pass.Logits(network)
	if r.program, err = backend.Compile(r.logits); err != nil {
		return nil, err
	}
	return r, nil
}

// A Part is one sequence's share of a pass.
type Part struct {
	Sequence *Sequence
	Tokens   []int32 // to append
	Wanted   int     // how many of the last of them need logits
}

// Forward runs one pass, in which no sequence may have two parts. After an error the sequences are as they were.
func (r *Runner) Forward(ctx context.Context, parts []Part) error {
	for _, in := range r.inputs {
		in.values = in.values[:0]
	}
	for _, part := range parts {
		if err := r.add(part); err != nil {
			return err
		}
	}
	for _, in := range r.inputs {
		if err := in.buffer.Grow(4 * cap(in.values)); err != nil {
			return err
		}
		if err := in.buffer.Write(0, compute.Bytes(in.values)); err != nil {
			return err
		}
	}
	r.sizes = append(r.sizes[:0], len(r.tokens.values), len(r.wanted.values), len(r.pages.values), r.capacity)
	if err := r.program.Run(ctx, r.sizes...); err != nil {
		return err
	}
	for _, part := range parts {
		part.Sequence.tokens = append(part.Sequence.tokens, part.Tokens...)
	}
	return nil
}

func (r *Runner) add(part Part) error {
	s := part.Sequence
	if err := r.reserve(s, len(part.Tokens)); err != nil {
		return err
	}
	for i, token := range part.Tokens {
		if i >= len(part.Tokens)-part.Wanted {
			r.wanted.values = append(r.wanted.values, int32(len(r.tokens.values)))
		}
		r.tokens.values = append(r.tokens.values, token)
		r.positions.values = append(r.positions.values, int32(s.Len()+i))
		r.tables.values = append(r.tables.values, int32(len(r.pages.values)))
	}
	r.pages.values = append(r.pages.values, s.pages...)
	return nil
}

// Logits returns one of the last pass's wanted rows, counted through its parts. It is valid until the next call.
func (r *Runner) Logits(row int) ([]float32, error) {
	return r.row, r.program.Read(r.logits, 4*row*len(r.row), compute.Bytes(r.row))
}
