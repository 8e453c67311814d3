//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/quant"
)

// A design is a kind of transformer.
type design struct {
	name                   string
	query, key, value, mlp quant.Type
	biases                 bool
	gpt2                   bool // LayerNorm and GELU, with no rotation or gate
	dispatches, barriers   int  // for each layer of a generated token, with split keys
}

var (
	llama   = design{"Llama", quant.Q4_K, quant.Q4_K, quant.Q6_K, quant.Q4_K, false, false, 7, 6}
	designs = []design{
		llama,
		{"Llama with biases", quant.Q4_0, quant.Q4_0, quant.Q4_0, quant.Q4_0, true, false, 6, 6},
		{"Llama with three types", quant.F16, quant.Q5_0, quant.Q8_0, quant.F16, false, false, 8, 6},
		{"GPT-2", quant.Q8_0, quant.Q8_0, quant.Q8_0, quant.Q8_0, true, true, 6, 6},
	}
)

const (
	width, heads, headDim = 256, 8, 32
	cachePages            = 4
	mostTokens            = 70
)

// A stack is layers with seeded weights, compiled for one sequence.
type stack struct {
	design
	backend compute.Backend
	graph   *compute.Graph
	rng     *rand.Rand

	inputs, positions compute.Buffer
	out               *compute.Tensor
	program           compute.Program
}

func (s *stack) random(count int, scale float64) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(scale * s.rng.NormFloat64())
	}
	return values
}

func (s *stack) vector(length int) *compute.Tensor {
	return floats(s.backend, s.graph, s.random(length, 1), compute.Dim(length))
}

// linear gives the CPU the same weights in F32, so that it rounds no activations.
func (s *stack) linear(x *compute.Tensor, t quant.Type, rows int) *compute.Tensor {
	values, data := s.random(rows*width, 0.5/math.Sqrt(width)), make([]byte, t.RowBytes(rows*width))
	if quant.Encode(t, data, values) != nil || quant.Decode(t, values, data) != nil {
		panic("can't encode " + t.String())
	}
	if _, isCPU := s.backend.(*cpu.Backend); isCPU {
		t, data = quant.F32, compute.Bytes(values)
	}
	if x = x.MatMul(s.graph.Variable("w", must(s.backend.Import(data)), t, compute.Dim(rows), width)); s.biases {
		return x.Add(s.vector(rows))
	}
	return x
}

func (s *stack) norm(x *compute.Tensor) *compute.Tensor {
	if s.gpt2 {
		return x.LayerNorm(s.vector(width), s.vector(width), 1e-5)
	}
	return x.RMSNorm(s.vector(width), 1e-5)
}

func (s *stack) layer(x, rotations *compute.Tensor, paging compute.Paging) *compute.Tensor {
	shape, h := compute.KVShape{Heads: 2, HeadDim: headDim}, s.norm(x)
	project := func(t quant.Type, heads int) *compute.Tensor {
		return s.linear(h, t, heads*headDim).Reshape(x.Shape[0], compute.Dim(heads), headDim)
	}
	q, k, v := project(s.query, heads), project(s.key, shape.Heads), project(s.value, shape.Heads)
	if !s.gpt2 {
		q, k = q.Rotate(rotations), k.Rotate(rotations)
	}
	stale := slices.Repeat([]byte{0xff}, cachePages*shape.PageBytes()) // NaN
	pages := must(s.backend.Allocate(len(stale)))
	if err := pages.Write(0, stale); err != nil {
		panic(err)
	}
	mixed := s.graph.Cache("cache", pages, cachePages, shape).Store(paging, k, v).Attend(paging, q, 0.5, cachePages*compute.PageTokens)
	x = x.Add(s.linear(mixed.Reshape(x.Shape[0], width), s.mlp, width))
	if h = s.norm(x); s.gpt2 {
		h = s.linear(h, s.mlp, width).GELUTanh()
	} else {
		h = s.linear(h, s.mlp, width).SwiGLU(s.linear(h, s.mlp, width))
	}
	return x.Add(s.linear(h, s.mlp, width))
}

func newStack(b compute.Backend, d design, layers int) *stack {
	g := &compute.Graph{}
	s := &stack{design: d, backend: b, graph: g, rng: rand.New(rand.NewPCG(1, 2))}
	s.inputs, s.positions = must(b.Allocate(4*mostTokens*width)), must(b.Allocate(4*mostTokens))
	tokens := g.Symbol("tokens", mostTokens)
	paging := compute.Paging{
		Positions: g.Variable("positions", s.positions, quant.I32, tokens),
		Tables:    g.Variable("tables", must(b.Allocate(4*mostTokens)), quant.I32, tokens),
		Pages:     ints(b, g, 2, 0, 3, 1),
	}
	rotations := compute.Rotations(paging.Positions, s.vector(headDim/2), headDim, 1)
	s.out = g.Variable("x", s.inputs, quant.F32, tokens, width)
	for range layers {
		s.out = s.layer(s.out, rotations, paging)
	}
	s.program = must(b.Compile(s.out))
	return s
}

// start runs tokens from a position on.
func (s *stack) start(ctx context.Context, position, tokens int) error {
	positions := make([]int32, tokens)
	for i := range positions {
		positions[i] = int32(position + i)
	}
	if err := s.positions.Write(0, compute.Bytes(positions)); err != nil {
		return err
	}
	if err := s.inputs.Write(0, compute.Bytes(s.random(tokens*width, 1))); err != nil {
		return err
	}
	return s.program.Run(ctx, tokens)
}

