package kernel

// DeltaColumns is the most columns in a strip of a state. With 128 rows, it stays in the L1 cache.
const DeltaColumns = 64

// A Delta is one token of the gated delta rule. Overlap is Query·Key.
type Delta struct {
	Query, Key           []float32
	Decay, Rate, Overlap float32
}

// DeltaStep takes a strip [len(d.Key)][len(value)] of a state to next, which may be the same memory:
//
//	next = Decay*state + Key ⊗ Rate*(value - Decay*Key·state)
//	out = Query·next
func (s *Set) DeltaStep(out, next, state, value []float32, d *Delta) {
	depth, columns := len(d.Key), len(value)
	out, next, state = out[:columns], next[:depth*columns], state[:depth*columns]
	if query := d.Query[:depth]; s.table != nil && columns == DeltaColumns {
		for c := 0; c < columns; c += 4 * s.table.Lanes {
			s.table.DeltaStep(&out[c], &next[c], &state[c], &query[0], &d.Key[0], &value[c], depth, d.Decay, d.Rate, d.Overlap)
		}
		return
	}
	for c := range columns {
		var recalled, answer float32
		for r, key := range d.Key {
			recalled, answer = fma(state[r*columns+c], key, recalled), fma(state[r*columns+c], d.Query[r], answer)
		}
		change := d.Rate * (value[c] - mul(d.Decay, recalled))
		out[c] = fma(d.Overlap, change, d.Decay*answer)
		for r, key := range d.Key {
			next[r*columns+c] = fma(key, change, d.Decay*state[r*columns+c])
		}
	}
}
