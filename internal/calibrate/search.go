package calibrate

import (
	"math"

	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/internal/linalg"
	"github.com/godwit/godwit/quant"
)

// A search chooses a group's scale by rounding the group, feedback included, with each of many.
// A scale that was fitted beforehand would suit weights that the feedback has since moved.
type search struct {
	targets, errors, levels linalg.Square
	grid, best              kernel.Grid
	scales                  scales
	allowed                 kernel.Levels
	codeOf                  [256]uint8 // by level
	tries                   int
	// How far the ends of a grid may lie inside and outside those of the targets, as shares of their range.
	inside, outside float32
}

func (s *search) reset(t quant.Type, columns int) {
	s.scales.reset(t, columns)
	s.allowed = kernel.NewLevels(kernel.Format(t).Levels())
	for code, level := range kernel.Format(t).Levels() {
		s.codeOf[uint8(level)] = uint8(code)
	}
	// More tries or wider limits than these lower the loss by under 1%.
	perRoot := float32(1 / math.Sqrt(float64(len(kernel.Format(t).Levels())-1)))
	if s.tries, s.inside, s.outside = 24, 0.25*perRoot, 0.45*perRoot; s.scales.hasMins {
		s.tries, s.inside, s.outside = 64, 0.18*perRoot, 0.28*perRoot
	}
}

// roundGroup rounds some rows of the targets, which are a row's group of this index.
func (s *search) roundGroup(k *kernel.Set, rows kernel.Span, group int, feedback []float32) {
	lows, highs := s.targets[rows.Start], s.targets[rows.Start]
	for row := rows.Start + 1; row < rows.End; row++ {
		for lane, x := range &s.targets[row] {
			lows[lane], highs[lane] = min(lows[lane], x), max(highs[lane], x)
		}
	}
	rounding := kernel.Rounding{Codes: &s.levels, Errors: &s.errors, Targets: &s.targets, Rows: rows, Feedback: feedback, Levels: s.allowed, Grid: &s.grid}
	for try := range s.tries {
		s.propose(try, group, &lows, &highs)
		k.Round(&rounding)
		if try == 0 {
			s.best = s.grid
		}
		for lane, loss := range &s.grid.Losses {
			if b := &s.best; loss < b.Losses[lane] {
				b.Scales[lane], b.Inverses[lane], b.Mins[lane], b.Losses[lane] = s.grid.Scales[lane], s.grid.Inverses[lane], s.grid.Mins[lane], loss
			}
		}
	}
	rounding.Grid = &s.best
	k.Round(&rounding)
	s.scales.set(group, &s.best)
}

// propose sets a grid whose ends lie near the ends of the targets.
func (s *search) propose(try, group int, lows, highs *[side]float32) {
	steps, inside, outside := float32(len(s.scales.levels)-1), s.inside, s.outside
	even := (float32(try) + 0.5) / float32(s.tries)
	first := float32(even*(inside+outside)) - outside
	if !s.scales.hasMins {
		// The largest magnitude goes to the lowest level, which is the farthest from zero.
		perValue := 1 / float32(s.scales.levels[0]) / (1 + float32(2*first))
		for lane, extreme := range highs {
			if -lows[lane] > extreme {
				extreme = lows[lane]
			}
			s.grid.Scales[lane] = extreme * perValue
		}
		s.scales.snapScales(group, &s.grid)
		return
	}
	_, scattered := math.Modf(float64(float64(try)*math.Phi) + 0.5)
	second := float32(float32(scattered)*(inside+outside)) - outside
	for lane, low := range lows {
		s.grid.Mins[lane] = -low - float32(first*(highs[lane]-low))
	}
	s.scales.snapMins(group, &s.grid)
	for lane, high := range highs {
		s.grid.Scales[lane] = (high - float32(second*(high-lows[lane])) + s.grid.Mins[lane]) / steps
	}
	s.scales.snapScales(group, &s.grid)
}