// passes runs one sequence, and returns the results of all of its tokens.
func (s *stack) passes(t testing.TB, lengths ...int) (all []float32) {
	t.Helper()
	for _, tokens := range lengths {
		out := make([]float32, tokens*width)
		noError(t, s.start(t.Context(), len(all)/width, tokens), s.program.Read(s.out, 0, compute.Bytes(out)))
		all = append(all, out...)
	}
	return all
}

func newCPU(t testing.TB) *cpu.Backend {
	b := must(cpu.New(1))
	t.Cleanup(func() { noError(t, b.Close()) })
	return b
}

// somePasses take each matmul and attention shader, and cross into a second page.
var somePasses = []int{1, 3, 67, 0, 1}

func TestFusedLayers(t *testing.T) {
	b, host := newBackend(t), newCPU(t)
	t.Logf("subgroups of %d", b.subgroup)
	for _, d := range designs {
		t.Run(d.name, func(t *testing.T) {
			wantClose(t, newStack(b, d, 2).passes(t, somePasses...), newStack(host, d, 2).passes(t, somePasses...), 2e-6)

			one, two := newStack(b, d, 1).program.(*program).plan(bucket{1}), newStack(b, d, 2).program.(*program).plan(bucket{1})
			dispatches, barriers := len(slices.Concat(two...))-len(slices.Concat(one...)), len(two)-len(one)
			if dispatches != d.dispatches || barriers != d.barriers {
				t.Errorf("a layer takes %d dispatches and %d barriers; want %d and %d", dispatches, barriers, d.dispatches, d.barriers)
			}
		})
	}
}

// rearranged returns a stack's results after a change to the waves of each pass.
func rearranged(t *testing.T, b *Backend, change func([]wave) []wave) []float32 {
	s := newStack(b, llama, 2)
	p := s.program.(*program)
	noError(t, p.prepare([]int{1}))
	for _, tokens := range somePasses {
		if bounds := bucketOf([]int{tokens}); p.recordings[bounds] == nil {
			p.recordings[bounds] = must(p.record(t.Context(), change(p.plan(bounds))))
		}
	}
	return s.passes(t, somePasses...)
}

// The validation layer can't follow addresses, and a software driver runs dispatches in order.
// A missing barrier shows when the dispatches between barriers are reversed.
func TestDispatchesBetweenBarriersRunInAnyOrder(t *testing.T) {
	b := newBackend(t)
	reverse := func(waves []wave) []wave {
		for _, w := range waves {
			slices.Reverse(w)
		}
		return waves
	}
	want := newStack(b, llama, 2).passes(t, somePasses...)
	if !slices.Equal(rearranged(t, b, reverse), want) {
		t.Error("reversing the waves changed the result")
	}
	dropBarrier := func(waves []wave) []wave {
		if len(waves) > 0 {
			waves = append([]wave{slices.Concat(waves[:2]...)}, waves[2:]...)
		}
		return reverse(waves)
	}
	if slices.Equal(rearranged(t, b, dropBarrier), want) {
		t.Error("a missing barrier went unseen")
	}
}

func TestATokenIsOneReplayedSubmission(t *testing.T) {
	b := newBackend(t)
	s := newStack(b, llama, 2)
	s.passes(t, 1)
	position, input, out, ctx := compute.Bytes([]int32{1}), compute.Bytes(s.random(width, 1)), make([]byte, 4*width), t.Context()
	sizes, before, chunks := []int{1}, b.Counters(), len(b.memory.chunks)
	const runs = 5
	allocations := testing.AllocsPerRun(runs-1, func() {
		if s.positions.Write(0, position) != nil || s.program.Run(ctx, sizes...) != nil || s.program.Read(s.out, 0, out) != nil {
			t.Fail()
		}
	})
	want := before
	want.Dispatches += runs * int64(1+2*llama.dispatches+1) // with the rotations and the download
	want.Submissions += runs
	want.Uploaded += runs * (4 + 4) // a position and a size
	want.Downloaded += runs * 4 * width
	if got := b.Counters(); got != want || allocations != 0 || len(b.memory.chunks) != chunks || len(s.program.(*program).recordings) != 1 {
		t.Errorf("got %+v with %v allocations; want %+v", got, allocations, want)
	}
	// An input that is too large to write directly goes with the same submission.
	noError(t, s.inputs.Write(0, input), s.program.Run(ctx, 1))
	if got := b.Counters().Submissions; got != want.Submissions+1 {
		t.Errorf("a staged input took %d submissions", got-want.Submissions)
	}
}

func TestWorkIsCutIntoBoundedSubmissions(t *testing.T) {
	b := newBackend(t)
	want := newStack(b, llama, 2).passes(t, somePasses...)
	b.submissionWork, b.maxGroups = 5e6, 7
	s := newStack(b, llama, 2)
	if !slices.Equal(s.passes(t, somePasses...), want) {
		t.Error("cutting the work changed the result")
	}
	const matmulWork = 2 * 2 * 67 * width * (5*width + 4*headDim)
	submissions := int64(len(s.program.(*program).recordings[bucketOf([]int{67})].submissions))
	if submissions < matmulWork/5_000_000 {
		t.Errorf("%d operations took only %d submissions", matmulWork, submissions)
	}

	ctx, cancel := context.WithCancel(t.Context())
	before := b.Counters().Submissions
	stopWaiting(t, cancel)
	if err := s.start(ctx, 0, 67); err != context.Canceled || b.Counters().Submissions != before+1 {
		t.Errorf("a cancelled run gave %v after %d submissions", err, b.Counters().Submissions-before)
	}
	wantError(t, s.program.Read(s.out, 0, make([]byte, 4)), "outside the 0")
	s.passes(t, 1) // it runs again
}
