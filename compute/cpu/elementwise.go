package cpu

import (
	"fmt"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
)

var mapOps = map[compute.Op]kernel.Op{
	compute.OpAdd: kernel.Add, compute.OpSub: kernel.Sub, compute.OpMul: kernel.Mul, compute.OpDiv: kernel.Div,
	compute.OpSiLU: kernel.SiLU, compute.OpGELU: kernel.GELU, compute.OpSwiGLU: kernel.SwiGLU,
	compute.OpGELUExact: kernel.GELUExact,
}

// pieceValues is how much of a row is taken at once. It is whole blocks of every type.
const pieceValues = 4096

// eachPiece returns the step that calls do on pieces of out's rows, with the same pieces of a and b, broadcast.
func (p *program) eachPiece(out, a, b *operand, do func(dst, a, b []float32)) step {
	piece := func(w *worker, item int) {
		pieces := ceilDiv(out.columns(), pieceValues)
		row, column := item/pieces, item%pieces*pieceValues
		dst := out.row(row)[column:min(out.columns(), column+pieceValues)]
		spare := w.scratch(2 * pieceValues)
		read := func(o *operand, spare []float32) []float32 {
			return o.read(o.rowStart(row, &out.shape)+column*o.strides[columnAxis], spare[:len(dst)])
		}
		if x := read(a, spare); a == b {
			do(dst, x, x)
		} else {
			do(dst, x, read(b, spare[pieceValues:]))
		}
	}
	return func() error {
		return p.each(out.rows()*ceilDiv(out.columns(), pieceValues), min(out.columns(), pieceValues), piece)
	}
}

func buildMap(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	op := mapOps[node.Op]
	return p.eachPiece(out, in[0], in[len(in)-1], func(dst, a, b []float32) { p.mapRow(op, dst, a, b) })
}

func (p *program) mapRow(op kernel.Op, dst, a, b []float32) {
	p.kernels.Map(op, kernel.Rows{Data: dst}, kernel.Rows{Data: a}, kernel.Rows{Data: b}, 1, len(dst))
}

func buildCopy(p *program, _ *compute.Tensor, out *operand, in []*operand) step {
	return p.eachPiece(out, in[0], in[0], func(dst, a, _ []float32) { copy(dst, a) })
}

func buildScale(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	return p.eachPiece(out, in[0], in[0], func(dst, a, _ []float32) { p.kernels.Affine(dst, a, 0, node.Factor) })
}

func buildRows(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	table, indices := in[0], in[1]
	axis := compute.MaxRank - len(node.Shape)
	gather := p.eachRow(out, func(_ *worker, row int) {
		dst := out.row(row)
		if axis == columnAxis {
			for i, index := range indices.ints() {
				dst[i] = table.read(int(index)*table.strides[axis], dst[i:i+1])[0]
			}
			return
		}
		inner := out.rows() / out.shape[axis]
		index := int(indices.ints()[row/inner])
		copy(dst, table.read(table.rowStart(index*inner+row%inner, &table.shape), dst))
	})
	return func() error {
		for _, index := range indices.ints() {
			if index < 0 || int(index) >= table.shape[axis] {
				return fmt.Errorf("%s: index %d is outside its %d rows", node.Describe(), index, table.shape[axis])
			}
		}
		return gather()
	}
}
