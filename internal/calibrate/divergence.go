package calibrate

import (
	"errors"
	"fmt"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/sampler"
)

// divergence compares two streams that have reached the head, from a sequence on.
func (c *calibration) divergence(source, rounded *stream, first int) (d Divergence) {
	wanted, given := source.trace(c.head()).out, rounded.trace(c.head()).out
	want, got := source.newReader(wanted), rounded.newReader(given)
	defer want.close()
	defer got.close()
	p, q := make([]float32, c.vocabulary.Size()), make([]float32, c.vocabulary.Size())
	for i := first; i < len(source.sequences) && want.run(i) && got.run(i); i++ {
		for token := 0; token < c.machine.length && c.Err() == nil; token++ {
			offset := 4 * token * c.network.Spec().Logits
			c.Fail(errors.Join(want.program.Read(wanted, offset, compute.Bytes(p)), got.program.Read(given, offset, compute.Bytes(q))))
			kl, err := sampler.Divergence(p, q)
			if err != nil {
				c.Fail(fmt.Errorf("measuring the KL divergence: %w", err))
			}
			d.KL, d.Tokens = d.KL+kl, d.Tokens+1
		}
	}
	d.KL = max(0, d.KL/float64(max(1, d.Tokens)))
	return d
}
