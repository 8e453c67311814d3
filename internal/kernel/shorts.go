package kernel

import "math"

// HasShorts reports whether the set has the int16 kernels: those here, and [Product.Shorts].
func (s *Set) HasShorts() bool { return s.table == nil || s.table.ToShorts != nil }

func (p *Product) multiplyShorts() {
	for r := range p.Rows {
		sums := p.C.Row(r, p.Columns)
		if !p.Accumulate {
			clear(sums)
		}
		for i := range sums {
			var exact int32
			for k, pair := range p.A.Row(r, p.Depth) {
				a, b := math.Float32bits(pair), p.B[k*p.BStride+2*i:]
				exact += int32(int16(a))*int32(int16(b[0])) + int32(int16(a>>16))*int32(int16(b[1]))
			}
			sums[i] += float32(exact)
		}
	}
}

// ToShorts rounds src*scale to int16, which it must fit.
func (s *Set) ToShorts(dst []uint16, src []float32, scale float32) {
	dst, whole := dst[:len(src)], s.whole(len(src))
	if whole > 0 {
		s.table.ToShorts(&dst[0], &src[0], whole, scale)
	}
	for i := whole; i < len(src); i++ {
		dst[i] = uint16(int16(math.RoundToEven(float64(src[i] * scale))))
	}
}

// ExpToShorts rounds 2^(src*scale + shift) to int16, which it must fit, and returns the sum of the
// results. dst may start where src does. There may be up to 2^18 values.
func (s *Set) ExpToShorts(dst []uint16, src []float32, scale, shift float32) float32 {
	dst, whole := dst[:len(src)], s.whole(len(src))
	var sum float64
	if whole > 0 {
		sum = float64(s.table.ExpToShorts(&dst[0], &src[0], whole, scale, shift))
	}
	for i := whole; i < len(src); i++ {
		x := max(fma(src[i], scale, shift), -2)
		rounded := x + 3<<22 // the nearest integer is in its low bits
		rest, power := x-(rounded-3<<22), float32(0.0095701)
		for _, term := range [...]float32{0.0559179, 0.2402474, 0.6931218, 0.9999993} {
			power = fma(power, rest, term)
		}
		weight := math.RoundToEven(float64(math.Float32frombits(math.Float32bits(power) + math.Float32bits(rounded)<<23)))
		dst[i], sum = uint16(int32(weight)), sum+weight
	}
	return float32(sum)
}
