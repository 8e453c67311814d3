package cpu

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/optim"
	"github.com/godwit/godwit/quant"
)

type tensor = *compute.Tensor

// A tuning is a Llama of random Q8_0 weights, with an adapter on every matrix of its layers.
type tuning struct {
	layers, width, hidden, heads, kvHeads, vocabulary, sequences, length compute.Dim

	tb         testing.TB
	backend    *Backend
	graph      *compute.Graph
	rng        *rand.Rand
	parameters []tensor
}

func (m *tuning) random(count compute.Dim) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = (m.rng.Float32() - 0.5) / 8
	}
	return values
}

func (m *tuning) parameter(rows, columns compute.Dim) tensor {
	m.parameters = append(m.parameters, compute.Upload(m.graph, m.backend, "", m.random(rows*columns), rows, columns))
	return m.parameters[len(m.parameters)-1]
}

func (m *tuning) frozen(rows, columns compute.Dim) tensor {
	const period = 32 * 101
	pattern := make([]byte, quant.Q8_0.RowBytes(period))
	err := quant.Encode(quant.Q8_0, pattern, m.random(period))
	buffer, importErr := m.backend.Import(slices.Repeat(pattern, int(rows*columns)/period+1))
	if err := errors.Join(err, importErr); err != nil {
		m.tb.Fatal(err)
	}
	return m.graph.Variable("", buffer, quant.Q8_0, rows, columns)
}

func (m *tuning) linear(x tensor, outputs compute.Dim) tensor {
	const rank = 8
	return x.MatMul(m.frozen(outputs, x.Shape[1])).AddLowRank(x, m.parameter(rank, x.Shape[1]), m.parameter(outputs, rank), 2)
}

// compile returns a program that takes a step, and its loss.
func (m *tuning) compile(tb testing.TB, threads int) (compute.Program, tensor) {
	m.tb, m.backend, m.graph, m.rng, m.parameters = tb, newBackend(tb, threads), &compute.Graph{}, rand.New(rand.NewPCG(1, 2)), nil
	g, tokens, headDim := m.graph, m.sequences*m.length, m.width/m.heads
	ints := func(value func(i int) int) tensor {
		values := make([]int32, tokens)
		for i := range values {
			values[i] = int32(value(i))
		}
		return compute.Upload(g, m.backend, "", values, tokens)
	}
	anyToken := func(int) int { return m.rng.IntN(int(m.vocabulary)) }
	positions, gain := ints(func(i int) int { return i % int(m.length) }), g.Range(m.width, 1, 0)
	rotations := compute.Rotations(positions, g.Range(headDim/2, 0, -0.3).Exp(), int(headDim), 1)
	embedding := m.frozen(m.vocabulary, m.width)
	x := embedding.Rows(ints(anyToken))
	for range m.layers {
		h := x.RMSNorm(gain, 1e-5)
		project := func(heads compute.Dim) tensor { return m.linear(h, heads*headDim).Reshape(tokens, heads, headDim) }
		mixed := project(m.heads).Rotate(rotations).CausalAttention(project(m.kvHeads).Rotate(rotations), project(m.kvHeads), positions, 0.125)
		x = x.Add(m.linear(mixed.Reshape(tokens, m.width), m.width))
		h = x.RMSNorm(gain, 1e-5)
		x = x.Add(m.linear(m.linear(h, m.hidden).SwiGLU(m.linear(h, m.hidden)), m.width))
	}
	loss := x.RMSNorm(gain, 1e-5).PreciseMatMul(embedding).CrossEntropy(ints(anyToken)).Mean()

	config := optim.Defaults()
	config.MaxNorm = 1
	optimizer, err := optim.NewAdamW(m.backend, config, m.parameters...)
	if err != nil {
		tb.Fatal(err)
	}
	update, err := optimizer.Step(compute.Gradients(loss, m.parameters...), optim.Scaling{})
	program, compileErr := m.backend.Compile(append(update.Writes, loss)...)
	if err := errors.Join(err, compileErr); err != nil {
		tb.Fatal(err)
	}
	return program, loss
}

func TestTrainingHasTheSameBitsOnAnyNumberOfThreads(t *testing.T) {
	m := tuning{layers: 2, width: 96, hidden: 352, heads: 6, kvHeads: 2, vocabulary: 700, sequences: 3, length: 70}
	var want []byte
	for _, threads := range []int{1, 2, 3, 7} {
		program, loss := m.compile(t, threads)
		losses := make([]float32, 4)
		for step := range losses {
			if err := errors.Join(program.Run(t.Context()), program.Read(loss, 0, compute.Bytes(losses[step:step+1]))); err != nil {
				t.Fatal(err)
			}
		}
		if !(losses[3] < losses[0]) {
			t.Errorf("the losses %v don't fall", losses)
		}
		got := slices.Clone(compute.Bytes(losses))
		for _, p := range m.parameters {
			got = append(got, p.Buffer.(*buffer).data...)
		}
		if want == nil {
			want = got
		} else if !bytes.Equal(got, want) {
			t.Errorf("%d threads give other bits than 1", threads)
		}
	}
}

// The sizes are SmolLM2-135M's.
func BenchmarkAdapterStep(b *testing.B) {
	for _, sequences := range []compute.Dim{1, 2, 4} {
		b.Run(fmt.Sprintf("%dx256", sequences), func(b *testing.B) {
			m := tuning{layers: 30, width: 576, hidden: 1536, heads: 9, kvHeads: 3, vocabulary: 49152, sequences: sequences, length: 256}
			compiled, _ := m.compile(b, 0)
			err := compiled.Run(b.Context())
			for b.Loop() {
				err = errors.Join(err, compiled.Run(b.Context()))
			}
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(float64(b.N*int(sequences)*256)/b.Elapsed().Seconds(), "tokens/s")
			b.ReportMetric(float64(len(compiled.(*program).arena.data))/1e6, "arena-MB")
		})
	}
}
