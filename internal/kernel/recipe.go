package kernel

// A recipe says how hard, and where, to look for a format's scales.
type recipe struct {
	grid
	trials [][2]float32
	// A block of 256 stores its scales and minimums as whole numbers, within bounds, of a unit.
	bounds [2]float32
	moves  [][2]float32
}

// usualEmphasis makes a group's largest value count four times as much as a zero. That raises the
// squared error by a few percent, and lowers a model's KL divergence by more.
const usualEmphasis = 3

// More trials than these lower the squared error of real weights by less than 1%.
var recipes = [...]recipe{
	Q4_0:   {grid: grid{centred, -8, 7}, trials: peaksAt(-9.1, -6.9, 10)},
	Q5_0:   {grid: grid{centred, -16, 15}, trials: peaksAt(-17, -14, 16)},
	Q4_1:   {grid: grid{offset, 0, 15}, trials: endsAt(15, -0.6, 0.6, 5)},
	Q5_1:   {grid: grid{offset, 0, 31}, trials: endsAt(31, -0.9, 0.5, 5)},
	Q8_0:   {grid: grid{centred, -127, 127}},
	Q4_K:   {grid{offset, 0, 15}, endsAt(15, -0.6, 0.6, 5), [2]float32{0, 63}, square(1)},
	Q5_K:   {grid{offset, 0, 31}, endsAt(31, -0.8, 0.5, 4), [2]float32{0, 63}, square(2)},
	Q6_K:   {grid{centred, -32, 31}, peaksAt(-32.5, -27, 22), [2]float32{-128, 127}, line(1)},
	IQ4_NL: {grid: grid{uneven, -127, 113}, trials: unevenTrials},
	IQ4_XS: {grid{uneven, -127, 113}, unevenTrials, [2]float32{-32, 31}, line(1)},
}

var unevenTrials = append(peaksAt(-140, -100, 9), peaksAt(125, 90, 7)...)

// CanEncode reports whether [Set.Encode] writes the format.
func (f Format) CanEncode() bool {
	return f.Layout().IsFloat() || f < Format(len(recipes)) && recipes[f].top != 0
}

// Levels returns what the codes of an encodable block format stand for, in ascending order.
func (f Format) Levels() (levels []int8) {
	g := recipes[f].grid
	if g.kind == uneven {
		return append(levels, iq4Levels[:]...)
	}
	for level := int(g.bottom); level <= int(g.top); level++ {
		levels = append(levels, int8(level))
	}
	return levels
}

// spaced returns the ith of count points from first to last.
func spaced(first, last float32, i, count int) float32 {
	return first + mul(last-first, float32(i))/float32(count-1)
}

// peaksAt returns trials that put a group's value of the largest magnitude at each of count levels.
func peaksAt(first, last float32, count int) (trials [][2]float32) {
	for i := range count {
		trials = append(trials, [2]float32{spaced(first, last, i, count), 0})
	}
	return trials
}

// endsAt returns trials that put a group's lowest and highest values each at count distances beyond 0 and top.
func endsAt(top, nearest, farthest float32, count int) (trials [][2]float32) {
	for i := range count * count {
		under, over := spaced(nearest, farthest, i/count, count), spaced(nearest, farthest, i%count, count)
		trials = append(trials, [2]float32{under + top + over, -under})
	}
	return trials
}

// line returns the moves of the scale by up to reach units.
func line(reach int) [][2]float32 { return peaksAt(float32(-reach), float32(reach), 2*reach+1) }

// square returns the moves of the scale and the minimum by up to reach units each.
func square(reach int) (moves [][2]float32) {
	for _, scale := range line(reach) {
		for _, minimum := range line(reach) {
			moves = append(moves, [2]float32{scale[0], minimum[0]})
		}
	}
	return moves
}
