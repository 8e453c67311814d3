package convert

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/godwit/godwit/internal/fault"
	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/internal/source"
	"github.com/godwit/godwit/quant"
)

// A guess stands in for an imatrix: it tells from the weights alone how large a matrix's inputs are.
// After a norm they go with its gains. In an MLP they go with the rows that made them.
type guess struct {
	norm   []*source.Tensor // its gain, and its bias if it has one
	makers []*source.Tensor // the matrices between the norm and this one, if any

	once       sync.Once
	importance []float32
	err        error
}

// normBefore names the norm that feeds each kind of matrix.
var normBefore = map[string]string{
	"attn_q": "attn_norm", "attn_k": "attn_norm", "attn_v": "attn_norm", "attn_qkv": "attn_norm",
	"ffn_up": "ffn_norm", "ffn_gate": "ffn_norm", "ffn_down": "ffn_norm", "ffn_up_exps": "ffn_norm", "ffn_gate_exps": "ffn_norm",
	"output": "output_norm",
}

// newGuess returns nil where the model gives no hint.
func newGuess(byName map[string]*source.Tensor, t *source.Tensor, isHead bool) *guess {
	module := strings.TrimSuffix(t.Name, ".weight")
	at := strings.LastIndex(module, ".") + 1
	prefix, kind := module[:at], module[at:]
	if isHead {
		kind = "output"
	}
	// present returns a first tensor, and a second that may be absent.
	present := func(first, second string) []*source.Tensor {
		if byName[prefix+second] == nil {
			return []*source.Tensor{byName[prefix+first]}
		}
		return []*source.Tensor{byName[prefix+first], byName[prefix+second]}
	}
	g := &guess{norm: present(normBefore[kind]+".weight", normBefore[kind]+".bias")}
	if g.norm[0] == nil {
		return nil
	}
	width := t.RowSize()
	if kind == "ffn_down" {
		g.makers, width = present("ffn_up.weight", "ffn_gate.weight"), g.norm[0].RowSize()
	}
	if !allHaveShape(g.norm, 1, width) || !allHaveShape(g.makers, t.RowSize(), width) {
		return nil
	}
	return g
}

func allHaveShape(tensors []*source.Tensor, rows, columns int) bool {
	return columns > 0 && !slices.ContainsFunc(tensors, func(t *source.Tensor) bool {
		return t == nil || t.Rows() != rows || t.RowSize() != columns || t.Type.CheckDecodable() != nil
	})
}

// get works once, on the given number of threads, while other callers wait.
func (g *guess) get(ctx context.Context, threads int) ([]float32, error) {
	g.once.Do(func() { g.importance, g.err = g.compute(ctx, threads) })
	return g.importance, g.err
}

func (g *guess) compute(ctx context.Context, threads int) ([]float32, error) {
	squares := make([]float32, g.norm[0].RowSize())
	for _, vector := range g.norm {
		err := eachRow(ctx, vector, 0, 1, func(_ int, values []float32) {
			for i, x := range values {
				squares[i] += float32(x * x)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	if len(g.makers) == 0 {
		return hedged(squares), nil
	}

	// Each input is a product of the makers' outputs.
	products, errs := slices.Repeat([]float32{1}, g.makers[0].Rows()), make([]error, threads)
	multiply := func(row int, values []float32) { products[row] *= kernel.Default().WeightedSquares(values, squares) }
	var running sync.WaitGroup
	for i := range threads {
		first, end := i*len(products)/threads, (i+1)*len(products)/threads
		running.Go(func() {
			for _, maker := range g.makers {
				errs[i] = cmp.Or(errs[i], fault.Guard(func() error { return eachRow(ctx, maker, first, end, multiply) }))
			}
		})
	}
	running.Wait()
	return hedged(products), cmp.Or(errs...)
}

// hedged adds half the median to each value, since a small gain may be there to tame a large input.
// It returns nil if a value is not finite: the tensor that holds it reports that in its turn.
func hedged(values []float32) []float32 {
	floor := float32(slices.Sorted(slices.Values(values))[len(values)/2] / 2)
	for i := range values {
		if values[i] += floor; !(values[i] <= math.MaxFloat32) {
			return nil
		}
	}
	return values
}

// eachRow decodes t's rows from first to end, and gives each to use with its number.
func eachRow(ctx context.Context, t *source.Tensor, first, end int, use func(row int, values []float32)) error {
	var buffer []byte
	values, size, most := make([]float32, t.RowSize()), t.Type.RowBytes(t.RowSize()), max(chunkValues/t.RowSize(), 1)
	for ; first < end && ctx.Err() == nil; first += most {
		data, err := t.ViewRows(&buffer, first, min(most, end-first))
		if err != nil {
			return err
		}
		for i := range len(data) / size {
			if err := quant.Decode(t.Type, values, data[i*size:][:size]); err != nil {
				return err
			}
			use(first+i, values)
		}
	}
	return ctx.Err()
}
