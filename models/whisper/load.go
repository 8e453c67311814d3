package whisper

import (
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/models"
)

const (
	// audioPositions is the encoder's length: its second convolution halves the frames.
	audioPositions = MelFrames / 2
	kernelWidth    = 3
	// leastContext leaves room, in each half of the context, for the opening tokens and some text.
	leastContext = 16
)

func load(l *models.Loader) models.Network {
	width, heads, bands := l.Size("encoder.embedding_length"), l.Size("encoder.attention.head_count"), l.Size("encoder.mels_count")
	context := l.Size("decoder.context_length")
	for _, fixed := range []struct {
		key  string
		want int
	}{{"encoder.context_length", audioPositions}, {"decoder.embedding_length", width}, {"decoder.attention.head_count", heads}} {
		if size := l.Size(fixed.key); size != fixed.want {
			l.Refuse(fixed.key, "is %d; it must be %d", size, fixed.want)
		}
	}
	if width%heads != 0 {
		l.Refuse("encoder.attention.head_count", "is %d, which doesn't divide the width of %d", heads, width)
	}
	if context < leastContext {
		l.Refuse("decoder.context_length", "is %d; it must be at least %d", context, leastContext)
	}
	kv := compute.KVShape{Heads: heads, HeadDim: width / heads}
	n := &network{
		conv1:          loadConvolution(l, "enc.conv1", width, bands, 1),
		conv2:          loadConvolution(l, "enc.conv2", width, width, 2),
		audioPositions: l.Weight("enc.position_embd.weight", audioPositions, width),
		encoderNorm:    l.LayerNorm("enc.output_norm", width),
		overAudio:      models.Attention{Heads: heads, KV: kv, Context: audioPositions},
		positions:      l.Weight("position_embd.weight", context, width),
		overText:       models.Attention{Heads: heads, KV: kv, Context: context},
		outputNorm:     l.LayerNorm("output_norm", width),
	}
	n.embedding, n.output = l.Embeddings(width)
	n.spec = models.Spec{Width: width, Logits: n.embedding.Rows(), Context: context}
	l.Stack("encoder.block_count", "enc.blk", func(prefix string) {
		n.encoder = append(n.encoder, loadBlock(l, prefix, width, l.SizeOr("encoder.feed_forward_length", 4*width)))
	})
	l.Stack("decoder.block_count", "blk", func(prefix string) {
		b := loadBlock(l, prefix, width, l.SizeOr("decoder.feed_forward_length", 4*width))
		b.cross = loadAttention(l, prefix+"cross_attn", width)
		n.decoder, n.spec.Layers = append(n.decoder, b), append(n.spec.Layers, models.LayerState{KV: kv, Cross: kv})
	})
	n.spec.Source = models.SourceSpec{Frames: MelFrames, Bands: bands, Positions: audioPositions, Alignment: n.loadAlignment(l)}
	return n
}

func loadConvolution(l *models.Loader, name string, outputs, inputs, stride int) models.Convolution {
	return models.Convolution{Weight: l.Weight(name+".weight", outputs, inputs, kernelWidth), Bias: l.Weight(name+".bias", outputs), Stride: stride}
}

func loadBlock(l *models.Loader, prefix string, width, hidden int) block {
	return block{
		self:    loadAttention(l, prefix+"attn", width),
		mlpNorm: l.LayerNorm(prefix+"ffn_norm", width),
		up:      l.Linear(prefix+"ffn_up", hidden, width),
		down:    l.Linear(prefix+"ffn_down", width, hidden),
	}
}

func loadAttention(l *models.Loader, name string, width int) attention {
	square := func(part string) models.Linear { return l.Linear(name+part, width, width) }
	return attention{norm: l.LayerNorm(name+"_norm", width), q: square("_q"), k: square("_k"), v: square("_v"), mix: square("_output")}
}
