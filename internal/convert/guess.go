package convert

import (
	"cmp"
	"context"
	"errors"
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
	gain, bias *source.Tensor   // of the norm; bias may be nil
	makers     []*source.Tensor // the matrices between the norm and this one, if any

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
	norm := prefix + normBefore[kind]
	g := &guess{gain: byName[norm+".weight"], bias: byName[norm+".bias"]}
	width := t.RowSize() // of the norm
	if up, gate := byName[prefix+"ffn_up.weight"], byName[prefix+"ffn_gate.weight"]; kind == "ffn_down" {
		if up == nil {
			return nil
		}
		if g.makers, width = append(g.makers, up), up.RowSize(); gate != nil {
			g.makers = append(g.makers, gate)
		}
	}
	fits := func(other *source.Tensor, rows int) bool {
		return other != nil && other.Rows() == rows && other.RowSize() == width && other.Type.CheckDecodable() == nil
	}
	if width == 0 || !fits(g.gain, 1) || g.bias != nil && !fits(g.bias, 1) ||
		slices.ContainsFunc(g.makers, func(maker *source.Tensor) bool { return !fits(maker, t.RowSize()) }) {
		return nil
	}
	return g
}

// get works once, on the given number of threads, while other callers wait.
func (g *guess) get(ctx context.Context, threads int) ([]float32, error) {
	g.once.Do(func() { g.importance, g.err = g.compute(ctx, threads) })
	return g.importance, g.err
}

func (g *guess) compute(ctx context.Context, threads int) ([]float32, error) {
	var e encoder
	squares := make([]float32, g.gain.RowSize())
	for _, vector := range []*source.Tensor{g.gain, g.bias} {
		if vector == nil {
			continue
		}
		if err := e.decodeRows(vector, 0, 1); err != nil {
			return nil, err
		}
		for i, x := range e.values {
			squares[i] += float32(x * x)
		}
	}
	if len(g.makers) == 0 {
		return hedged(squares), nil
	}

	products, errs := slices.Repeat([]float32{1}, g.makers[0].Rows()), make([]error, threads)
	var running sync.WaitGroup
	for i := range threads {
		first, end := i*len(products)/threads, (i+1)*len(products)/threads
		running.Go(func() {
			errs[i] = fault.Guard(func() error { return g.multiplyByOutputs(ctx, products[first:end], first, squares) })
		})
	}
	running.Wait()
	return hedged(products), cmp.Or(errs...)
}

// multiplyByOutputs multiplies products by the mean square output of each maker's rows, from row first on.
func (g *guess) multiplyByOutputs(ctx context.Context, products []float32, first int, inputSquares []float32) error {
	var e encoder
	columns := len(inputSquares)
	most := max(pieceValues/columns, 1)
	for _, maker := range g.makers {
		for row := 0; row < len(products); row += most {
			rows := min(most, len(products)-row)
			if err := errors.Join(ctx.Err(), e.decodeRows(maker, first+row, rows)); err != nil {
				return err
			}
			for i := range rows {
				products[row+i] *= kernel.Default().WeightedSquares(e.values[i*columns:][:columns], inputSquares)
			}
		}
	}
	return nil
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

// decodeRows leaves rows of t in e.values.
func (e *encoder) decodeRows(t *source.Tensor, first, rows int) error {
	src, err := t.ViewRows(&e.input, first, rows)
	if err != nil {
		return err
	}
	e.values = resized(e.values, rows*t.RowSize())
	return quant.Decode(t.Type, e.values, src)
}
