package computetest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// Speed is what [Case.Time] measured, for one use of the op.
type Speed struct {
	Time  time.Duration
	Bytes int64 // read and written
	Flops int64 // of a product or attention; otherwise 0
	// Bits is the width of the numbers that a CPU multiplies for those: 8, 16 or 32.
	Bits int
}

// PerfCases returns ops at the sizes of a model of 1B to 2B parameters, for [Case.Time].
func PerfCases() (cases []Case) {
	const width, heads, headDim = 2048, 32, 64
	add := func(build func(b *builder) tensor, name string) { cases = append(cases, Case{name, int8Inputs, build}) }
	for _, tokens := range []compute.Dim{1, 8, 512} {
		for _, t := range weightTypes {
			add(func(b *builder) tensor { return b.floats(tokens, width).MatMul(b.typed(t, 2*width, width)) },
				fmt.Sprintf("mul_mat/%s %dx%d, batch %d", t, 2*width, width, tokens))
		}
	}
	for _, tokens := range []compute.Dim{1, 512} {
		batch := fmt.Sprintf("/batch %d", tokens)
		add(func(b *builder) tensor { return b.floats(tokens, width).Add(b.floats(tokens, width)) }, "add"+batch)
		add(func(b *builder) tensor { return b.floats(tokens, 4*width).SwiGLU(b.floats(tokens, 4*width)) }, "swiglu"+batch)
		add(func(b *builder) tensor { return b.floats(tokens, 4*width).GELUTanh() }, "gelu_tanh"+batch)
		add(func(b *builder) tensor { return b.floats(tokens, width).RMSNorm(b.floats(width), 1e-5) }, "rms_norm"+batch)
		add(func(b *builder) tensor {
			return b.floats(tokens, width).LayerNorm(b.floats(width), b.floats(width), 1e-5)
		}, "norm"+batch)
		add(func(b *builder) tensor { return b.floats(tokens, width).Softmax() }, "soft_max"+batch)
		add(func(b *builder) tensor { return b.floats(tokens, heads, headDim).Rotate(b.floats(tokens, 2, headDim)) }, "rope"+batch)
		add(func(b *builder) tensor {
			const depth = 2048
			pages, kv := compute.Dim(depth/compute.PageTokens), compute.KVShape{Heads: heads / 4, HeadDim: headDim}
			values := b.typed(quant.F16, pages*compute.Dim(kv.PageBytes()/2))
			paging := compute.Paging{
				Positions: b.ints(tokens, func(int) int { return depth - 1 }),
				Tables:    b.ints(tokens, func(int) int { return 0 }),
				Pages:     b.ints(pages, func(i int) int { return i }),
			}
			return b.graph.Cache("cache", values.Buffer, pages, kv).Attend(paging, b.floats(tokens, heads, headDim), 0.125, depth)
		}, "attention"+batch+", depth 2048")
	}
	return append(cases, trainingPerfCases()...)
}

// Time runs one of [PerfCases] for at least the given time, after a run to warm up. A small op is in
// the graph several times, each over operands of its own, as in a model: one run would time the
// device's latency, and one operand its cache.
func (c Case) Time(ctx context.Context, backend compute.Backend, atLeast time.Duration) (speed Speed, err error) {
	outline := c.outline()
	if err := checkSupport(backend, outline); err != nil {
		return speed, err
	}
	speed = workOf(outline)
	b := newBuilder(backend)
	b.untested = true
	defer func() { err = errors.Join(err, b.free()) }()
	const maxCopies, maxBytes, maxFlops = 32, 256 << 20, 4e9
	outputs := make([]tensor, max(1, min(maxCopies, maxBytes/speed.Bytes, maxFlops/max(1, speed.Flops))))
	for i := range outputs {
		outputs[i] = c.build(b)
	}
	if b.err != nil {
		return speed, b.err
	}
	program, err := backend.Compile(outputs...)
	if err != nil {
		return speed, err
	}
	defer func() { err = errors.Join(err, program.Close()) }()
	err = program.Run(ctx)
	for start, uses := time.Now(), len(outputs); err == nil; uses += len(outputs) {
		err = program.Run(ctx)
		if elapsed := time.Since(start); elapsed >= atLeast {
			speed.Time = elapsed / time.Duration(uses)
			break
		}
	}
	return speed, err
}

// workOf counts what a graph must do, however many ops it takes: it reads its variables and writes its result.
func workOf(out tensor) Speed {
	work := Speed{Bytes: int64(out.Bytes()), Bits: 32}
	for _, n := range compute.Ancestors(out) {
		switch values := int64(n.Bytes() / 4); n.Op {
		case compute.OpVariable:
			work.Bytes += int64(n.Bytes())
		case compute.OpAssign: // it doesn't read what it replaces
			work.Bytes -= int64(n.Bytes())
		case compute.OpAdamW: // it writes the moments too
			work.Bytes += 2 * int64(n.Inputs[1].Bytes())
		case compute.OpMatMul, compute.OpMatMulID:
			x := n.Inputs[0]
			if work.Flops += 2 * values * int64(x.Shape[len(x.Shape)-1]); n.Inputs[1].Type.IsQuantized() {
				work.Bits = 8
			}
		case compute.OpOutProd:
			if work.Flops += 2 * values * int64(n.Inputs[0].Shape[0]); n.Inputs[1].Type.IsQuantized() {
				work.Bits = 16
			}
		case compute.OpAttention:
			work.Flops += 4 * values * int64(n.Inputs[0].Shape[0]) * compute.PageTokens
		case compute.OpCausalAttention: // two products, over half of one sequence
			work.Flops += 2 * values * int64(n.Shape[0])
		case compute.OpCausalAttentionBack: // five, for three results
			work.Flops += 5 * values / 3 * int64(n.Shape[0])
		}
	}
	return work
}
