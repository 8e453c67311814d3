package cpu

import (
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
)

// A slide relates packed images to their packed patches.
type slide struct {
	compute.Window
	images, patches                       *operand
	height, width, channels, down, across int
}

func newSlide(node *compute.Tensor, images, patches *operand) *slide {
	from, to := images.tensor.Shape, patches.tensor.Shape
	return &slide{node.Window, images, patches, int(from[1]), int(from[2]), int(from[3]), int(to[1]), int(to[2])}
}

func (s *slide) batch() int       { return s.patches.shape[0] }
func (s *slide) patchValues() int { return s.Size[0] * s.Size[1] * s.channels }

func (s *slide) line(image, y int) []float32 {
	return s.images.floats()[(image*s.height+y)*s.width*s.channels:][:s.width*s.channels]
}

// taps returns one row of the window, in each patch of a line of them.
func (s *slide) taps(image, line, tap int) kernel.Rows {
	return kernel.Rows{Data: s.patches.floats()[(image*s.down+line)*s.across*s.patchValues()+tap*s.Size[1]*s.channels:], Stride: s.patchValues()}
}

// pixel returns where a tap of a patch lies along an axis. That may be in the padding.
func (s *slide) pixel(axis, patch, tap int) int {
	return patch*s.Stride[axis] - s.Padding[axis] + tap*s.Dilation[axis]
}

func buildIm2Col2D(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	s := newSlide(node, in[0], out)
	gather := func(_ *worker, item int) {
		image, line := item/s.down, item%s.down
		for tap := range s.Size[0] {
			var pixels []float32
			if y := s.pixel(0, line, tap); y >= 0 && y < s.height {
				pixels = s.line(image, y)
			}
			s.gatherTaps(s.taps(image, line, tap), pixels, node.Low)
		}
	}
	return func() error { return p.each(s.batch()*s.down, s.across*s.patchValues(), gather) }
}

func (s *slide) gatherTaps(taps kernel.Rows, pixels []float32, padding float32) {
	for patch := range s.across {
		dst, first := taps.Row(patch, s.Size[1]*s.channels), s.pixel(1, patch, 0)*s.channels
		if s.Dilation[1] == 1 && first >= 0 && first+len(dst) <= len(pixels) {
			copy(dst, pixels[first:])
			continue
		}
		for ; len(dst) > 0; dst, first = dst[s.channels:], first+s.Dilation[1]*s.channels {
			if first >= 0 && first < len(pixels) {
				copy(dst[:s.channels], pixels[first:])
			} else {
				spread(dst[:s.channels], padding)
			}
		}
	}
}

// buildCol2Im gives each line of pixels to one thread, which gathers all that falls on it.
func buildCol2Im(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	s := newSlide(node, out, in[0])
	gather := func(_ *worker, item int) {
		image, y := item/s.height, item%s.height
		pixels := s.line(image, y)
		clear(pixels)
		for tap := range s.Size[0] {
			if reach := y - s.pixel(0, 0, tap); reach >= 0 && reach%s.Stride[0] == 0 && reach/s.Stride[0] < s.down {
				s.addTaps(p.kernels, pixels, s.taps(image, reach/s.Stride[0], tap))
			}
		}
	}
	return func() error { return p.each(s.batch()*s.height, s.across*s.patchValues(), gather) }
}

func (s *slide) addTaps(kernels *kernel.Set, pixels []float32, taps kernel.Rows) {
	for tap := range s.Size[1] {
		x := s.pixel(1, 0, tap)
		first, end := ceilDiv(max(0, -x), s.Stride[1]), min(s.across, ceilDiv(max(0, s.width-x), s.Stride[1]))
		if first < end {
			sums := kernel.Rows{Data: pixels[s.pixel(1, first, tap)*s.channels:], Stride: s.Stride[1] * s.channels}
			kernels.Map(kernel.Add, sums, sums, taps.From(first, tap*s.channels), end-first, s.channels)
		}
	}
}
