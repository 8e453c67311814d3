package kernel

import (
	"math"
	"slices"
	"sync"
)

var batches = sync.Pool{New: func() any { return &batch{tiles: new([2 * batchGroups * maxGroup]float32)} }}

var equalImportance = slices.Repeat([]float32{1}, batchGroups*maxGroup)

// Limit returns the largest magnitude that the format is sure to store as a finite value.
func (f Format) Limit() float32 {
	switch f {
	case F32:
		return math.MaxFloat32
	case BF16:
		return 0x1.fep127
	case Q8_0:
		return 127 * MaxHalf
	}
	return MaxHalf
}

// Encode stores whole blocks of src in dst, with the same bytes on every set. For a block
// format no value may pass its Limit. importance, which may be empty, repeats over src, and
// is finite and not negative. Unless plain is set, a group's large values count for more.
func (s *Set) Encode(f Format, dst []byte, src, importance []float32, plain bool) {
	l := f.Layout()
	switch {
	case l.IsFloat():
		s.encodeFloats(f, dst, src)
		return
	case f == Q8_0:
		s.encodeQ8(dst, src)
		return
	}
	r, emphasis := &recipes[f], float32(usualEmphasis)
	if plain {
		emphasis = 0
	}
	b := batches.Get().(*batch)
	defer batches.Put(b)
	b.set, b.grid, b.size = s, r.grid, l.GroupValues
	for first, full := 0, batchGroups*b.size; first < len(src); first += full {
		values := src[first:min(first+full, len(src))]
		b.groups = len(values) / b.size
		if len(values) < full {
			clear(b.values[copy(b.values[:], values):])
			values = b.values[:]
		}
		b.spread(values, b.importanceFrom(importance, first), emphasis)
		b.encode(f, r, dst[first/l.BlockValues*l.BlockBytes:], values)
	}
}

// importanceFrom returns the importance of a whole batch that starts at the given value.
func (b *batch) importanceFrom(importance []float32, first int) []float32 {
	if len(importance) == 0 {
		return equalImportance
	}
	rest, full := importance[first%len(importance):], batchGroups*b.size
	if len(rest) >= full {
		return rest
	}
	for done := copy(b.importance[:], rest); done < full; {
		done += copy(b.importance[done:], importance)
	}
	return b.importance[:]
}

func (b *batch) encode(f Format, r *recipe, dst []byte, values []float32) {
	l := f.Layout()
	b.measure()
	b.search(r.trials)
	if b.kind != offset {
		clear(b.mins[:])
	}
	if l.BlockValues == b.size {
		b.storeHalves(dst, l.BlockBytes)
	} else {
		b.storeMultiples(f, r, dst)
	}
	b.round(values)
	PackCodes(f, dst, b.codes[:b.groups*b.size])
}

// measure sets origins and spans. With no offset, the span is the value of the largest magnitude.
func (b *batch) measure() {
	for g, low := range &b.lows {
		high := b.highs[g]
		if b.kind == offset {
			b.origins[g], b.spans[g] = low, max(high-low, negligible)
			continue
		}
		sign := math.Float32bits(low+high) & signBit // which end is farther is a coin toss: don't branch
		b.origins[g], b.spans[g] = 0, math.Float32frombits(math.Float32bits(max(-low, high, negligible))|sign)
	}
}

// storeHalves writes the scale and minimum of blocks of one group, and leaves them as stored.
func (b *batch) storeHalves(dst []byte, blockBytes int) {
	var halves [2 * batchGroups]byte
	store := func(values *[batchGroups]float32, at int, sign byte) {
		b.set.encodeFloats(F16, halves[:], values[:])
		b.set.decode(F16, values[:], halves[:])
		for g := range b.groups {
			if halves[2*g+1]&0x7c == 0x7c { // the fit went past the largest half
				values[g] = min(max(values[g], -MaxHalf), MaxHalf)
				putHalf(halves[2*g:], values[g])
			}
			*(*[2]byte)(dst[g*blockBytes+at:]) = [2]byte{halves[2*g], halves[2*g+1] ^ sign}
		}
	}
	store(&b.scales, 0, 0)
	if b.kind == offset {
		store(&b.mins, 2, 0x80) // the file adds it
	}
}

// storeMultiples writes the scales and minimums of blocks of 256, and leaves them as stored.
func (b *batch) storeMultiples(f Format, r *recipe, dst []byte) {
	l := f.Layout()
	perBlock := l.BlockValues / b.size
	for g := range b.groups {
		if b.mins[g] < 0 { // a block's minimums share one sign, so this group has to reach down to zero
			b.scales[g], b.mins[g] = b.highs[g]/b.top, 0
		}
	}
	for g := 0; g < b.groups; g += perBlock {
		scaleUnit, minUnit := unitFor(b.scales[g:][:perBlock], r.bounds), unitFor(b.mins[g:][:perBlock], r.bounds)
		for i := g; i < g+perBlock; i++ {
			b.scaleUnits[i], b.minUnits[i] = scaleUnit, minUnit
		}
	}
	b.snap(r.moves, &r.bounds)
	for g := 0; g < b.groups; g += perBlock {
		PackScales(f, dst[g/perBlock*l.BlockBytes:], b.scaleUnits[g], b.minUnits[g], b.scales[g:][:perBlock], b.mins[g:][:perBlock])
	}
	for g := range b.groups {
		b.scales[g], b.mins[g] = b.scales[g]*b.scaleUnits[g], b.mins[g]*b.minUnits[g]
	}
}

// unitFor returns the F16 that puts the value of the largest magnitude at the wider of the bounds.
func unitFor(values []float32, bounds [2]float32) float32 {
	var low, high float32
	for _, x := range values {
		low, high = min(low, x), max(high, x)
	}
	unit := high / bounds[1]
	if bounds[0] < 0 {
		if unit = high / bounds[0]; -low > high {
			unit = low / bounds[0]
		}
	}
	half := narrowToHalf(withoutNegativeZero(unit))
	if magnitude := max(unit, -unit); half&0x7fff < 0x100 && magnitude > widenHalf(half&0x7fff) {
		half++ // a subnormal is coarse, and rounding it down would clip the largest value
	}
	return widenHalf(half)
}
