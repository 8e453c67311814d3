package kernel

import "math"

// These are the twins of the kernels that fit scales. A file's bytes must not depend on the CPU,
// so they do the same operations in the same order, and every product is rounded by itself.

const (
	// batchGroups is whole blocks of any format and whole vectors of any set, and fits the first cache.
	batchGroups = 32
	maxGroup    = 32

	negligible  = 1e-15 // far below the smallest F16, and its square is still a float32
	leastWeight = 1e-6  // of a group's most important value
	// Adding roundingShift leaves no bits for a fraction.
	roundingShift = 3 << 22
)

// A gridKind indexes asm.Table.Grids.
type gridKind int

const (
	centred gridKind = iota // integers around zero
	offset                  // integers from zero, less a minimum
	uneven                  // iq4Levels
)

// A grid is the levels that a format's codes stand for.
type grid struct {
	kind        gridKind
	bottom, top float32
}

func mul(a, b float32) float32 { return float32(a * b) }

func roundToEven(x float32) float32 { return float32(x+roundingShift) - roundingShift }

// reciprocal returns 1/scale, or 0 for 0.
func reciprocal(scale float32) float32 {
	if scale == 0 {
		return 0
	}
	return 1 / scale
}

// nearest returns the level nearest to y, and its index.
func (g grid) nearest(y float32) (level float32, index uint8) {
	if g.kind != uneven {
		level = roundToEven(min(max(y, g.bottom), g.top))
		return level, uint8(level - g.bottom)
	}
	for step := uint8(8); step > 0; step /= 2 {
		if next := (index + step) & 15; y > float32(int(iq4Levels[(next-1)&15])+int(iq4Levels[next]))/2 {
			index = next
		}
	}
	return float32(iq4Levels[index]), index
}

// A batch is the groups that are being fitted together.
type batch struct {
	// tiles has each value followed by its weight. A vector kernel interleaves as many groups as it has lanes.
	// As an allocation of its own it starts on a cache line.
	tiles *[2 * batchGroups * maxGroup]float32
	// values and importance pad what is less than a batch, or gather it from several rows.
	values, importance [batchGroups * maxGroup]float32

	lows, highs          [batchGroups]float32
	origins, spans       [batchGroups]float32 // a trial puts x at (x - origin)/span * trial[0] + trial[1]
	scales, mins         [batchGroups]float32
	scaleUnits, minUnits [batchGroups]float32
	codes                [batchGroups * maxGroup]uint8

	set *Set
	grid
	size   int // of a group
	groups int // in use
}

// step returns the number of groups that a kernel takes at once.
func (b *batch) step() int {
	if b.set.table == nil {
		return 1
	}
	return b.set.table.Lanes
}

func (b *batch) tile(group int) []float32 { return b.tiles[2*b.size*group:][:2*b.size] }

// spread fills tiles, lows and highs from a whole batch of values. A value's weight is
// its share of the group's top importance, times 1 + emphasis*(x/peak)².
func (b *batch) spread(values, importance []float32, emphasis float32) {
	values, importance = values[:batchGroups*b.size], importance[:batchGroups*b.size]
	for g := 0; g < b.groups; g += b.step() {
		tile, values, importance := b.tile(g), values[g*b.size:][:b.size], importance[g*b.size:][:b.size]
		if table := b.set.table; table != nil {
			kernel := table.Spread32
			if b.size == 16 {
				kernel = table.Spread16
			}
			kernel(&tile[0], &b.lows[g], &b.highs[g], &values[0], &importance[0], emphasis)
			continue
		}
		low, high, most := values[0], values[0], float32(1e-30)
		for i, x := range values {
			low, high, most = min(low, x), max(high, x), max(most, importance[i])
		}
		b.lows[g], b.highs[g] = withoutNegativeZero(low), withoutNegativeZero(high)
		peak := max(-low, high, negligible)
		perSquare, perImportance := emphasis/mul(peak, peak), 1/most
		for i, x := range values {
			tile[2*i], tile[2*i+1] = x, mul(mul(importance[i], perImportance)+leastWeight, mul(mul(x, x), perSquare)+1)
		}
	}
}

func withoutNegativeZero(x float32) float32 {
	if x == 0 {
		return 0
	}
	return x
}

// search sets scales and mins. Each trial assigns the values to levels; least squares then gives
// the scale and minimum for that assignment, and the one with the lowest weighted error is kept.
func (b *batch) search(trials [][2]float32) {
	for g := 0; g < b.groups; g += b.step() {
		if table := b.set.table; table != nil {
			table.Grids[b.kind].Search(&b.scales[g], &b.mins[g], &b.origins[g], &b.spans[g], &b.tile(g)[0], b.size,
				&trials[0][0], len(trials), b.bottom, b.top)
		} else {
			b.scales[g], b.mins[g] = b.searchGroup(b.tile(g), b.origins[g], b.spans[g], trials)
		}
	}
}

