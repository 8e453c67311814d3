package engine

import (
	"context"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/quant"
)

// A Source is an encoder's output, as the keys and values that each layer attends to. The zero value is empty.
type Source struct{ held Sequence }

// sources is the part of a runner that an encoder needs.
type sources struct {
	*cache
	backend           compute.Backend
	network           models.Encoder
	positions, tables input // of each token's source

	features compute.Buffer
	encoder  compute.Program
	encoded  *compute.Tensor

	aligner compute.Program // compiled at its first use
	scores  []*compute.Tensor
}

func (s *sources) bindPass(g *compute.Graph, tokens compute.Dim, pages *compute.Tensor) models.CrossPass {
	paging := compute.Paging{Positions: s.positions.bind(g, "source ends", tokens), Tables: s.tables.bind(g, "source tables", tokens), Pages: pages}
	return models.CrossPass{Paging: paging, Caches: s.bind(g, "cross cache")}
}

func (r *Runner) compileEncoder() (err error) {
	s, size := r.sources, r.spec.Source
	var shapes []compute.KVShape
	for _, state := range r.spec.Layers {
		shapes = append(shapes, state.Cross)
	}
	if s.cache, err = newCache(s.backend, shapes, size.Positions); err != nil {
		return err
	}
	if s.features, err = s.backend.Allocate(4 * size.Frames * size.Bands); err != nil {
		return err
	}
	g, positions := &compute.Graph{}, compute.Dim(size.Positions)
	pass := &models.Pass{Graph: g, Paging: r.bindPaging(g, positions, compute.Dim(pagesFor(size.Positions)))}
	pass.Cross = s.bindPass(g, positions, pass.Paging.Pages)
	s.encoded = s.network.Encode(pass, g.Variable("features", s.features, quant.F32, compute.Dim(size.Frames), compute.Dim(size.Bands)))
	outputs := []*compute.Tensor{s.encoded}
	for i := range r.spec.Layers {
		outputs = append(outputs, s.network.Remember(pass, i, s.encoded).Stored())
	}
	s.encoder, err = s.backend.Compile(outputs...)
	return err
}

// Encode runs the encoder on features [frames, bands]. The result replaces what the source held.
func (r *Runner) Encode(ctx context.Context, source *Source, features []float32) error {
	s, positions := r.sources, r.spec.Source.Positions
	if err := s.reserve(ctx, &source.held, positions); err != nil {
		return err
	}
	r.inputs.clear()
	r.addSource(source, positions, false)
	for position := range int32(positions) {
		r.positions.values, r.tables.values = append(r.positions.values, position), append(r.tables.values, 0)
	}
	if err := r.inputs.write(); err != nil {
		return err
	}
	if err := s.features.Write(0, compute.Bytes(features)); err != nil {
		return err
	}
	return s.encoder.Run(ctx, s.pages.capacity)
}

// ReleaseSource gives up the source's pages and leaves it empty.
func (r *Runner) ReleaseSource(source *Source) { r.sources.Release(&source.held) }

// addSource points the latest tokens at their source. Neighbours with the same one share its page
// table, which lets attention read its keys once for them all.
func (r *Runner) addSource(source *Source, tokens int, sameAsBefore bool) {
	s, table := r.sources, int32(len(r.entries.values))
	if sameAsBefore {
		table = s.tables.values[len(s.tables.values)-1]
	} else {
		r.entries.values = append(r.entries.values, source.held.pages...)
	}
	for range tokens {
		s.positions.values = append(s.positions.values, int32(r.spec.Source.Positions-1))
		s.tables.values = append(s.tables.values, table)
	}
}

// Align runs tokens from an empty sequence, and returns the logits of each alignment head's
// attention to the source, [tokens, positions].
func (r *Runner) Align(ctx context.Context, source *Source, tokens []int32) ([][]float32, error) {
	s, positions := r.sources, r.spec.Source.Positions
	if s.aligner == nil {
		if err := r.compileAligner(); err != nil {
			return nil, err
		}
	}
	heads := make([][]float32, len(s.scores))
	for i := range heads {
		heads[i] = make([]float32, len(tokens)*positions)
	}
	var sequence Sequence
	defer r.Release(&sequence)
	for start := 0; start < len(tokens); start += r.maxTokens {
		end := min(len(tokens), start+r.maxTokens)
		if err := r.run(ctx, s.aligner, []Part{{&sequence, tokens[start:end], end - start, source, 0}}); err != nil {
			return nil, err
		}
		for i, scores := range s.scores {
			if err := s.aligner.Read(scores, 0, compute.Bytes(heads[i][start*positions:end*positions])); err != nil {
				return nil, err
			}
		}
	}
	return heads, nil
}

func (r *Runner) compileAligner() (err error) {
	s, pass := r.sources, r.newPass(r.maxTokens)
	g := pass.Graph
	pass.Cross.First = &compute.Paging{Positions: s.positions.bind(g, "source end", 1), Tables: s.tables.bind(g, "source table", 1), Pages: pass.Paging.Pages}
	pass.Cross.Scores = map[models.Head]*compute.Tensor{}
	for _, head := range r.spec.Source.Alignment {
		pass.Cross.Scores[head] = nil
	}
	pass.Logits(s.network) // only what the scores need is compiled
	s.scores = nil
	for _, head := range r.spec.Source.Alignment {
		s.scores = append(s.scores, pass.Cross.Scores[head])
	}
	s.aligner, err = s.backend.Compile(s.scores...)
	return err
}
