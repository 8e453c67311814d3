package kernel

import (
	"math"

	"github.com/x448/float16"
)

// An Op is an elementwise function of a, or of a and b.
type Op int

// The ops, in the generator's order.
const (
	Copy Op = iota
	SiLU
	GELU // the tanh form
	GELUExact
	Add
	Sub
	Mul
	Div
	SwiGLU // SiLU(a) * b
	Abs
	Sqrt
	Log
	Exp
	Sin // up to LargestAngle
	Cos
	Tanh
	Sigmoid
	ReLU
	GELUQuick
	NotFinite // 1 or 0
	ToInt     // the bits of an int32, towards zero
	FromInt
	Maximum
	Minimum
	LeakyReLU     // with the slope b
	WherePositive // a where b is positive, and else 0
	SiLUBack      // the derivative at a, times b
	GELUBack
	GELUExactBack
)

var twins = [...]func(a, b float32) float32{
	Copy: func(a, _ float32) float32 { return a },
	SiLU: func(a, _ float32) float32 { return gated(a, -a) },
	GELU: func(a, _ float32) float32 {
		const linear = -2 * math.Sqrt2 / math.SqrtPi
		return gated(a, a*fma(a*a, linear*0.044715, linear))
	},
	GELUExact: func(a, _ float32) float32 {
		distance := min(abs(a), 6)
		return max(a, 0) - float32(distance*exp(normalLogTail(distance)))
	},
	Add:    func(a, b float32) float32 { return a + b },
	Sub:    func(a, b float32) float32 { return a - b },
	Mul:    func(a, b float32) float32 { return a * b },
	Div:    func(a, b float32) float32 { return a / b },
	SwiGLU: func(a, b float32) float32 { return gated(a, -a) * b },

	Abs:           func(a, _ float32) float32 { return abs(a) },
	Sqrt:          func(a, _ float32) float32 { return sqrt(a) },
	Log:           fullLog,
	Exp:           fullExp,
	Sin:           func(a, _ float32) float32 { return sine(a, 0) },
	Cos:           func(a, _ float32) float32 { return sine(a, 0.5) },
	Tanh:          tanh,
	Sigmoid:       func(a, _ float32) float32 { return gated(1, -a) },
	ReLU:          func(a, _ float32) float32 { return max(a, 0) },
	GELUQuick:     func(a, _ float32) float32 { return gated(a, a*-1.702) },
	NotFinite:     notFinite,
	ToInt:         toInt,
	FromInt:       func(a, _ float32) float32 { return float32(int32(math.Float32bits(a))) },
	Maximum:       func(a, b float32) float32 { return max(a, b) },
	Minimum:       func(a, b float32) float32 { return min(a, b) },
	LeakyReLU:     func(a, b float32) float32 { return ifPositive(a, a, a*b) },
	WherePositive: func(a, b float32) float32 { return ifPositive(b, a, 0) },
	SiLUBack:      siluBack,
	GELUBack:      geluBack,
	GELUExactBack: geluExactBack,
}

func gated(x, exponent float32) float32 { return x / (exp(exponent) + 1) }

// exp computes e^x as 2^n times a polynomial of the rest. It gives 0 from -88 down, and stops growing at 88.
func exp(x float32) float32 {
	const rounder = 3<<22 + 127 // adding it leaves n, with the exponent's bias, in the low bits
	x = min(max(x, -88), 88)
	rounded := fma(x, math.Log2E, rounder)
	n := rounded - rounder
	rest := fma(n, 0.693359375-math.Ln2, fma(n, -0.693359375, x))
	sum := float32(1.0 / 720)
	for _, term := range [...]float32{1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2, 1, 1} {
		sum = fma(sum, rest, term)
	}
	return float32(sum * math.Float32frombits(math.Float32bits(rounded)<<23))
}

// Rows are rows of floats that start Stride apart. A stride of 0 repeats one row.
type Rows struct {
	Data   []float32
	Stride int
}

// From returns the rows from a row and a column on.
func (r Rows) From(row, column int) Rows { return Rows{r.Data[row*r.Stride+column:], r.Stride} }

// Row returns the first columns of a row.
func (r Rows) Row(row, columns int) []float32 { return r.Data[row*r.Stride:][:columns] }

// first checks that the rows are all there, and returns their start.
func (r Rows) first(rows, columns int) *float32 {
	_ = r.Data[(rows-1)*r.Stride+columns-1]
	return &r.Data[0]
}

// Map sets dst to op of a and b, which dst may be. An op of one operand wants a twice.
func (s *Set) Map(op Op, dst, a, b Rows, rows, columns int) {
	whole := s.whole(columns)
	if whole > 0 && rows > 0 {
		s.table.Mappings[op](dst.first(rows, whole), dst.Stride, a.first(rows, whole), a.Stride, b.first(rows, whole), b.Stride, rows, whole)
	}
	for r := 0; whole < columns && r < rows; r++ {
		out, x, y := dst.Row(r, columns), a.Row(r, columns), b.Row(r, columns)
		for i := whole; i < columns; i++ {
			out[i] = twins[op](x[i], y[i])
		}
	}
}

// Affine sets dst to (src + shift) * scale.
func (s *Set) Affine(dst, src []float32, shift, scale float32) {
	dst, whole := dst[:len(src)], s.whole(len(src))
	if whole > 0 {
		s.table.Affine(&dst[0], &src[0], whole, shift, scale)
	}
	for i := whole; i < len(src); i++ {
		dst[i] = (src[i] + shift) * scale
	}
}

// Blend sets dst to dst*keep + src*take.
func (s *Set) Blend(dst, src []float32, keep, take float32) {
	dst, whole := dst[:len(src)], s.whole(len(src))
	if whole > 0 {
		s.table.Blend(&dst[0], &src[0], whole, keep, take)
	}
	for i := whole; i < len(src); i++ {
		dst[i] = fma(src[i], take, dst[i]*keep)
	}
}

// Rotate sets dst[i] to src[i]*cos[i] + src[partner of i]*sin[i]: it turns pairs, given -sin and sin for each.
// At a distance of 1 all neighbours are pairs. At a greater one there are that many pairs, and the rest is copied.
func (s *Set) Rotate(dst, src, cos, sin []float32, distance int) {
	dst, cos, sin = dst[:len(src)], cos[:len(src)], sin[:len(src)]
	first, end, step := s.whole(len(src)), len(src), 2
	if distance > 1 {
		first, end, step = s.whole(distance), distance, 1
		copy(dst[2*distance:], src[2*distance:])
	}
	switch {
	case first > 0 && distance > 1:
		s.table.RotateHalves(&dst[0], &src[0], &cos[0], &sin[0], first, distance)
	case first > 0:
		s.table.Rotate(&dst[0], &src[0], &cos[0], &sin[0], first)
	}
	for i := first; i < end; i += step {
		x, y, j := src[i], src[i+distance], i+distance
		dst[i], dst[j] = fma(y, sin[i], x*cos[i]), fma(x, sin[j], y*cos[j])
	}
}

// ToHalves rounds src to F16.
func (s *Set) ToHalves(dst []uint16, src []float32) {
	dst, whole := dst[:len(src)], s.whole(len(src))
	if whole > 0 {
		s.table.ToHalves(&dst[0], &src[0], whole)
	}
	for i := whole; i < len(src); i++ {
		dst[i] = float16.Fromfloat32(src[i]).Bits()
	}
}
