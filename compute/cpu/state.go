package cpu

import (
	"math"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
)

// A scan is what the ops on a recurrent state share. A work item is a part of the state, for one sequence.
type scan struct {
	*program
	node                      *compute.Tensor
	slots, reads, writes, out *operand
	sequences                 []kernel.Span
}

func newScan(p *program, node *compute.Tensor, out *operand, in []*operand) *scan {
	return &scan{program: p, node: node, slots: in[0], reads: in[1], writes: in[2], out: out}
}

// eachPart returns the step that calls do for each sequence and part, which has this many values.
func (s *scan) eachPart(parts, values int, do func(w *worker, tokens kernel.Span, part int)) step {
	item := func(w *worker, item int) { do(w, s.sequences[item/parts], item%parts) }
	return both(s.findSequences, func() error {
		return s.each(len(s.sequences)*parts, values*s.reads.columns()/max(1, len(s.sequences)), item)
	})
}

func (s *scan) findSequences() error {
	s.sequences = s.sequences[:0]
	reads, writes, slots := s.reads.ints(), s.writes.ints(), s.slots.shape[rowAxis]
	for token, read := range reads {
		if err := checkIndex(s.node, writes[token], slots); err != nil {
			return err
		}
		if err := checkIndex(s.node, read, slots); err != nil && read != -1 {
			return err
		}
		if token == 0 || read != writes[token-1] {
			s.sequences = append(s.sequences, kernel.Span{Start: token})
		}
		s.sequences[len(s.sequences)-1].End = token + 1
	}
	return nil
}

// state returns the op's part of a slot.
func (s *scan) state(slot int32) []float32 { return s.slots.row(int(slot))[s.node.Offsets[0]:] }

func buildStateConv(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	const partChannels = 1024
	s, x, taps := newScan(p, node, out, in), in[3], in[4]
	channels, past := int(node.Shape[1]), int(taps.tensor.Shape[0])-1
	return s.eachPart(ceilDiv(channels, partChannels), past*partChannels, func(w *worker, tokens kernel.Span, part int) {
		first, size := part*partChannels, min(partChannels, channels-part*partChannels)
		earlier := kernel.Rows{Data: w.scratch((past + 1) * size), Stride: size}
		if clear(earlier.Data); s.reads.ints()[tokens.Start] >= 0 {
			copy(earlier.Data[:past*size], s.state(s.reads.ints()[tokens.Start])[first*past:])
		}
		input := func(token int) []float32 {
			if token < tokens.Start {
				return earlier.Row(token-tokens.Start+past, size)
			}
			return x.row(token)[first:][:size]
		}
		for token, writes := tokens.Start, s.writes.ints(); token < tokens.End; token++ {
			sum, product := out.row(token)[first:][:size], earlier.Row(past, size)
			p.mapRow(kernel.Mul, sum, input(token), taps.row(past)[first:])
			for tap := range past {
				p.mapRow(kernel.Mul, product, input(token-past+tap), taps.row(tap)[first:])
				p.mapRow(kernel.Add, sum, sum, product)
			}
			for tap := 0; tap < past && (token+1 == tokens.End || writes[token+1] != writes[token]); tap++ {
				copy(s.state(writes[token])[first*past+tap*size:], input(token+1-past+tap))
			}
		}
	})
}

// buildDeltaRule keeps a head's state in strips of columns, and takes each through several tokens while it is in the cache.
func buildDeltaRule(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	const tokensAtOnce = 32
	s, queries, keys, values, steps, strengths, rates := newScan(p, node, out, in), in[3], in[4], in[5], in[6], in[7], in[8]
	keyHeads, keyDim, valueDim := int(keys.tensor.Shape[1]), int(keys.tensor.Shape[2]), int(node.Shape[2])
	prepare := func(memory []float32, token, head int) kernel.Delta {
		d := kernel.Delta{Query: memory[:keyDim], Key: memory[keyDim:][:keyDim]}
		q, k, step := headOf(queries, token, head%keyHeads), headOf(keys, token, head%keyHeads), float64(steps.row(token)[head])
		p.kernels.Affine(d.Query, q, 0, float32(1/math.Sqrt(float64(keyDim)*float64(p.kernels.SumSquares(q, 0)+node.Epsilon))))
		p.kernels.Affine(d.Key, k, 0, float32(1/math.Sqrt(float64(p.kernels.SumSquares(k, 0)+node.Epsilon))))
		d.Decay = float32(math.Exp(float64(rates.floats()[head]) * (max(step, 0) + math.Log(1+math.Exp(-math.Abs(step))))))
		d.Rate, d.Overlap = float32(1/(1+math.Exp(-float64(strengths.row(token)[head])))), p.kernels.Dot(d.Query, d.Key)
		return d
	}
	return s.eachPart(int(node.Shape[1]), keyDim*valueDim, func(w *worker, tokens kernel.Span, head int) {
		reads, writes, memory := s.reads.ints(), s.writes.ints(), w.scratch(tokensAtOnce*2*keyDim)
		var deltas [tokensAtOnce]kernel.Delta
		for first := tokens.Start; first < tokens.End; first += tokensAtOnce {
			count := min(tokensAtOnce, tokens.End-first)
			for i := range count {
				deltas[i] = prepare(memory[i*2*keyDim:], first+i, head)
			}
			for column := 0; column < valueDim; column += kernel.DeltaColumns {
				start, columns := (head*valueDim+column)*keyDim, min(kernel.DeltaColumns, valueDim-column)
				for token := first; token < first+count; token++ {
					next := s.state(writes[token])[start:][:columns*keyDim]
					state := next
					if reads[token] < 0 {
						clear(state)
					} else {
						state = s.state(reads[token])[start:]
					}
					p.kernels.DeltaStep(headOf(out, token, head)[column:], next, state, headOf(values, token, head)[column:][:columns], &deltas[token-first])
				}
			}
		}
	})
}
