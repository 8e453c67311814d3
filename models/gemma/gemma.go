package gemma

import (
	"math"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/models"
)

// network is the transformer of the "Gemma 3 Technical Report" (Gemma Team, 2025): norms before and after
// each block, and several layers with a sliding window for each that sees everything. Gemma 4 adds the rest.
type network struct {
	spec       models.Spec
	embedding  models.Embedding
	inputs     *layerInputs // may be nil
	layers     []layer
	outputNorm models.RMSNorm
	output     models.Linear
	largest    float32 // that a logit may approach; 0 is no limit
}

type layer struct {
	attentionNorm, mixNorm models.RMSNorm
	query, key, value, mix models.Linear // with no value, keys serve for both; with no key, those of the owner do
	owner                  int
	attention              models.Attention
	mlpNorm, resultNorm    models.RMSNorm
	mlp                    models.GatedMLP
	mixture                *mixture       // may be nil
	input                  layerInput     // with the network's inputs
	scale                  *models.Weight // may be nil
}

func (n *network) Spec() models.Spec { return n.spec }

func (n *network) Embed(p *models.Pass) *compute.Tensor {
	return p.Once(n.embedding.Weight, func() *compute.Tensor { return n.embedding.Forward(p).Scale(root(n.spec.Width)) })
}

func root(size int) float32 { return float32(math.Sqrt(float64(size))) }

func (n *network) Layer(p *models.Pass, i int, x *compute.Tensor) *compute.Tensor {
	l := &n.layers[i]
	h := l.attend(p, i, l.attentionNorm.Forward(p, x))
	x = p.Carried(i, x).Add(l.mixNorm.Forward(p, l.mix.Forward(p, h)))

	if h = l.mlp.Forward(p, l.mlpNorm.Forward(p, x)); l.mixture != nil {
		h = l.mixture.addTo(p, h, x)
	}
	if x = x.Add(l.resultNorm.Forward(p, h)); n.inputs != nil {
		x = x.Add(l.input.forward(p, x, n.inputs.of(p, i, n.Embed(p))))
	}
	if l.scale != nil {
		x = x.Mul(p.Floats(l.scale))
	}
	return x
}

func (l *layer) attend(p *models.Pass, i int, x *compute.Tensor) *compute.Tensor {
	q := l.query.Forward(p, x)
	if l.key.Weight == nil {
		return l.attention.Shared(p, i, l.owner, q)
	}
	k := l.key.Forward(p, x)
	if l.value.Weight == nil {
		return l.attention.Forward(p, i, q, k, k)
	}
	return l.attention.Forward(p, i, q, k, l.value.Forward(p, x))
}

func (n *network) Head(p *models.Pass, x *compute.Tensor) *compute.Tensor {
	logits := n.output.Forward(p, n.outputNorm.Forward(p, x))
	if n.largest == 0 {
		return logits
	}
	return logits.Scale(1 / n.largest).Tanh().Scale(n.largest)
}

// A mixture is experts beside the MLP.
type mixture struct {
	mlpNorm, routerNorm, inputNorm, resultNorm models.RMSNorm
	experts                                    *models.Experts
}

func (m *mixture) addTo(p *models.Pass, mlp, x *compute.Tensor) *compute.Tensor {
	routed := m.routerNorm.Forward(p, x).Scale(1 / root(int(x.Shape[1])))
	return m.mlpNorm.Forward(p, mlp).Add(m.resultNorm.Forward(p, m.experts.Forward(p, routed, m.inputNorm.Forward(p, x))))
}

// layerInputs are a small embedding of each token for each layer.
type layerInputs struct {
	table      *models.Weight
	projection models.Linear
	norm       models.RMSNorm
	size       int
}

// of returns a layer's input, [tokens, size].
func (in *layerInputs) of(p *models.Pass, layer int, embedded *compute.Tensor) *compute.Tensor {
	return p.Once(in.table, func() *compute.Tensor {
		projected := in.projection.Apply(p, embedded).Scale(1 / root(int(embedded.Shape[1])))
		shape, size := projected.Shape, compute.Dim(in.size)
		projected = in.norm.Forward(p, projected.Reshape(shape[0], shape[1]/size, size)).Reshape(shape...)
		return p.Weight(in.table).Rows(p.Tokens).Scale(root(in.size)).Add(projected).Scale(1 / math.Sqrt2)
	}).Slice(1, layer*in.size, (layer+1)*in.size)
}

// A layerInput gates a layer's input by its result.
type layerInput struct {
	gate, mix models.Linear
	norm      models.RMSNorm
}

func (in layerInput) forward(p *models.Pass, x, input *compute.Tensor) *compute.Tensor {
	input = p.Matching(x, input)
	return in.norm.Forward(p, in.mix.Forward(p, models.GeGLU(in.gate.Forward(p, x), input)))
}
