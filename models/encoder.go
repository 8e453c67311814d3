package models

import "github.com/godwit/godwit/compute"

// An Encoder is a network whose layers also attend to a source, such as a stretch of audio.
// A source is encoded in a pass of its own, whose Paging has the source's positions.
type Encoder interface {
	Network
	// Encode maps features [frames, bands] to [positions, width].
	Encode(p *Pass, features *compute.Tensor) *compute.Tensor
	// Remember returns layer i's cross cache with the keys and values of what Encode gave.
	Remember(p *Pass, i int, encoded *compute.Tensor) compute.Cache
}

// SourceSpec is the size of a source before and after it is encoded.
type SourceSpec struct {
	Frames, Bands, Positions int
	// Alignment are the cross-attention heads that look at the part of the source that a token stands for.
	Alignment []Head
}

// A Head is one attention head of one layer.
type Head struct{ Layer, Head int }

// A CrossPass is the part of a [Pass] that reaches the sources.
type CrossPass struct {
	Paging compute.Paging  // each token's source, at its last position: a token sees all of it
	Caches []compute.Cache // by layer

	// First is the paging of the first token alone. If it is set, all tokens have that one source, and
	// each head in Scores is given its attention logits, [tokens, positions].
	First  *compute.Paging
	Scores map[Head]*compute.Tensor
}

// Remember stores the projections [positions, heads*headDim] of a source in a layer's cross cache.
func (a Attention) Remember(p *Pass, layer int, k, v *compute.Tensor) compute.Cache {
	return p.Cross.Caches[layer].Store(p.Paging, a.split(k, a.KV.Heads), a.split(v, a.KV.Heads))
}

// Whole is an encoder's attention, in which every position sees every other. It borrows the
// first cross cache, which is not filled until the encoder is done.
func (a Attention) Whole(p *Pass, q, k, v *compute.Tensor) *compute.Tensor {
	return a.attend(a.Remember(p, 0, k, v), p.Cross.Paging, a.split(q, a.Heads))
}

// Cross attends to the source, with the queries of the rows that [Pass.Carried] keeps.
func (a Attention) Cross(p *Pass, layer int, q *compute.Tensor) *compute.Tensor {
	cache, size := p.Cross.Caches[layer], a.KV.HeadDim
	var keys *compute.Tensor
	for h := range a.Heads {
		if _, wanted := p.Cross.Scores[Head{layer, h}]; !wanted {
			continue
		}
		if keys == nil {
			keys = cache.Keys(*p.Cross.First, a.Context)
		}
		own := keys.Slice(1, h, h+1).Reshape(compute.Dim(a.Context), compute.Dim(size))
		p.Cross.Scores[Head{layer, h}] = q.Slice(1, h*size, (h+1)*size).Scale(a.scale()).MatMul(own)
	}
	return a.attend(cache, p.matchingPaging(q, p.Cross.Paging), a.split(q, a.Heads))
}
