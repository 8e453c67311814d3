package kernel

import (
	"encoding/binary"
	"math"
	"unsafe"
)

// An Encoding is the form in which a matmul takes its input: a record for each group of each token,
// laid out [group][token]. Matmuls with equal encodings can share an input.
//
// For float weights a record is 8 floats. Otherwise it is int8 codes, their float scale (one for
// every 32 values), and a total: the float scale*sum(codes) that a group's minimum multiplies, or
// the int32 -bias*sum(codes) that cancels the bias of unsigned weights.
type Encoding struct {
	groupValues int
	hasOffset   bool
	bias        int
}

// ScaleValues is how many input values share a scale.
const ScaleValues = 32

func (e Encoding) recordBytes() int {
	if e.groupValues == floatGroup {
		return 4 * floatGroup
	}
	return e.groupValues + 8
}

// An Input is the encoded rows of some tokens.
type Input struct {
	Data          []byte
	Tokens, Depth int
}

// InputBytes returns the size of an input's Data.
func (e Encoding) InputBytes(tokens, depth int) int {
	return depth / e.groupValues * tokens * e.recordBytes()
}

// records returns the input from a token's first record on, and the distance to its next.
func (e Encoding) records(in Input, token int) (data []byte, stride int) {
	return in.Data[token*e.recordBytes() : e.InputBytes(in.Tokens, in.Depth)], in.Tokens * e.recordBytes()
}

// Encode writes x as one token of the input.
func (m *Matmul) Encode(in Input, token int, x []float32) {
	data, stride := m.records(in, token)
	x = x[:in.Depth]
	switch {
	case token >= in.Tokens:
		panic("kernel: token out of range")
	case m.layout.IsFloat():
		for g := range len(x) / floatGroup {
			record := (*[4 * floatGroup]byte)(data[g*stride:])
			*(*[floatGroup]float32)(unsafe.Pointer(record)) = [floatGroup]float32(x[g*floatGroup:])
		}
	case m.native != nil:
		m.native.Quantize(&data[0], stride, &x[0], len(x)/ScaleValues, float32(-m.bias))
	default:
		m.quantize(data, stride, x)
	}
}

func (e Encoding) quantize(data []byte, stride int, x []float32) {
	for offset := 0; len(x) > 0; x = x[ScaleValues:] {
		var largest uint32 // as bits, NaN is above all else and so reaches the scale
		for _, v := range x[:ScaleValues] {
			largest = max(largest, math.Float32bits(v)&^(1<<31))
		}
		scale := math.Float32frombits(largest) * (1.0 / 127)
		inverse := 127 / math.Float32frombits(max(largest, math.Float32bits(1e-30)))
		for first := 0; first < ScaleValues; first += e.groupValues {
			record, sum := data[offset:], 0
			for i, v := range x[first:][:e.groupValues] {
				code := int8(math.RoundToEven(float64(v * inverse)))
				record[i], sum = byte(code), sum+int(code)
			}
			putFloat(record[e.groupValues:], scale)
			if e.hasOffset {
				putFloat(record[e.groupValues+4:], float32(sum)*scale)
			} else {
				binary.LittleEndian.PutUint32(record[e.groupValues+4:], uint32(-e.bias*sum))
			}
			offset += stride
		}
	}
}

// RoundingError writes what a quantized token of the input lacks of x. Encoded as a second token,
// it brings the input's precision to about 16 bits.
func (e Encoding) RoundingError(dst []float32, in Input, token int, x []float32) {
	data, stride := e.records(in, token)
	for g := range in.Depth / e.groupValues {
		record, first := data[g*stride:], g*e.groupValues
		scale, out := floatAt(record[e.groupValues:]), dst[first:][:e.groupValues]
		for i, v := range x[first:][:e.groupValues] {
			out[i] = v - float32(scale*float32(int8(record[i])))
		}
	}
}
