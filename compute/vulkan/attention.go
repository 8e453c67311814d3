//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"cmp"
	"math"

	"github.com/godwit/godwit/compute"
)

// paging is the twin of Paging in paging.glsl.
type paging struct {
	cache, positions, tables, pages, faults uint64
	entries, capacity                       int32
	heads, dim                              uint32
}

// pagingOf returns a node's cache and paging, given pl.read or a way to write.
func (pl *planner) pagingOf(n *compute.Tensor, use func(cache *compute.Tensor) uint64) paging {
	cache, pages := n.Inputs[0], n.Inputs[3]
	return paging{use(cache), pl.read(n.Inputs[1]), pl.read(n.Inputs[2]), pl.read(pages), pl.faults(),
		encode(pages.Shape[0]), encode(cache.Shape[0]), uint32(cache.Shape[2]), uint32(n.PaddedDim())}
}

// writeKind is write for a cache's keys (0) or values (1) alone. They share no byte, so their
// dispatches need no barrier between them: each claims a byte of its own, which all other uses cover.
func (pl *planner) writeKind(kind int) func(cache *compute.Tensor) uint64 {
	return func(cache *compute.Tensor) uint64 {
		pl.writeRegion(pl.storage(cache).slice(kind, 1))
		return pl.storage(cache).address() + uint64(cache.Type.RowBytes(cache.Offset))
	}
}

func (pl *planner) storeKV(n *compute.Tensor) {
	keys, values := n.Inputs[4], n.Inputs[5]
	pl.threadEach("elementwise", elementwiseOps[n.Op], 0, compute.Shape{2, keys.Shape[0], keys.Shape[1], compute.Dim(n.PaddedDim() / 2)}, &stridedParameters{
		a:      at(pl.read(keys), 0, keys.Strides[0], keys.Strides[1]),
		b:      at(pl.read(values), 0, values.Strides[0], values.Strides[1]),
		paging: pl.pagingOf(n, pl.write), extent: encode(keys.Shape[2]),
	})
}

func (pl *planner) cached(n *compute.Tensor) {
	pl.elementwise(n, &stridedParameters{paging: pl.pagingOf(n, pl.read)})
}

// attentionParameters is the twin of Parameters in attention.glsl.
type attentionParameters struct {
	paging                                                 paging
	queries, result, partials                              uint64
	tokens                                                 int32
	heads, headDim, tokenStride, headStride, splits, reach uint32
	scale                                                  float32
}

const (
	attentionThreads = 128
	maxHeadDim       = 4 * attentionThreads

	// maxLoneTokens is the largest pass whose tokens each have their own workgroups. Up to this
	// many are likely to be from different sequences, which share no keys.
	maxLoneTokens = 32
	maxTileHeads  = 8
	maxTileRows   = 32 // queries of a workgroup

	// busyGroups is about two workgroups for each core of a large GPU. Keys are split until there are that many.
	busyGroups = 256
	maxSplits  = 32
)

// partialsBytes bounds what the splits leave for their merge: they have at most busyGroups workgroups.
func partialsBytes(n *compute.Tensor) int { return 4 * busyGroups * maxTileRows * (n.PaddedDim() + 2) }

// attentionTile returns how many tokens and query heads a workgroup takes. They read each key once.
func (pl *planner) attentionTile(tokens, sharing, dim int) (tileTokens, tileHeads int) {
	// A query has its values and a page's weights in shared memory. Its sums are in registers, 32 to a thread at most.
	rows := min(maxTileRows, (pl.sharedBytes-4<<10)/(4*(dim+compute.PageTokens+4)), 32*attentionThreads/dim)
	for tileHeads = min(maxTileHeads, rows); sharing%tileHeads != 0; tileHeads-- {
	}
	if tokens <= maxLoneTokens {
		return 1, tileHeads
	}
	return rows / tileHeads, tileHeads
}

func (pl *planner) attentionKernel(dim, tokens, heads int) kernel {
	k := kernel{"attention", [10]int{attentionThreads, dim, tokens, heads}}
	switch {
	case tokens*heads == 1 && dim <= 4*compute.PageTokens:
		k.constants[0] = compute.PageTokens // a thread for each key
	case tokens > 1 && pl.hasMatrices() && dim <= 128 && dim%(2*pl.matrices.n) == 0 && 4*pl.subgroup >= maxTileRows:
		k.shader, k.constants[0] = cooperativeAttention, 4*pl.subgroup
		pl.setMatrixShape(&k)
	}
	return k
}

// setMatrixShape fills in the constants of matrices.glsl.
func (d *device) setMatrixShape(k *kernel) {
	copy(k.constants[7:], []int{d.matrices.m, d.matrices.n, d.matrices.k})
}

func (pl *planner) attention(n *compute.Tensor) {
	queries, dim := n.Inputs[4], n.PaddedDim()
	tokens, heads, headDim := pl.bound(n.Shape[0]), int(n.Shape[1]), int(n.Shape[2])
	tileTokens, tileHeads := pl.attentionTile(tokens, heads/int(n.Inputs[0].Shape[2]), dim)
	tiles := ceilDiv(tokens, tileTokens) * (heads / tileHeads)
	pages := max(1, pl.bound(n.Inputs[3].Shape[0])) // no sequence has more
	splits := max(1, min(maxSplits, pages/2, busyGroups/max(1, tiles)))

	p := attentionParameters{
		paging: pl.pagingOf(n, pl.read), queries: pl.read(queries), tokens: encode(n.Shape[0]), heads: uint32(heads), headDim: uint32(headDim),
		tokenStride: uint32(queries.Strides[0]), headStride: uint32(queries.Strides[1]), splits: uint32(splits), reach: uint32(cmp.Or(n.Reach, math.MaxInt32)), scale: n.Factor,
	}
	if splits == 1 {
		p.result = pl.write(n)
	} else {
		p.partials = pl.writeRegion(pl.program.scratch)
	}
	pl.add(dispatch{pl.attentionKernel(dim, tileTokens, tileHeads), bytesOf(&p), tiles * splits, 4 * tileTokens * tileHeads * dim * compute.PageTokens * ceilDiv(pages, splits)})

	if splits > 1 {
		merge := p
		merge.partials, merge.result = pl.readRegion(pl.program.scratch), pl.write(n)
		pl.add(dispatch{kernel{"attention_merge", [10]int{64}}, bytesOf(&merge), ceilDiv(tokens*heads*headDim, 64), 64 * splits * valueWork})
	}
}
