package sampler

import (
	"fmt"

	"github.com/godwit/godwit/internal/kernel"
)

// Divergence returns the KL divergence, in nats, of the distribution with the logits q from the one
// with the logits p. Both must be finite. It overwrites them.
func Divergence(p, q []float32) (float64, error) {
	if len(p) != len(q) {
		return 0, fmt.Errorf("can't compare %d logits with %d", len(p), len(q))
	}
	k, pRow, qRow := kernel.Default(), kernel.Rows{Data: p}, kernel.Rows{Data: q}
	for _, logits := range [][]float32{p, q} {
		total, err := LogSumExp(logits)
		if err != nil {
			return 0, err
		}
		k.Affine(logits, logits, float32(-total), 1)
	}
	k.Map(kernel.Sub, qRow, pRow, qRow, 1, len(p))
	k.Exp(p, p, 0)
	k.Map(kernel.Mul, qRow, pRow, qRow, 1, len(p))
	return float64(k.Sum(q)), nil
}
