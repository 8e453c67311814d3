package kernel

// A Format is a weight type. Its values are ggml's type ids.
type Format uint32

// The formats that have kernels.
const (
	F32    Format = 0
	F16    Format = 1
	Q4_0   Format = 2
	Q4_1   Format = 3
	Q5_0   Format = 6
	Q5_1   Format = 7
	Q8_0   Format = 8
	Q2_K   Format = 10
	Q3_K   Format = 11
	Q4_K   Format = 12
	Q5_K   Format = 13
	Q6_K   Format = 14
	IQ4_NL Format = 20
	IQ4_XS Format = 23
	BF16   Format = 30
)

// A Layout is how the kernels see a format. A block of floats is 8 of them.
type Layout struct {
	Name                    string
	BlockValues, BlockBytes int
	GroupValues             int  // that share a scale
	HasOffset               bool // a group also has a minimum
}

const floatGroup = 8

var layouts = [...]Layout{
	F32:    {"F32", floatGroup, 32, floatGroup, false},
	F16:    {"F16", floatGroup, 16, floatGroup, false},
	BF16:   {"BF16", floatGroup, 16, floatGroup, false},
	Q4_0:   {"Q4_0", 32, 18, 32, false},
	Q4_1:   {"Q4_1", 32, 20, 32, true},
	Q5_0:   {"Q5_0", 32, 22, 32, false},
	Q5_1:   {"Q5_1", 32, 24, 32, true},
	Q8_0:   {"Q8_0", 32, 34, 32, false},
	Q2_K:   {"Q2_K", 256, 84, 16, true},
	Q3_K:   {"Q3_K", 256, 110, 16, false},
	Q4_K:   {"Q4_K", 256, 144, 32, true},
	Q5_K:   {"Q5_K", 256, 176, 32, true},
	Q6_K:   {"Q6_K", 256, 210, 16, false},
	IQ4_NL: {"IQ4_NL", 32, 18, 32, false},
	IQ4_XS: {"IQ4_XS", 256, 136, 32, false},
}

// Layout returns the format's layout, which is zero for a format without kernels.
func (f Format) Layout() Layout {
	if f >= Format(len(layouts)) {
		return Layout{}
	}
	return layouts[f]
}

// IsFloat reports whether the weights are floats, whose input is not rounded.
func (l Layout) IsFloat() bool { return l.GroupValues == floatGroup }
