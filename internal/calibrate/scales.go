package calibrate

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"

	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/quant"
)

// scales are the scales and minimums of 64 rows, as a type can store them. In a block of 32 values they
// are halves. In one of 256 they are small multiples of two halves, the units.
type scales struct {
	quant.Type
	levels         []int8
	hasMins        bool
	perBlock       int     // groups
	least, most    float32 // multiples of the unit
	groups, blocks []laneScales
}

type laneScales struct{ scales, mins [side]float32 }

func (s *scales) reset(t quant.Type, columns int) {
	s.Type, s.levels, s.hasMins, s.perBlock = t, kernel.Format(t).Levels(), kernel.Format(t).Layout().HasOffset, t.BlockSize()/t.GroupSize()
	s.groups, s.blocks = make([]laneScales, columns/t.GroupSize()), make([]laneScales, columns/t.BlockSize())
	switch t {
	case quant.Q6_K:
		s.least, s.most = -128, 127
	case quant.IQ4_XS:
		s.least, s.most = -32, 31
	default:
		s.least, s.most = 0, 63
	}
}

// fitUnits chooses a row's units, with room for the feedback to widen the widest group.
func (s *scales) fitUnits(lane int, row []float32) {
	const room = 1.1
	for b := 0; s.perBlock > 1 && b < len(s.blocks); b++ {
		var widest, lowest float32
		for g := range s.perBlock {
			var low, high float32
			for _, x := range row[(b*s.perBlock+g)*s.GroupSize():][:s.GroupSize()] {
				low, high = min(low, x), max(high, x)
			}
			if lowest = min(lowest, low); s.hasMins {
				widest = max(widest, (high-low)/float32(len(s.levels)-1))
			} else {
				widest = max(widest, max(high, -low)/-float32(s.levels[0]))
			}
		}
		s.blocks[b].scales[lane], s.blocks[b].mins[lane] = unitFor(widest*room/s.most), unitFor(-lowest*room/s.most)
	}
}

const smallestHalf, smallestNormalHalf, largestHalf = 0x1p-24, 0x1p-14, 65504

func unitFor(x float32) float32 { return nearestHalf(x + smallestHalf/2) }

// nearestHalf saturates.
func nearestHalf(x float32) float32 {
	if magnitude := math.Float32bits(x) &^ (1 << 31); magnitude-math.Float32bits(smallestNormalHalf) < math.Float32bits(largestHalf)-math.Float32bits(smallestNormalHalf) {
		return math.Float32frombits((math.Float32bits(x) + 1<<12) &^ (1<<13 - 1))
	}
	return float16.Fromfloat32(min(max(x, -largestHalf), largestHalf)).Float32()
}

// multiple returns the nearest multiplier of a unit that can be stored.
func (s *scales) multiple(x, unit float32) float32 {
	const rounder = 3 << 22
	switch ratio := x / unit; {
	case ratio >= s.most:
		return s.most
	case ratio > s.least:
		return (ratio + rounder) - rounder
	}
	return s.least
}

func (s *scales) snap(values, units *[side]float32) {
	for lane, x := range values {
		if s.perBlock == 1 {
			values[lane] = nearestHalf(x)
		} else {
			values[lane] = units[lane] * s.multiple(x, units[lane])
		}
	}
}

// snapMins moves the grid's minimums to the nearest that the group can store.
func (s *scales) snapMins(group int, g *kernel.Grid) {
	s.snap(&g.Mins, &s.blocks[group/s.perBlock].mins)
}

// snapScales does the same for the scales, and sets their inverses.
func (s *scales) snapScales(group int, g *kernel.Grid) {
	if s.snap(&g.Scales, &s.blocks[group/s.perBlock].scales); !s.hasMins {
		clear(g.Mins[:])
	}
	for lane, scale := range &g.Scales {
		if g.Inverses[lane] = 0; scale != 0 {
			g.Inverses[lane] = 1 / scale
		}
	}
}

func (s *scales) set(group int, g *kernel.Grid) { s.groups[group] = laneScales{g.Scales, g.Mins} }

// write sets the scales in the rows' blocks.
func (s *scales) write(dst []byte, rows int) {
	var scales, mins [16]float32
	for lane := range rows {
		for b := range s.blocks {
			block, groups, units := dst[:s.BlockBytes()], s.groups[b*s.perBlock:][:s.perBlock], &s.blocks[b]
			if dst = dst[len(block):]; s.perBlock == 1 {
				if putHalf(block, groups[0].scales[lane]); s.hasMins {
					putHalf(block[2:], -groups[0].mins[lane])
				}
				continue
			}
			for g := range groups {
				scales[g], mins[g] = s.multiple(groups[g].scales[lane], units.scales[lane]), s.multiple(groups[g].mins[lane], units.mins[lane])
			}
			kernel.PackScales(kernel.Format(s.Type), block, units.scales[lane], units.mins[lane], scales[:s.perBlock], mins[:s.perBlock])
		}
	}
}

func putHalf(dst []byte, x float32) {
	binary.LittleEndian.PutUint16(dst, float16.Fromfloat32(x).Bits())
}