// searchGroup sums over the rests r that rounding leaves, not over the levels l, since the error
// would else be the difference of two sums that are thousands of times larger. A pair of letters
// names a weighted sum of products, about the means where there is an offset.
func (g grid) searchGroup(tile []float32, origin, span float32, trials [][2]float32) (scale, minimum float32) {
	var total, mean, xx float32
	if g.kind == offset {
		for i := 0; i < len(tile); i += 2 {
			total += tile[i+1]
			mean += mul(tile[i]-origin, tile[i+1])
		}
		mean /= total
	}
	for i := 0; i < len(tile); i += 2 {
		x := tile[i] - origin - mean
		xx += mul(mul(x, tile[i+1]), x)
	}
	least := float32(math.MaxFloat32)
	for _, trial := range trials {
		inverse := trial[0] / span
		var rr, rx, sum, meanLevel float32
		for i := 0; i < len(tile); i += 2 {
			x := tile[i] - origin
			y := mul(x, inverse) + trial[1]
			level, _ := g.nearest(y)
			weighted := mul(y-level, tile[i+1])
			rr, rx, sum = rr+mul(y-level, weighted), rx+mul(x, weighted), sum+weighted
		}
		if g.kind == offset {
			meanRest := sum / total
			rr, rx, meanLevel = rr-mul(sum, meanRest), rx-mul(sum, mean), mul(mean, inverse)+trial[1]-meanRest
		}
		lx := mul(inverse, xx) - rx
		ll := max(mul(inverse, lx-rx)+rr, leastWeight)
		if loss := (mul(xx, rr) - mul(rx, rx)) / ll; isBelow(loss, least) {
			least, scale = loss, lx/ll
			minimum = mul(scale, meanLevel) - (mean + origin)
		}
	}
	return scale, minimum
}

// isBelow compares as the kernels do, by the sign of the difference: -0 is below 0.
func isBelow(a, b float32) bool { return math.Float32bits(a-b) >= signBit }

// snap replaces scales and mins by whole numbers of their units, within bounds: those with the
// lowest weighted error among the nearest ones plus each move.
func (b *batch) snap(moves [][2]float32, bounds *[2]float32) {
	for g := 0; g < b.groups; g += b.step() {
		tile := b.tile(g)
		if table := b.set.table; table != nil {
			table.Grids[b.kind].Snap(&b.scales[g], &b.mins[g], &b.scaleUnits[g], &b.minUnits[g], &tile[0], b.size,
				&moves[0][0], len(moves), &bounds[0], b.bottom, b.top)
			continue
		}
		firstScale := roundToEven(mul(b.scales[g], reciprocal(b.scaleUnits[g])))
		firstMin := roundToEven(mul(b.mins[g], reciprocal(b.minUnits[g])))
		least := float32(math.MaxFloat32)
		for _, move := range moves {
			scales, mins := min(max(firstScale+move[0], bounds[0]), bounds[1]), min(max(firstMin+move[1], bounds[0]), bounds[1])
			if loss := b.loss(tile, mul(scales, b.scaleUnits[g]), mul(mins, b.minUnits[g])); loss < least {
				least, b.scales[g], b.mins[g] = loss, scales, mins
			}
		}
	}
}

func (g grid) loss(tile []float32, scale, minimum float32) (loss float32) {
	inverse := reciprocal(scale)
	for i := 0; i < len(tile); i += 2 {
		x := tile[i] + minimum
		level, _ := g.nearest(mul(x, inverse))
		miss := x - mul(level, scale)
		loss += mul(mul(miss, tile[i+1]), miss)
	}
	return loss
}

// round sets codes to the index of each value's nearest level.
func (b *batch) round(values []float32) {
	values = values[:b.groups*b.size]
	if table := b.set.table; table != nil {
		table.Grids[b.kind].Codes(&b.codes[0], &values[0], &b.scales[0], &b.mins[0], b.size, b.groups, b.bottom, b.top)
		return
	}
	for g := range b.groups {
		inverse := reciprocal(b.scales[g])
		for i := g * b.size; i < (g+1)*b.size; i++ {
			_, b.codes[i] = b.nearest(mul(values[i]+b.mins[g], inverse))
		}
	}
}

// WeightedSquares returns the sum of x²*weights. Unlike the other sums, it has the same bits on every set.
func (s *Set) WeightedSquares(x, weights []float32) (total float32) {
	var sums [16]float32
	weights, whole := weights[:len(x)], 0
	if s.table != nil && len(x) >= len(sums) {
		whole = len(x) &^ (len(sums) - 1)
		s.table.WeightedSquares(&sums[0], &x[0], &weights[0], whole)
	}
	for i := whole; i < len(x); i++ {
		sums[i%len(sums)] += mul(mul(x[i], x[i]), weights[i])
	}
	for _, sum := range sums {
		total += sum
	}
	return total
}
