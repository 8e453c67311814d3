package engine

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// A recurrent state can't be rewound, so a pass never overwrites one. It writes a snapshot after each sequence's
// last token, after each that a guess follows, and where a later prompt is likely to part from this one.

// A snapshot is a sequence's recurrent state at a length.
type snapshot struct {
	length int
	slot   int32
	kept   bool // beyond the next pass
}

const (
	// FirstSlots is the snapshots that there is room for at first.
	FirstSlots = 8
	mostKept   = 3
)

// A written snapshot joins its sequence if the pass succeeds.
type written struct {
	snapshot
	sequence *Sequence
}

func (r *Runner) allocateSlots(backend compute.Backend) (err error) {
	var sizes []int
	for _, layer := range r.spec.Layers {
		sizes = append(sizes, 4*layer.Recurrent)
	}
	if largest := slices.Max(sizes); largest > 0 {
		r.inputs = append(r.inputs, &r.reads, &r.writes)
		r.slots, err = newStore(backend, sizes, FirstSlots, max(FirstSlots, math.MaxInt32/(largest/4))) // a shader counts floats in 32 bits
	}
	return err
}

func (r *Runner) bindStates(g *compute.Graph, tokens compute.Dim) []compute.State {
	slots, states := g.Symbol("slots", r.slots.limit), make([]compute.State, len(r.spec.Layers))
	reads, writes := r.reads.bind(g, "reads", tokens), r.writes.bind(g, "writes", tokens)
	for i, buffer := range r.slots.buffers {
		if buffer != nil {
			variable := g.Variable(fmt.Sprint("state cache.", i), buffer, quant.F32, slots, compute.Dim(r.spec.Layers[i].Recurrent))
			states[i] = compute.State{Slots: variable, Reads: reads, Writes: writes}
		}
	}
	return states
}

// reach returns the position that Rewind would reach.
func (c *cache) reach(s *Sequence, position int) int {
	if c.slots == nil {
		return min(position, s.Len())
	}
	for _, kept := range slices.Backward(s.snapshots) {
		if kept.length <= position {
			return kept.length
		}
	}
	return 0
}

func (c *cache) dropSnapshots(s *Sequence, unwanted func(i int, old snapshot) bool) {
	left := s.snapshots[:0]
	for i, old := range s.snapshots {
		if unwanted(i, old) {
			c.slots.drop(old.slot)
		} else {
			left = append(left, old)
		}
	}
	s.snapshots = left
}

// thin leaves a sequence its present state, and a few kept ones: the first, which may end a system prompt, and the latest.
func (c *cache) thin(s *Sequence) {
	c.dropSnapshots(s, func(_ int, old snapshot) bool { return !old.kept && old.length < s.Len() })
	extra := len(s.snapshots) - 1 - mostKept
	c.dropSnapshots(s, func(i int, _ snapshot) bool { return i > 0 && i <= extra })
}

// addStates chooses the slots that a part's tokens read and write.
func (r *Runner) addStates(ctx context.Context, part Part) (err error) {
	s, read, write := part.Sequence, int32(-1), int32(-1)
	if r.thin(s); s.Len() > 0 {
		read = s.snapshots[len(s.snapshots)-1].slot
	}
	for i := range part.Tokens {
		if write < 0 {
			if write, err = r.slots.take(ctx); err != nil {
				return err
			}
			r.written = append(r.written, written{snapshot{slot: write}, s})
		}
		r.reads.values, r.writes.values, read = append(r.reads.values, read), append(r.writes.values, write), write
		latest := &r.written[len(r.written)-1]
		latest.length = s.Len() + i + 1
		if latest.kept = slices.Contains(s.keepAt, latest.length); latest.kept || i >= len(part.Tokens)-1-part.Guesses {
			write = -1
		}
	}
	return nil
}

func (r *Runner) settleStates(succeeded bool) {
	for _, w := range r.written {
		if succeeded {
			w.sequence.snapshots = append(w.sequence.snapshots, w.snapshot)
		} else {
			r.slots.drop(w.slot)
		}
	}
	clear(r.written)
	r.written = r.written[:0]
}
