package whisper

import (
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/models"
)

// network is figure 1 of "Robust Speech Recognition via Large-Scale Weak Supervision" (Radford et al., 2022).
type network struct {
	spec models.Spec

	conv1, conv2   models.Convolution
	audioPositions *models.Weight
	encoder        []block
	encoderNorm    models.LayerNorm
	overAudio      models.Attention

	embedding  models.Embedding
	positions  *models.Weight
	decoder    []block
	overText   models.Attention
	outputNorm models.LayerNorm
	output     models.Linear
}

type block struct {
	self, cross attention // an encoder has no cross
	mlpNorm     models.LayerNorm
	up, down    models.Linear
}

type attention struct {
	norm         models.LayerNorm
	q, k, v, mix models.Linear
}

func (n *network) Spec() models.Spec { return n.spec }

func (n *network) Encode(p *models.Pass, mel *compute.Tensor) *compute.Tensor {
	x := n.conv1.Forward(p, mel).GELU()                              // [3000, width]
	x = n.conv2.Forward(p, x).GELU().Add(p.Floats(n.audioPositions)) // [1500, width]
	for _, b := range n.encoder {
		q, k, v := b.self.project(p, x)
		x = x.Add(b.self.mix.Forward(p, n.overAudio.Whole(p, q, k, v)))
		x = b.mlp(p, x)
	}
	return n.encoderNorm.Forward(p, x)
}

func (n *network) Remember(p *models.Pass, i int, audio *compute.Tensor) compute.Cache {
	cross := &n.decoder[i].cross
	audio = audio.Reshape(audio.Shape...) // a view of its own, or all layers' projections would be one step and in memory at once
	return n.overAudio.Remember(p, i, cross.k.Forward(p, audio), cross.v.Forward(p, audio))
}

func (n *network) Embed(p *models.Pass) *compute.Tensor {
	return n.embedding.Forward(p).Add(p.Weight(n.positions).Rows(p.Paging.Positions))
}

func (n *network) Layer(p *models.Pass, i int, x *compute.Tensor) *compute.Tensor {
	b := &n.decoder[i]
	q, k, v := b.self.project(p, x)
	x = p.Carried(i, x).Add(b.self.mix.Forward(p, n.overText.Forward(p, i, q, k, v)))

	q = b.cross.q.Forward(p, b.cross.norm.Forward(p, x))
	x = x.Add(b.cross.mix.Forward(p, n.overAudio.Cross(p, i, q)))
	return b.mlp(p, x)
}

func (n *network) Head(p *models.Pass, x *compute.Tensor) *compute.Tensor {
	return n.output.Forward(p, n.outputNorm.Forward(p, x))
}

func (a *attention) project(p *models.Pass, x *compute.Tensor) (q, k, v *compute.Tensor) {
	x = a.norm.Forward(p, x)
	return a.q.Forward(p, x), a.k.Forward(p, x), a.v.Forward(p, x)
}

func (b *block) mlp(p *models.Pass, x *compute.Tensor) *compute.Tensor {
	return x.Add(b.down.Forward(p, b.up.Forward(p, b.mlpNorm.Forward(p, x)).GELU()))
}
