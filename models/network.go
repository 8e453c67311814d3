package models

import (
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// A Network builds a model's graph, in parts that can also run apart. One definition serves every
// weight type and backend.
type Network interface {
	Spec() Spec
	// Embed returns [tokens, width].
	Embed(p *Pass) *compute.Tensor
	// Layer maps [tokens, width] to the same, or to [wanted, width] if it is the last.
	Layer(p *Pass, i int, x *compute.Tensor) *compute.Tensor
	// Head maps [wanted, width] to logits.
	Head(p *Pass, x *compute.Tensor) *compute.Tensor
}

// Spec is what an engine must know of a network.
type Spec struct {
	Width   int
	Logits  int // rows of the embedding, which may be more than the tokenizer has
	Context int // the most tokens in a sequence
	Layers  []LayerState
	Source  SourceSpec // zero unless the network is an [Encoder]
	Pooling Pooling    // zero unless the network reads whole texts, and its Head gives their vectors or scores
	// ShortContext, if not 0, is the length beyond which all of a sequence's tokens are run in another way: see [Pass].Long.
	ShortContext int
}

// LayerState is what a layer keeps of a sequence from one pass to the next.
// It is zero for the last layers of some networks, which use those of earlier ones.
type LayerState struct {
	KV compute.KVShape // paged keys and values
	// Cross is the keys and values of the source, which an encoder writes once. It is zero without one.
	Cross     compute.KVShape
	Recurrent int // the floats of a state that each token replaces
}

// SharingLayers returns how many of the last layers keep no state of their own.
func (s Spec) SharingLayers() (count int) {
	for count < len(s.Layers)-1 && s.Layers[len(s.Layers)-1-count] == (LayerState{}) && s.Pooling.Kind == "" {
		count++
	}
	return count
}

// A Pass is the graph of one forward pass over a batch of tokens, from any number of sequences.
type Pass struct {
	Graph    *compute.Graph
	Tokens   *compute.Tensor // I32 [tokens]
	Paging   compute.Paging
	Wanted   *compute.Tensor // I32 [wanted]: the tokens whose logits are wanted
	Caches   []compute.Cache // by layer
	States   []compute.State // by layer, if any is recurrent
	Cross    CrossPass
	Long     *compute.Tensor // I32 [tokens]: 1 in a sequence that is over the ShortContext, else 0. It may be nil
	Segments *compute.Tensor // I32 [tokens], with Pooling: 1 in the second text of a pair, else 0
	// Training means that the batch is whole sequences, one after another. Attention then has a gradient,
	// and uses only the positions: the caches may be zero values.
	Training bool

	// Intercept, if set, builds every [Linear] in place of [Linear.Apply].
	Intercept func(l Linear, x *compute.Tensor) *compute.Tensor
	// Substitute, if set, gives the weight to use in place of each of the network's, of the same shape.
	Substitute func(*Weight) *Weight

	weights   map[*Weight]*compute.Tensor
	built     map[*Weight]*compute.Tensor
	projected map[int][2]*compute.Tensor // in training, a layer's keys and values
	sharing   int                        // the last layers, which need only the wanted rows
}

// Logits builds the whole network, and returns [wanted, logits].
func (p *Pass) Logits(n Network) *compute.Tensor {
	if !p.Training {
		p.sharing = n.Spec().SharingLayers()
	}
	x := n.Embed(p)
	for i := range p.Caches {
		x = n.Layer(p, i, x)
	}
	return n.Head(p, x)
}

// Weight returns w in the graph, in its stored type.
func (p *Pass) Weight(w *Weight) *compute.Tensor {
	if p.weights == nil {
		p.weights = map[*Weight]*compute.Tensor{}
	}
	if p.weights[w] == nil {
		used := w
		if p.Substitute != nil {
			used = p.Substitute(w)
		}
		p.weights[w] = p.Graph.Variable(w.Name, used.Buffer, used.Type, w.Shape...)
	}
	return p.weights[w]
}

// Floats returns w as F32, or nil for nil.
func (p *Pass) Floats(w *Weight) *compute.Tensor {
	switch {
	case w == nil:
		return nil
	case w.Type != quant.F32:
		return p.Weight(w).Copy()
	}
	return p.Weight(w)
}

// Once returns what build made when it was first called for a weight, so that layers can share it.
func (p *Pass) Once(w *Weight, build func() *compute.Tensor) *compute.Tensor {
	if p.built == nil {
		p.built = map[*Weight]*compute.Tensor{}
	}
	if p.built[w] == nil {
		p.built[w] = build()
	}
	return p.built[w]
}

// Carried returns the rows of x that go on after a layer's attention: all, or in the last layer with a state
// the wanted ones. The others have left their keys and values, and nothing else of them is read.
func (p *Pass) Carried(layer int, x *compute.Tensor) *compute.Tensor {
	if layer != len(p.Caches)-1-p.sharing {
		return x
	}
	return x.Rows(p.Wanted)
}

// Matching returns the rows of all, which has one for each token, that x still has.
func (p *Pass) Matching(x, all *compute.Tensor) *compute.Tensor {
	if x.Shape[0] == all.Shape[0] {
		return all
	}
	return all.Rows(p.Wanted)
}

func (p *Pass) matchingPaging(x *compute.Tensor, paging compute.Paging) compute.Paging {
	return compute.Paging{Positions: p.Matching(x, paging.Positions), Tables: p.Matching(x, paging.Tables), Pages: paging.Pages}
}
