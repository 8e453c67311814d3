package finetune

import (
	"math"
	"math/rand/v2"
	"slices"
)

// mostHeldOut keeps validation quick on large data.
const mostHeldOut = 64

// A dataset gives each step its batch as a function of the step's number, so that a resumed run needs no other state.
type dataset struct {
	training, validation []sequence
	seed                 uint64
	inOrder              bool

	epoch int
	order []int // of that epoch
}

// newDataset holds out a share of the groups: the last ones if the data is taken in order.
func newDataset(groups [][]sequence, o *Options) *dataset {
	d := &dataset{seed: o.Seed, inOrder: o.InOrder}
	kept := len(groups) - min(mostHeldOut, int(*o.Validation*float64(len(groups))))
	for place, i := range d.shuffled(len(groups), math.MaxUint64) {
		if place < kept {
			d.training = append(d.training, groups[i]...)
		} else {
			d.validation = append(d.validation, groups[i]...)
		}
	}
	return d
}

func (d *dataset) shuffled(n int, stream uint64) []int {
	order := rand.New(rand.NewPCG(d.seed, stream)).Perm(n)
	if d.inOrder {
		slices.Sort(order)
	}
	return order
}

// batch returns the sequences of a step, counted from 0. A batch may run on into the next epoch.
func (d *dataset) batch(step, size int) (sequences []sequence) {
	for i := step * size; i < (step+1)*size; i++ {
		if epoch := i / len(d.training); d.order == nil || epoch != d.epoch {
			d.epoch, d.order = epoch, d.shuffled(len(d.training), uint64(epoch))
		}
		sequences = append(sequences, d.training[d.order[i%len(d.order)]])
	}
	return sequences
}

// longest returns the most inputs that a sequence has.
func (d *dataset) longest() (inputs int) {
	for _, s := range slices.Concat(d.training, d.validation) {
		inputs = max(inputs, s.inputs())
	}
	return inputs
}
