package whisper

import (
	"slices"

	"github.com/godwit/godwit/models"
)

const (
	alignmentKey = "decoder.alignment_heads" // layer, head, layer, head, ...
	// maxAlignmentHeads bounds the memory of word times. OpenAI's models have at most 23.
	maxAlignmentHeads = 64
)

type release struct{ decoderLayers, heads, vocabulary int }

// releasedAlignment has the heads that OpenAI gives for its models, for files that don't say.
// large-v1 has the sizes of large-v2, and gets its heads.
var releasedAlignment = map[release][]int32{
	{4, 6, 51864}:   {1, 0, 2, 0, 2, 5, 3, 0, 3, 1, 3, 2, 3, 3, 3, 4},
	{4, 6, 51865}:   {2, 2, 3, 0, 3, 2, 3, 3, 3, 4, 3, 5},
	{6, 8, 51864}:   {3, 3, 4, 7, 5, 1, 5, 5, 5, 7},
	{6, 8, 51865}:   {3, 1, 4, 2, 4, 3, 4, 7, 5, 1, 5, 2, 5, 4, 5, 6},
	{12, 12, 51864}: {6, 6, 7, 0, 7, 3, 7, 8, 8, 2, 8, 5, 8, 7, 9, 0, 9, 4, 9, 8, 9, 10, 10, 0, 10, 1, 10, 2, 10, 3, 10, 6, 10, 11, 11, 2, 11, 4},
	{12, 12, 51865}: {5, 3, 5, 9, 8, 0, 8, 4, 8, 7, 8, 8, 9, 0, 9, 7, 9, 9, 10, 5},
	{24, 16, 51864}: {11, 4, 14, 1, 14, 12, 14, 14, 15, 4, 16, 0, 16, 4, 16, 9, 17, 12, 17, 14, 18, 7, 18, 10, 18, 15, 20, 0, 20, 3, 20, 9, 20, 14, 21, 12},
	{24, 16, 51865}: {13, 15, 15, 4, 15, 15, 16, 1, 20, 0, 23, 4},
	{32, 20, 51865}: {
		10, 12, 13, 17, 16, 11, 16, 12, 16, 13, 17, 15, 17, 16, 18, 4, 18, 11, 18, 19, 19, 11, 21, 2,
		21, 3, 22, 3, 22, 9, 22, 12, 23, 5, 23, 7, 23, 13, 25, 5, 26, 1, 26, 12, 27, 15,
	},
	{32, 20, 51866}: {7, 0, 10, 17, 12, 18, 13, 12, 16, 1, 17, 14, 19, 11, 21, 4, 24, 1, 25, 6},
	{4, 20, 51866}:  {2, 4, 2, 11, 3, 3, 3, 6, 3, 11, 3, 14},
}

// loadAlignment returns the file's alignment heads, or its release's, or else those of the decoder's upper half.
func (n *network) loadAlignment(l *models.Loader) (heads []models.Head) {
	layers, perLayer := len(n.decoder), n.overAudio.Heads
	pairs := l.IntsOr(alignmentKey, releasedAlignment[release{layers, perLayer, n.spec.Logits}])
	if !validAlignment(pairs, layers, perLayer) {
		l.Refuse(alignmentKey, "must be at most %d pairs of a layer below %d and a head below %d", maxAlignmentHeads, layers, perLayer)
		return nil
	}
	for pair := range slices.Chunk(pairs, 2) {
		heads = append(heads, models.Head{Layer: int(pair[0]), Head: int(pair[1])})
	}
	for i := max(layers/2*perLayer, layers*perLayer-maxAlignmentHeads); len(pairs) == 0 && i < layers*perLayer; i++ {
		heads = append(heads, models.Head{Layer: i / perLayer, Head: i % perLayer})
	}
	return heads
}

func validAlignment(pairs []int32, layers, heads int) bool {
	for i, index := range pairs {
		if index < 0 || int(index) >= [2]int{layers, heads}[i%2] {
			return false
		}
	}
	return len(pairs)%2 == 0 && len(pairs) <= 2*maxAlignmentHeads
}
