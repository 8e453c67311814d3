package cpu

import (
	"testing"

	"github.com/godwit/godwit/compute"
)

func TestLargeRegionsHaveChunksForManyCores(t *testing.T) {
	const width = 2048
	for _, c := range []struct {
		name            string
		threads, tokens int
		op              func(x, weights *compute.Tensor) *compute.Tensor
	}{
		{"a prompt's matmul", 2, 128, (*compute.Tensor).MatMul},
		{"one token's matmul", 32, 1, (*compute.Tensor).MatMul},
		{"an elementwise op", 2, 512, func(x, _ *compute.Tensor) *compute.Tensor { return x.Softmax() }},
	} {
		b, g := newBackend(t, c.threads), &compute.Graph{}
		x, weights := compute.Upload[float32](g, b, "x", nil, compute.Dim(c.tokens), width), compute.Upload[float32](g, b, "w", nil, width, width)
		compiled, err := b.Compile(c.op(x, weights))
		if err == nil {
			err = compiled.Run(t.Context())
		}
		if err != nil {
			t.Fatal(err)
		}
		if last := &compiled.(*program).region; ceilDiv(last.items, last.perChunk) < 64 {
			t.Errorf("%s has %d items, %d to a chunk", c.name, last.items, last.perChunk)
		}
	}
}
