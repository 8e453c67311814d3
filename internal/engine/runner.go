// Package engine runs a network for many sequences at once. A [Runner] does forward passes over a
// paged cache, and a [Scheduler] shares one among concurrent calls.
package engine

import (
	"context"
	"math"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/models"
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
	sources   *sources // nil unless the network has an encoder

	tokens, positions, tables, entries, wanted input
	reads, writes, long                        input // for the networks that need them
	written                                    []written
	inputs                                     inputs
	sizes                                      []int
	row                                        []float32
}

// NewRunner compiles a network for passes of up to maxTokens.
func NewRunner(backend compute.Backend, network models.Network, maxTokens int) (r *Runner, err error) {
	spec := network.Spec()
	r = &Runner{spec: spec, maxTokens: maxTokens, row: make([]float32, spec.Logits)}
	var shapes []compute.KVShape
	for _, state := range spec.Layers {
		shapes = append(shapes, state.KV)
	}
	if r.cache, err = newCache(backend, shapes, spec.Context); err != nil {
		return nil, err
	}
	r.inputs = inputs{&r.tokens, &r.positions, &r.tables, &r.entries, &r.wanted}
	if err := r.allocateSlots(backend); err != nil {
		return nil, err
	}
	if spec.ShortContext > 0 {
		r.inputs = append(r.inputs, &r.long)
	}
	encoder, hasSource := network.(models.Encoder)
	if hasSource {
		r.sources = &sources{backend: backend, network: encoder}
		r.inputs = append(r.inputs, &r.sources.positions, &r.sources.tables)
	}
	if err := r.inputs.allocate(backend, maxTokens); err != nil {
		return nil, err
	}
	if hasSource {
		if err := r.compileEncoder(); err != nil {
			return nil, err
		}
	}
	r.logits = r.newPass(min(maxTokens, MaxWanted)).Logits(network)
	if r.program, err = backend.Compile(r.logits); err != nil {
		return nil, err
	}
	return r, nil
}

// newPass starts a graph over the runner's inputs and caches.
func (r *Runner) newPass(maxWanted int) *models.Pass {
	g := &compute.Graph{}
	tokens, wanted := g.Symbol("tokens", r.maxTokens), g.Symbol("wanted", maxWanted)
	entries := g.Symbol("entries", min(math.MaxInt32, math.MaxInt>>4))
	pass := &models.Pass{
		Graph:  g,
		Tokens: r.tokens.bind(g, "tokens", tokens),
		Wanted: r.wanted.bind(g, "wanted", wanted),
		Paging: r.bindPaging(g, tokens, entries),
		Caches: r.bind(g, "cache"),
	}
	if r.sources != nil {
		pass.Cross = r.sources.bindPass(g, tokens, pass.Paging.Pages)
	}
	if r.slots != nil {
		pass.States = r.bindStates(g, tokens)
	}
	if r.spec.ShortContext > 0 {
		pass.Long = r.long.bind(g, "long", tokens)
	}
	return pass
}

func (r *Runner) bindPaging(g *compute.Graph, tokens, entries compute.Dim) compute.Paging {
	return compute.Paging{Positions: r.positions.bind(g, "positions", tokens), Tables: r.tables.bind(g, "tables", tokens), Pages: r.entries.bind(g, "pages", entries)}
}

// A Part is one sequence's share of a pass.
type Part struct {
	Sequence *Sequence
	Tokens   []int32 // to append
	Wanted   int     // how many of the last of them need logits
	Source   *Source // what they attend to, if the network has an encoder
	Guesses  int     // how many of the last of them may be rewound
}

// Forward runs one pass, in which no sequence may have two parts. After an error the sequences are as they were.
func (r *Runner) Forward(ctx context.Context, parts []Part) error {
	return r.run(ctx, r.program, parts)
}

func (r *Runner) run(ctx context.Context, program compute.Program, parts []Part) error {
	succeeded := false
	defer func() { r.settleStates(succeeded) }()
	r.inputs.clear()
	for i, part := range parts {
		if err := r.add(ctx, part); err != nil {
			return err
		}
		if r.sources != nil {
			r.addSource(part.Source, len(part.Tokens), i > 0 && part.Source == parts[i-1].Source)
		}
	}
	if err := r.inputs.write(); err != nil {
		return err
	}
	r.sizes = append(r.sizes[:0], len(r.tokens.values), len(r.wanted.values), len(r.entries.values), r.pages.capacity)
	if r.sources != nil {
		r.sizes = append(r.sizes, r.sources.pages.capacity)
	}
	if r.slots != nil {
		r.sizes = append(r.sizes, r.slots.capacity)
	}
	if err := program.Run(ctx, r.sizes...); err != nil {
		return err
	}
	for _, part := range parts {
		part.Sequence.tokens = append(part.Sequence.tokens, part.Tokens...)
	}
	succeeded = true
	return nil
}

func (r *Runner) add(ctx context.Context, part Part) error {
	s := part.Sequence
	if err := r.reserve(ctx, s, len(part.Tokens)); err != nil {
		return err
	}
	for i, token := range part.Tokens {
		if i >= len(part.Tokens)-part.Wanted {
			r.wanted.values = append(r.wanted.values, int32(len(r.tokens.values)))
		}
		r.tokens.values = append(r.tokens.values, token)
		r.positions.values = append(r.positions.values, int32(s.Len()+i))
		r.tables.values = append(r.tables.values, int32(len(r.entries.values)))
		if r.spec.ShortContext > 0 {
			r.long.values = append(r.long.values, flag(s.long))
		}
	}
	if r.entries.values = append(r.entries.values, s.pages...); r.slots != nil {
		return r.addStates(ctx, part)
	}
	return nil
}

// isLong reports whether a sequence of this length is over the network's short context.
func (r *Runner) isLong(length int) bool {
	return r.spec.ShortContext > 0 && length > r.spec.ShortContext
}

// Logits returns one of the last pass's wanted rows, counted through its parts. It is valid until the next call.
func (r *Runner) Logits(row int) ([]float32, error) {
	return r.row, r.program.Read(r.logits, 4*row*len(r.row), compute.Bytes(r.row))
}
