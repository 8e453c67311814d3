//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"slices"

	"github.com/godwit/godwit/compute"
)

const maxParts = 3

// A product is matmuls of one input, in one dispatch.
type product struct {
	parts []*part
	norm  *compute.Tensor // that makes the input, if a few tokens can be normalized on the way
}

// A part is a matmul with the ops that follow it, in the order of product.glsl. Any but the first may be absent.
type part struct {
	matmul, bias *compute.Tensor
	up, upBias   *compute.Tensor // the second matmul of a gate
	residual     *compute.Tensor
	rotations    *compute.Tensor
	store        *compute.Tensor // the store_kv node

	stages, headDim int
	result          *compute.Tensor // the last node, if it is not stored
}

func (pr *product) matmuls() (nodes []*compute.Tensor) {
	for _, part := range pr.parts {
		if nodes = append(nodes, part.matmul); part.up != nil {
			nodes = append(nodes, part.up)
		}
	}
	return nodes
}

// tensors returns what the product reads or writes, in any bucket.
func (pr *product) tensors() (all []*compute.Tensor) {
	for _, n := range pr.matmuls() {
		all = append(all, n.Inputs...)
	}
	if pr.norm != nil {
		all = append(all, pr.norm.Inputs...)
	}
	for _, part := range pr.parts {
		if all = append(all, part.bias, part.upBias, part.residual, part.rotations, part.result); part.store != nil {
			all = append(all, part.store.Inputs[:4]...)
		}
	}
	return slices.DeleteFunc(all, func(t *compute.Tensor) bool { return t == nil })
}

// A fuser finds the products in a schedule. A fused step runs where its last node would have: by then
// all its operands are ready, and no other node has read its results.
type fuser struct {
	place   map[*compute.Tensor]int               // in the schedule
	readers map[*compute.Tensor][]*compute.Tensor // by storage, in order, once for each operand
	kept    map[*compute.Tensor]bool              // by storage
	taken   map[*compute.Tensor]bool              // nodes that are in a part
	epoch   map[*compute.Tensor]int               // how many updates of variables come before; no node is moved past one
	parts   []*part
}

func fuse(nodes, outputs []*compute.Tensor) (steps []step) {
	f := fuser{map[*compute.Tensor]int{}, map[*compute.Tensor][]*compute.Tensor{}, map[*compute.Tensor]bool{}, map[*compute.Tensor]bool{}, map[*compute.Tensor]int{}, nil}
	updates := 0
	for i, n := range nodes {
		if f.place[n], f.epoch[n] = i, updates; n.InPlace() && n.Op != compute.OpStoreKV {
			updates++
		}
		for _, in := range n.Inputs {
			f.readers[in.Storage] = append(f.readers[in.Storage], n)
		}
	}
	for _, out := range outputs {
		f.kept[out.Storage] = true
	}
	f.findParts(nodes)
	products, inlined := f.joinParts(), map[*compute.Tensor]bool{}
	for _, pr := range products {
		if x := pr.parts[0].matmul.Inputs[0]; f.isInlinableNorm(x) {
			pr.norm, inlined[x] = x, true
		}
	}
	for i, n := range nodes {
		for _, pr := range products {
			if f.endOf(pr.parts...) == i {
				steps = append(steps, step{n.Op, pr.tensors(), func(pl *planner) { pl.product(pr) }})
			}
		}
		if !f.taken[n] {
			steps = append(steps, step{n.Op, append(slices.Clip(n.Inputs), n), func(pl *planner) {
				if !inlined[n] || !pl.inlines(n) {
					emitterOf(n.Op)(pl, n)
				}
			}})
		}
	}
	return steps
}

// findParts starts a part at each matmul, and lets it take in the ops that follow.
func (f *fuser) findParts(nodes []*compute.Tensor) {
	for _, n := range nodes {
		if n.Op == compute.OpMatMul {
			p := &part{matmul: n, result: n}
			f.taken[n], f.parts = true, append(f.parts, p)
			f.takeBias(p)
		}
	}
	for _, p := range slices.Clone(f.parts) {
		f.takeGate(p)
	}
	for _, p := range f.parts {
		f.takeActivation(p)
		f.takeResidual(p)
		f.takeRotation(p)
	}
	for _, p := range f.parts {
		f.takeStore(p)
	}
}

// next returns the node that alone reads a part's result, if the part may take it, or else a node with no op.
func (f *fuser) next(p *part) *compute.Tensor {
	if p.store == nil && len(p.matmul.Shape) == 2 && !f.kept[p.result.Storage] {
		if readers := f.readers[p.result.Storage]; len(readers) == 1 && !f.taken[readers[0]] && f.epoch[readers[0]] == f.epoch[p.matmul] {
			return readers[0]
		}
	}
	return &compute.Tensor{}
}

func (f *fuser) take(p *part, n *compute.Tensor, stage int) {
	f.taken[n], p.result = true, n
	p.stages |= stage
}

// addend returns what the next node adds to a part's result, if that has the given shape and dense rows.
func (f *fuser) addend(p *part, shape compute.Shape) *compute.Tensor {
	if n := f.next(p); n.Op == compute.OpAdd {
		if i := slices.Index(n.Inputs, p.result); i >= 0 {
			if other := n.Inputs[1-i]; slices.Equal(other.Shape, shape) && other.Strides[len(shape)-1] == 1 {
				return other
			}
		}
	}
	return nil
}

func (f *fuser) takeBias(p *part) {
	if p.bias = f.addend(p, p.matmul.Shape[1:]); p.bias != nil {
		f.take(p, f.next(p), biasStage)
	}
}

func (f *fuser) takeResidual(p *part) {
	if p.residual = f.addend(p, p.matmul.Shape); p.residual != nil {
		f.take(p, f.next(p), residualStage)
	}
}

