package computetest

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// A builder makes a case's variables on a backend, and keeps their values for the reference.
type builder struct {
	graph   *compute.Graph
	backend compute.Backend // nil for an outline
	rng     *rand.Rand
	values  map[compute.Buffer][]float64
	data    map[compute.Buffer][]byte
	runs    [][]int
	err     error
	// untested is set when there will be no reference, so that values may repeat and need not be kept.
	untested bool

	// These are set for a gradient case.
	parameters   []*compute.Tensor
	result, loss *compute.Tensor
}

func newBuilder(backend compute.Backend) *builder {
	return &builder{
		graph: &compute.Graph{}, backend: backend, rng: rand.New(rand.NewPCG(1, 2)), runs: [][]int{nil},
		values: map[compute.Buffer][]float64{}, data: map[compute.Buffer][]byte{},
	}
}

func (b *builder) free() (err error) {
	for buffer := range b.values {
		err = errors.Join(err, buffer.Free())
	}
	return err
}

// symbol returns the case's one symbol, which must lead the shape of its result if it is there.
func (b *builder) symbol(largest int) compute.Dim {
	b.runs = [][]int{{largest}, {1}, {0}}
	return b.graph.Symbol("n", largest)
}

// atEverySize has a case with a symbol run at the sizes between 1 and its largest too.
func (b *builder) atEverySize(out *compute.Tensor) *compute.Tensor {
	for size := 2; size < b.runs[0][0]; size++ {
		b.runs = append(b.runs, []int{size})
	}
	return out
}

func (b *builder) count(shape compute.Shape) int {
	count := 1
	for _, d := range shape {
		count *= b.graph.Largest(d)
	}
	return count
}

func (b *builder) buffer(data []byte, values []float64) compute.Buffer {
	if b.backend == nil {
		return noBuffer{}
	}
	buffer, err := b.backend.Allocate(len(data))
	if err == nil {
		b.values[buffer], b.data[buffer], err = values, data, buffer.Write(0, data)
	}
	b.err = errors.Join(b.err, err)
	return buffer
}

// floats returns F32 values from -1 to 1.
func (b *builder) floats(shape ...compute.Dim) *compute.Tensor { return b.typed(quant.F32, shape...) }

// typed returns random values of any type: floats from -1 to 1, or blocks of random bytes that stay within ±4.
func (b *builder) typed(t quant.Type, shape ...compute.Dim) *compute.Tensor {
	if b.backend == nil {
		return b.graph.Variable("", noBuffer{}, t, shape...)
	}
	if b.untested {
		const period = 1 << 12
		count := b.count(shape)
		pattern, _ := b.random(t, period)
		buffer := b.buffer(slices.Repeat(pattern, count/period+1)[:t.RowBytes(count)], nil)
		delete(b.data, buffer)
		return b.graph.Variable("", buffer, t, shape...)
	}
	data, decoded := b.random(t, b.count(shape))
	return b.graph.Variable("", b.buffer(data, widen(decoded)), t, shape...)
}

func (b *builder) random(t quant.Type, count int) (data []byte, decoded []float32) {
	data, decoded = make([]byte, t.RowBytes(count)), make([]float32, count)
	if t == quant.I8 || t == quant.I16 {
		for i := range decoded {
			value := int16(b.rng.Uint32()) >> (16 - 8*t.BlockBytes())
			decoded[i] = float32(value)
			copy(data[t.RowBytes(i):t.RowBytes(i+1)], []byte{byte(value), byte(value >> 8)})
		}
		return data, decoded
	}
	if !t.IsQuantized() {
		for i := range decoded {
			decoded[i] = 2*b.rng.Float32() - 1
		}
		b.err = errors.Join(b.err, quant.Encode(t, data, decoded))
	} else {
		for block := range slices.Chunk(data, t.BlockBytes()) {
			b.fillBlock(t, block, decoded[:t.BlockSize()])
		}
	}
	b.err = errors.Join(b.err, quant.Decode(t, decoded, data))
	return data, decoded
}

func (b *builder) fillBlock(t quant.Type, block []byte, values []float32) {
	for bad := true; bad; {
		for i := range block {
			block[i] = byte(b.rng.Uint32())
		}
		bad = quant.Decode(t, values, block) == nil && slices.ContainsFunc(values, func(v float32) bool { return !(math.Abs(float64(v)) < 4) })
	}
}

// positives returns values from 0 to 1.
func (b *builder) positives(count int) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = b.rng.Float32()
	}
	return values
}

// given returns F32 values.
func (b *builder) given(values []float32, shape ...compute.Dim) *compute.Tensor {
	return b.graph.Variable("", b.buffer(compute.Bytes(values), widen(values)), quant.F32, shape...)
}

// ints returns one row of I32.
func (b *builder) ints(length compute.Dim, value func(i int) int) *compute.Tensor {
	values := make([]int32, b.graph.Largest(length))
	for i := range values {
		values[i] = int32(value(i))
	}
	return b.graph.Variable("", b.buffer(compute.Bytes(values), widen(values)), quant.I32, length)
}

// cache returns a cache full of NaN, as a sequence that failed may leave it.
func (b *builder) cache(pages int, shape compute.KVShape) compute.Cache {
	data := slices.Repeat([]byte{0xff}, pages*shape.PageBytes())
	return b.graph.Cache("cache", b.buffer(data, make([]float64, len(data)/2)), compute.Dim(pages), shape)
}

func widen[T float32 | int32](values []T) []float64 {
	wide := make([]float64, len(values))
	for i, v := range values {
		wide[i] = float64(v)
	}
	return wide
}
