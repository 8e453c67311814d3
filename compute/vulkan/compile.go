//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"context"
	"fmt"
	"slices"

	"github.com/godwit/godwit/compute"
)

// A step is a node, or several that are fused. It turns into dispatches once a bucket is known.
type step struct {
	op      compute.Op
	tensors []*compute.Tensor // that it reads or writes
	emit    func(*planner)
}

// Supports reports whether the backend runs the node as it is.
func (b *Backend) Supports(node *compute.Tensor) bool {
	tooLarge := func(t *compute.Tensor) bool {
		grows := t.Storage.Op == compute.OpVariable && slices.ContainsFunc(t.Storage.Shape, compute.Dim.IsSymbol)
		return !grows && t.Storage.Bytes() > b.maxBytes
	}
	if tooLarge(node) || slices.ContainsFunc(node.Inputs, tooLarge) {
		return false
	}
	switch node.Op {
	case compute.OpAttention:
		return node.PaddedDim() <= maxHeadDim
	case compute.OpDeltaRule:
		return node.Inputs[3].Shape[2] <= maxThreads && node.Shape[2] <= maxThreads
	case compute.OpCausalAttention, compute.OpMutualAttention, compute.OpCausalAttentionBack:
		return node.Inputs[0].Shape[2] <= maxThreads
	}
	return node.Op == compute.OpMatMul || emitterOf(node.Op) != nil
}

// Compile plans what the outputs need. Shaders are compiled, and commands recorded, by the first run that needs them.
func (b *Backend) Compile(outputs ...*compute.Tensor) (compute.Program, error) {
	nodes, packed, err := compute.Schedule(b.Supports, outputs...)
	if err != nil {
		return nil, err
	}
	p := &program{backend: b, graph: outputs[0].Graph, outputs: map[*compute.Tensor]*output{}, recordings: map[bucket]*recording{}}
	p.steps = fuse(nodes, packed)
	for _, node := range nodes {
		p.scratchBytes = max(p.scratchBytes, b.scratchBytes(node))
		for _, written := range node.Changed() {
			if given, ok := written.Buffer.(*buffer); ok && given.imported {
				return nil, fmt.Errorf("%s: %w", node.Describe(), errReadOnly)
			}
		}
	}
	for i, t := range packed {
		if !t.InPlace() && p.outputs[outputs[i]] == nil {
			out := &output{packed: t}
			p.outputs[outputs[i]] = out
			p.steps = append(p.steps, step{compute.OpCopy, []*compute.Tensor{t}, func(pl *planner) { pl.download(out) }})
		}
	}
	var used [][]*compute.Tensor
	for _, s := range p.steps {
		used = append(used, s.tensors)
	}
	if err := p.findVariables(slices.Concat(used...)); err != nil {
		return nil, err
	}
	var arenaBytes int
	p.offsets, arenaBytes = compute.PlanMemory(used, packed, alignment)

	if err := b.acquire(context.Background()); err != nil {
		return nil, err
	}
	defer b.yield()
	if err := p.allocate(arenaBytes); err != nil {
		p.free()
		return nil, err
	}
	b.programs[p] = struct{}{}
	return p, nil
}

// scratchBytes returns the room that a node needs between two of its dispatches.
func (b *Backend) scratchBytes(node *compute.Tensor) int {
	switch {
	case node.Op == compute.OpAttention:
		return partialsBytes(node)
	case node.Op == compute.OpCausalAttentionBack:
		return summariesBytes(node)
	case node.Op == compute.OpSum || node.Op == compute.OpSumSquares || node.Op == compute.OpMax:
		if parts := reductionParts(node); parts > 1 {
			return parts * node.Bytes()
		}
	case node.Op == compute.OpMatMul && b.suitsMatrices(node):
		return halvedBytes(node.Graph.Largest(node.Shape[0]), depthOf(node))
	}
	return 0
}

func (p *program) findVariables(tensors []*compute.Tensor) error {
	seen := map[*compute.Tensor]bool{}
	for _, t := range tensors {
		if t.Storage.Buffer == nil || seen[t] {
			continue
		}
		own, ok := t.Storage.Buffer.(*buffer)
		if !ok || own.backend != p.backend {
			return fmt.Errorf("%s is in another backend's buffer", t.Storage)
		}
		seen[t], p.variables = true, append(p.variables, variable{tensor: t, buffer: own})
	}
	return nil
}

func (p *program) allocate(arenaBytes int) (err error) {
	take := func(where placement, bytes int) (r region) {
		if err == nil && bytes > 0 {
			r, err = p.backend.memory.allocate(where, bytes)
		}
		return r
	}
	p.arena, p.scratch = take(onDevice, arenaBytes), take(onDevice, p.scratchBytes)
	p.sizes, p.faults = take(inbound, 4*maxSymbols), take(onHost, faultRecordBytes*len(p.steps))
	for _, out := range p.outputs {
		out.region = take(onHost, roundUp(out.packed.Bytes(), 4))
	}
	return err
}