func (f *fuser) takeActivation(p *part) {
	if n := f.next(p); elementwiseOps[n.Op] > 0 && elementwiseOps[n.Op] <= lastActivation && n.Inputs[0] == p.result {
		f.take(p, n, elementwiseOps[n.Op])
	}
}

// partner returns the part whose result is t, which only n reads.
func (f *fuser) partner(n, t *compute.Tensor) *part {
	for _, p := range f.parts {
		if p.store == nil && p.result.Storage == t.Storage && f.next(p) == n {
			return p
		}
	}
	return nil
}

func (f *fuser) takeGate(p *part) {
	n := f.next(p)
	if n.Op != compute.OpSwiGLU || n.Inputs[0] != p.result || p.up != nil {
		return
	}
	up := f.partner(n, n.Inputs[1])
	if up == nil || up.result != n.Inputs[1] || up.up != nil || !areSiblings(p, up) {
		return
	}
	if a, b := p.matmul.Inputs[1], up.matmul.Inputs[1]; slices.Equal(a.Shape, b.Shape) && slices.Equal(a.Strides, b.Strides) {
		f.take(p, n, gateStage)
		if p.up, p.upBias = up.matmul, up.bias; up.bias != nil {
			p.stages |= upBiasStage
		}
		f.parts = slices.DeleteFunc(f.parts, func(other *part) bool { return other == up })
	}
}

// isHeadsOf reports whether t is all of a part's result, as [tokens, heads, headDim].
func isHeadsOf(t *compute.Tensor, p *part) bool {
	rows, headDim := p.matmul.Shape[1], t.Shape[2]
	return p.up == nil && t.Storage == p.result.Storage && t.Offset == p.result.Offset && t.Shape[0] == p.matmul.Shape[0] &&
		rows > 0 && headDim > 0 && t.Shape[1]*headDim == rows && slices.Equal(t.Strides, []int{int(rows), int(headDim), 1})
}

func (f *fuser) takeRotation(p *part) {
	if n := f.next(p); n.Op == compute.OpRotate && n.Stride == 1 && isHeadsOf(n.Inputs[0], p) {
		f.take(p, n, rotateStage)
		p.rotations, p.headDim = n.Inputs[1], int(n.Shape[2])
	}
}

// takeStore lets the parts that make keys and values write them to the cache, if both can.
func (f *fuser) takeStore(p *part) {
	n := f.next(p)
	if n.Op != compute.OpStoreKV {
		return
	}
	keys, values, headDim := f.partner(n, n.Inputs[4]), f.partner(n, n.Inputs[5]), n.PaddedDim()
	fits := func(p *part, t *compute.Tensor) bool {
		return p != nil && isHeadsOf(t, p) && int(t.Shape[2]) == headDim && (p.headDim == 0 || p.headDim == headDim)
	}
	if fits(keys, n.Inputs[4]) && fits(values, n.Inputs[5]) {
		f.take(keys, n, storeKeysStage)
		f.take(values, n, storeValuesStage)
		keys.store, values.store, keys.headDim, values.headDim = n, n, headDim, headDim
	}
}

// endOf returns the place of the last node of some parts.
func (f *fuser) endOf(parts ...*part) (end int) {
	for _, p := range parts {
		end = max(end, f.place[p.result])
	}
	return end
}

func areSiblings(p, q *part) bool {
	a, b := p.matmul, q.matmul
	return len(a.Shape) == 2 && len(b.Shape) == 2 && a.Inputs[0] == b.Inputs[0] && a.Inputs[1].Type == b.Inputs[1].Type && a.Precise == b.Precise
}

// joinParts puts each part in the first product that can have it.
func (f *fuser) joinParts() (products []*product) {
	for _, p := range f.parts {
		if i := slices.IndexFunc(products, func(pr *product) bool { return f.canJoin(pr, p) }); i >= 0 {
			products[i].parts = append(products[i].parts, p)
		} else {
			products = append(products, &product{parts: []*part{p}})
		}
	}
	return products
}

func (f *fuser) canJoin(pr *product, p *part) bool {
	differ := func(a, b *compute.Tensor) bool { return a != nil && b != nil && a != b }
	clashes := func(q *part) bool {
		return !areSiblings(p, q) || p.up != nil || q.up != nil || p.stages&lastActivation != q.stages&lastActivation ||
			differ(p.rotations, q.rotations) || differ(p.store, q.store) || f.epoch[p.matmul] != f.epoch[q.matmul]
	}
	if len(pr.parts) == maxParts || slices.ContainsFunc(pr.parts, clashes) {
		return false
	}
	all := append(slices.Clip(pr.parts), p)
	end := f.endOf(all...)
	return !slices.ContainsFunc(all, func(q *part) bool { // is read before then
		return slices.ContainsFunc(f.readers[q.result.Storage], func(n *compute.Tensor) bool { return f.place[n] > f.endOf(q) && f.place[n] <= end })
	})
}

// isInlinableNorm reports whether x is a norm that only matmuls read. An output head has so many rows that
// normalizing again for each tile would cost more than a dispatch.
func (f *fuser) isInlinableNorm(x *compute.Tensor) bool {
	whole := x.Op == compute.OpRMSNorm && len(x.Inputs) == 2 || x.Op == compute.OpLayerNorm && len(x.Inputs) == 3
	return whole && !f.kept[x.Storage] && !slices.ContainsFunc(f.readers[x.Storage], func(n *compute.Tensor) bool {
		return n.Op != compute.OpMatMul || len(n.Shape) != 2 || n.Precise || n.Inputs[0] != x || n.Inputs[1].Storage == x.Storage || f.epoch[n] != f.epoch[x]
	})
}
