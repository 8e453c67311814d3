package compute

import (
	"math"
	"slices"

	"github.com/godwit/godwit/quant"
)

// The ops on a paged cache. Their operands are the cache, Paging's three tensors, and then their own.
const (
	OpStoreKV      Op = "store_kv"  // keys, values; it writes the cache in place
	OpAttention    Op = "attention" // queries; with Factor and Reach
	OpCachedKeys   Op = "cached_keys"
	OpCachedValues Op = "cached_values"
	// OpCausalMask has the positions as its one operand. It uses Reach.
	OpCausalMask Op = "causal_mask"
)

// PageTokens is how many positions a page of a cache holds.
const PageTokens = 64

// KVShape is the shape of one token's keys, and of its values.
type KVShape struct{ Heads, HeadDim int }

// paddedDim gives backends whole vectors to work on.
func (s KVShape) paddedDim() int { return (s.HeadDim + 15) &^ 15 }

// CachedScale is the room, in 16-bit values, for a scale beside each key and each value.
const CachedScale = 2

// PageBytes returns the size of a page. The form and order of its contents are the backend's own.
func (s KVShape) PageBytes() int {
	return quant.F16.RowBytes(2 * s.Heads * PageTokens * (s.paddedDim() + CachedScale))
}

// A Cache is keys and values in pages of 16-bit numbers, which sequences can share.
type Cache struct {
	shape KVShape
	pages *Tensor // [pages, 2, heads, PageTokens*(paddedDim+CachedScale)]
	reach int
}

// Cache returns a cache that lies in a buffer, page after page.
func (g *Graph) Cache(name string, buffer Buffer, pages Dim, shape KVShape) Cache {
	return Cache{shape: shape, pages: g.Variable(name, buffer, quant.F16, pages, 2, Dim(shape.Heads), Dim(PageTokens*(shape.paddedDim()+CachedScale)))}
}

// PaddedDim returns the room for a key or a value in the cache that a node uses.
func (t *Tensor) PaddedDim() int { return int(t.Inputs[0].Shape[3])/PageTokens - CachedScale }

// Sliding returns the cache in which a token attends only to this many positions, up to its own. 0 is all.
func (c Cache) Sliding(window int) Cache {
	c.reach = window
	return c
}

// Paging says where each token's sequence lies in a cache: its position p is in the page
// Pages[Tables[token] + p/PageTokens]. All three are I32. An entry out of range fails the run.
type Paging struct {
	Positions *Tensor // [tokens]
	Tables    *Tensor // [tokens]: where the token's page table starts in Pages
	Pages     *Tensor // the page tables, one after another
}

func (p Paging) operands(own ...*Tensor) []*Tensor {
	all := append([]*Tensor{p.Positions, p.Tables, p.Pages}, own...)
	for i := range all {
		all[i] = all[i].denseRows()
	}
	return all
}

func (p Paging) check(n *Tensor) *Tensor {
	return n.require(p.Positions.isIndices() && p.Tables.isIndices() && p.Pages.isIndices() && p.Positions.dim(0) == p.Tables.dim(0),
		"paging takes I32 positions and tables for each token, and one row of pages")
}

func (c Cache) read(op Op, shape Shape, p Paging, own ...*Tensor) *Tensor {
	return p.check(c.pages.Graph.node(op, quant.F32, shape, append([]*Tensor{c.pages}, p.operands(own...)...)...))
}

// Store writes keys and values, each [tokens, heads, headDim], at the tokens' positions.
// It returns the cache that has them.
func (c Cache) Store(p Paging, keys, values *Tensor) Cache {
	want := Shape{p.Positions.dim(0), Dim(c.shape.Heads), Dim(c.shape.HeadDim)}
	c.pages = p.check(c.pages.alias(OpStoreKV, p.operands(keys, values)...)).
		require(keys.Type == quant.F32 && values.Type == quant.F32, "it takes F32").
		require(slices.Equal(keys.Shape, want) && slices.Equal(values.Shape, want), "keys and values must be "+keys.Graph.format(want))
	return c
}

// Stored returns a tensor that, as an output of a program, makes it do the stores so far. It can't be read.
func (c Cache) Stored() *Tensor { return c.pages }

// Keys returns the keys that each token sees, [tokens, heads, longest, headDim], with zeros after its position.
func (c Cache) Keys(p Paging, longest int) *Tensor {
	return c.read(OpCachedKeys, Shape{p.Positions.dim(0), Dim(c.shape.Heads), Dim(longest), Dim(c.shape.HeadDim)}, p)
}

// Attend returns softmax(scale * q·kᵀ)·v for queries [tokens, heads, headDim]. A token sees its own
// sequence up to its own position, which is below longest. Consecutive query heads share a cached head.
// It has no gradient: train with [Tensor.CausalAttention].
func (c Cache) Attend(p Paging, queries *Tensor, scale float32, longest int) *Tensor {
	tokens, heads, headDim := p.Positions.dim(0), queries.dim(1), Dim(c.shape.HeadDim)
	n := c.read(OpAttention, queries.Shape, p, queries)
	n.Factor, n.Reach = scale, c.reach
	n.compose = func() *Tensor {
		keys := c.Keys(p, longest)
		values := c.read(OpCachedValues, keys.Shape, p)
		mask := n.Graph.node(OpCausalMask, quant.F32, Shape{tokens, 1, 1, Dim(longest)}, p.Positions.denseRows()) // 0 or -Inf
		mask.Reach = c.reach
		weights := queries.Reshape(tokens, heads, 1, headDim).MatMul(keys).Scale(scale).Add(mask).Softmax()
		return weights.MatMul(values.Permute(0, 1, 3, 2)).Reshape(tokens, heads, headDim)
	}
	return n.require(queries.Type == quant.F32, "it takes F32").require(c.reach >= 0 && c.reach <= math.MaxInt32, "the window is out of range").
		require(slices.Equal(queries.Shape, Shape{tokens, heads, headDim}) && heads > 0 && c.shape.Heads > 0 && int(heads)%c.shape.Heads == 0,
			"queries must be [tokens, a multiple of the cache's heads, headDim]")
}

// FirstSeen returns the first position that attention, or its mask, lets a token at this one see.
func (t *Tensor) FirstSeen(position int) int {
	if t.Reach == 0 {
		return 0
	}
	return max(0, position+1-t.Reach)
}
