package cpu

import (
	"fmt"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
)

// inPart returns the step that builds on the part of out that has like's shape, from the offsets on.
func inPart(out, like *operand, offsets []int, build func(part *operand) step) step {
	part := &operand{tensor: out.tensor}
	do := build(part)
	return func() error {
		if like.data == nil {
			return nil
		}
		start := 0
		for axis, stride := range out.tensor.Strides {
			start += offsets[axis] * stride
		}
		part.data, part.shape, part.strides = out.data[4*start:], like.shape, out.strides
		return do()
	}
}

func both(first, second step) step {
	return func() error {
		if err := first(); err != nil {
			return err
		}
		return second()
	}
}

func buildConcat(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	place := func(x *operand, offsets [compute.MaxRank]int) step {
		return inPart(out, x, offsets[:], func(part *operand) step { return p.convert(part, x) })
	}
	return both(place(in[0], [compute.MaxRank]int{}), place(in[1], node.Offsets))
}

// addSecond adds a piece of the second operand to the first.
func (c *piece) addSecond() {
	sum := c.load(0)
	c.mapRow(kernel.Add, sum, sum, c.load(1))
	c.store(0, sum)
}

func buildAcc(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	return both(p.convert(out, in[0]), inPart(out, in[1], node.Offsets[:], func(part *operand) step {
		return p.eachPiece([]*operand{part, in[1]}, nil, (*piece).addSecond)
	}))
}

func checkIndex(node *compute.Tensor, index int32, count int) error {
	if index < 0 || int(index) >= count {
		return fmt.Errorf("%s: index %d is outside its %d rows", node.Describe(), index, count)
	}
	return nil
}

// checkRows returns the step that checks a node's indices into the first axis of a table.
func checkRows(node *compute.Tensor, table, indices *operand) step {
	return func() error {
		for _, index := range indices.ints() {
			if err := checkIndex(node, index, table.shape[compute.MaxRank-len(node.Shape)]); err != nil {
				return err
			}
		}
		return nil
	}
}

func buildRows(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	table, indices := in[0], in[1]
	axis := compute.MaxRank - len(node.Shape)
	return both(checkRows(node, table, indices), p.eachRow(out, func(w *worker, row int) {
		dst := out.row(row)
		if axis == columnAxis {
			for i, index := range indices.ints() {
				p.read(w, dst[i:i+1], table, int(index)*table.strides[axis], 1)
			}
			return
		}
		inner := out.rows() / out.shape[axis]
		index := int(indices.ints()[row/inner])
		p.read(w, dst, table, table.rowStart(index*inner+row%inner, &table.shape), table.strides[columnAxis])
	}))
}

// buildScatter shares out the columns, not the indices, so that equal ones are taken in order.
func buildScatter(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	indices, rows, axis := in[1], in[2], compute.MaxRank-len(node.Shape)
	firstRow := &operand{tensor: node}
	scatter := p.eachPiece([]*operand{firstRow, rows}, &rows.shape[axis], func(c *piece) {
		start := c.starts[0]
		for _, index := range indices.ints() {
			if c.starts[0] = start + int(index)*out.strides[axis]; node.Op == compute.OpAddRows {
				c.addSecond()
			} else {
				c.gather(c.target(0), 1)
				c.store(0, c.target(0))
			}
			c.starts[1] += rows.strides[axis]
		}
	})
	return both(both(checkRows(node, out, indices), p.convert(out, in[0])), func() error {
		*firstRow = *out
		firstRow.shape[axis] = 1
		return scatter()
	})
}
