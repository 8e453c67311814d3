package cpu

import (
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/quant"
)

const (
	panelColumns = kernel.PanelColumns
	// panelRows makes a panel 32 KiB, for the L1 cache. Each is a float, or a pair of int16.
	panelRows = 128
	// panelFloats has room for the columns' units too.
	panelFloats = (panelRows + 1) * panelColumns
	// roundPanels are packed at once, unless one chunk has more.
	roundPanels = 96
	// A block of the result has at most this many rows and panels, and stays in the L2 cache.
	blockRows, blockPanels = 96, 24
)

// An outProd is out = aᵀ·b + addend. The depth is cut into chunks of a fixed size, which are added in order,
// so no bit depends on how the work is shared. In each round one region packs some chunks of b into panels,
// and one multiplies them into each block of the result.
//
// Quantized weights can't keep their integer form here, since the sum runs across their scales. Where it is
// faster, each chunk of a row or column is rounded to int16 instead, which is finer than BF16.
type outProd struct {
	*program
	a, b, addend, out *operand
	shorts            bool
	chunkDepth        int
	span              int // columns that are decoded together
	room              int // in panels

	panels                int  // across the result
	inPlace               bool // b is used where it lies
	firstMatrix, matrices int  // of the round
	firstChunk, chunks    int
	height, down          int // of a block in rows, and their number
	width, across         int // of a block in panels
	pack, multiply        func(w *worker, item int)
}

func buildOutProd(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	a, b := node.Inputs[0], node.Inputs[1]
	o := &outProd{program: p, a: in[0], b: in[1], out: out, chunkDepth: panelRows, span: max(panelColumns, b.Type.BlockSize())}
	if len(in) > 2 {
		o.addend = in[2]
	}
	if b.Type.IsQuantized() && a.Strides[len(a.Strides)-2] == 1 {
		o.shorts, o.chunkDepth = true, 2*panelRows
	}
	largest := func(t *compute.Tensor, fromEnd int) int { return t.Graph.Largest(t.Shape[len(t.Shape)-fromEnd]) }
	panels, matrices := ceilDiv(largest(node, 1), panelColumns), node.Bytes()/4/largest(node, 1)/largest(node, 2)
	o.room = min(max(panels, roundPanels), matrices*panels*ceilDiv(largest(b, 2), o.chunkDepth))
	p.encodedBytes = max(p.encodedBytes, 4*o.room*panelFloats)
	o.pack, o.multiply = o.packSpan, o.multiplyBlock
	if o.addend == nil {
		return o.run
	}
	keep := p.convert(out, o.addend)
	return func() error {
		if o.depth() == 0 {
			return keep()
		}
		return o.run()
	}
}

func (o *outProd) depth() int { return o.b.shape[rowAxis] }

func (o *outProd) run() error {
	if o.out.data == nil || o.depth() == 0 {
		clear(o.out.data)
		return nil
	}
	rows, columns := o.out.shape[rowAxis], o.out.columns()
	matrices, chunks := o.out.rows()/rows, ceilDiv(o.depth(), o.chunkDepth)
	o.panels = ceilDiv(columns, panelColumns)
	o.inPlace = o.b.tensor.Type == quant.F32 && columns%kernel.ProductColumns == 0 && rows <= 32 // too few rows to repay packing
	room := o.room / o.panels
	if o.inPlace {
		room = matrices * chunks
	}
	for o.firstMatrix = 0; o.firstMatrix < matrices; o.firstMatrix += o.matrices {
		o.matrices = min(max(1, room/chunks), matrices-o.firstMatrix)
		o.cutBlocks(rows)
		for o.firstChunk = 0; o.firstChunk < chunks; o.firstChunk += o.chunks {
			o.chunks = min(room, chunks-o.firstChunk)
			if err := o.round(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *outProd) cutBlocks(rows int) {
	threads, most := o.backend.team.Threads(), blockRows
	if o.panels == 1 && o.a.strides[rowAxis] == 1 { // reading a is the work, and a few rows stream best
		most = 12
	}
	if o.down = ceilDiv(rows, most); o.down > 1 && o.matrices == 1 {
		o.down = roundUp(o.down, threads)
	}
	o.height = roundUp(ceilDiv(rows, o.down), 6) // the kernels' whole tiles
	o.down = ceilDiv(rows, o.height)
	o.width = ceilDiv(o.panels, max(ceilDiv(o.panels, blockPanels), ceilDiv(threads, o.matrices*o.down)))
	o.across = ceilDiv(o.panels, o.width)
}

func (o *outProd) round() error {
	depth := min(o.depth(), o.chunkDepth)
	if !o.inPlace {
		if err := o.each(o.matrices*o.chunks*ceilDiv(o.out.columns(), o.span), depth*o.span, o.pack); err != nil {
			return err
		}
	}
	return o.each(o.matrices*o.across*o.down, o.height*o.width*o.chunks*depth*4, o.multiply)
}

// start returns where an operand has one of the round's matrices. An axis that divides the result's serves runs of it.
func (o *outProd) start(x *operand, matrix int) (start int) {
	matrix += o.firstMatrix
	for axis := matrixAxis; matrix > 0; axis-- {
		size := o.out.shape[axis]
		start += matrix % size / (size / x.shape[axis]) * x.strides[axis]
		matrix /= size
	}
	return start
}

// chunk returns where one of the round's chunks starts along the depth, and its size.
func (o *outProd) chunk(i int) (first, depth int) {
	first = (o.firstChunk + i) * o.chunkDepth
	return first, min(o.chunkDepth, o.depth()-first)
}

// panel returns a panel of b, and all memory after it.
func (o *outProd) panel(matrix, chunk, panel int) kernel.Rows {
	if o.inPlace {
		first, _ := o.chunk(chunk)
		return o.b.matrix(o.start(o.b, matrix)).From(first, panel*panelColumns)
	}
	return kernel.Rows{Data: reinterpret[float32](o.encoded)[((matrix*o.chunks+chunk)*o.panels+panel)*panelFloats:], Stride: panelColumns}
}

func unitsOf(panel kernel.Rows) *[panelColumns]float32 {
	return (*[panelColumns]float32)(panel.Row(panelRows, panelColumns))
}

func copyRows(dst, src kernel.Rows, rows, columns int) {
	for r := range rows {
		copy(dst.Row(r, columns), src.Row(r, columns))
	}
}

func (o *outProd) packSpan(w *worker, item int) {
	spans, t := ceilDiv(o.out.columns(), o.span), o.b.tensor.Type
	matrix, chunk, column := item/spans/o.chunks, item/spans%o.chunks, item%spans*o.span
	first, depth := o.chunk(chunk)
	stride, columns := o.b.strides[rowAxis], min(o.span, o.out.columns()-column)
	decode := func(dst kernel.Rows) {
		src := o.b.data[t.RowBytes(o.start(o.b, matrix)+first*stride+column):]
		o.kernels.DecodeRows(kernel.Format(t), dst, src, t.RowBytes(stride), depth, columns, w.tile)
	}
	scratch := w.scratch(o.chunkDepth * (panelColumns + o.span + alignment/4))
	wide := kernel.Rows{Data: scratch[o.chunkDepth*panelColumns:], Stride: o.span + alignment/4}
	if o.span > panelColumns {
		decode(wide)
	}
	for c := 0; c < columns; c += panelColumns {
		packed := o.panel(matrix, chunk, (column+c)/panelColumns)
		floats := packed
		if o.shorts {
			floats.Data = scratch
		}
		if columns < panelColumns || depth%2 == 1 {
			clear(floats.Data[:roundUp(depth, 2)*panelColumns])
		}
		if o.span > panelColumns {
			copyRows(floats, wide.From(0, c), depth, panelColumns)
		} else {
			decode(floats)
		}
		if o.shorts {
			o.kernels.PackColumns(packed.Data, unitsOf(packed), floats.Data, ceilDiv(depth, 2))
		}
	}
}

func (o *outProd) multiplyBlock(w *worker, item int) {
	matrix, row, firstPanel := item/o.down/o.across, item%o.down*o.height, item/o.down%o.across*o.width
	endPanel, p := min(o.panels, firstPanel+o.width), kernel.Panel{Rows: min(o.height, o.out.shape[rowAxis]-row)}
	result := o.out.matrix(o.start(o.out, matrix)).From(row, 0)
	var start kernel.Rows
	if o.firstChunk > 0 {
		start = result
	} else if o.addend != nil {
		start = o.addend.matrix(o.start(o.addend, matrix)).From(row, 0)
	}
	// A last panel that is not whole vectors is summed apart.
	scratch, last := w.scratch(blockRows*(panelColumns+1+panelRows+alignment/4)), (endPanel-1)*panelColumns
	ragged, lastColumns := kernel.Rows{Data: scratch[:p.Rows*panelColumns], Stride: panelColumns}, min(panelColumns, o.out.columns()-last)
	isRagged := lastColumns%kernel.ProductColumns != 0
	if isRagged {
		if clear(ragged.Data); start.Data != nil {
			copyRows(ragged, start.From(0, last), p.Rows, lastColumns)
		}
	}
	for chunk := range o.chunks {
		o.prepareRows(&p, scratch[blockRows*panelColumns:], matrix, chunk, row)
		for panel := firstPanel; panel < endPanel; panel++ {
			column := panel * panelColumns
			p.B, p.C, p.Start, p.Next = o.panel(matrix, chunk, panel), result.From(0, column), start, nil
			p.Columns = roundUp(min(panelColumns, o.out.columns()-column), kernel.ProductColumns)
			switch {
			case column == last && isRagged:
				p.C, p.Start = ragged, ragged
			case start.Data != nil:
				p.Start = start.From(0, column)
			}
			switch {
			case column != last:
				p.Next = o.panel(matrix, chunk, panel+1).Data
			case chunk+1 < o.chunks:
				p.Next = o.panel(matrix, chunk+1, firstPanel).Data
			}
			if o.shorts {
				p.ColumnUnits = unitsOf(p.B)[:]
			}
			o.kernels.MultiplyPanel(&p)
		}
		start = result
	}
	if isRagged {
		copyRows(result.From(0, last), ragged, p.Rows, lastColumns)
	}
}

// prepareRows gives p a chunk of a block's rows of aᵀ.
func (o *outProd) prepareRows(p *kernel.Panel, scratch []float32, matrix, chunk, row int) {
	first, depth := o.chunk(chunk)
	stride, step := o.a.strides[columnAxis], o.a.strides[rowAxis]
	p.A, p.AStep, p.Depth = kernel.Rows{Data: o.a.floats()[o.start(o.a, matrix)+first*step+row*stride:], Stride: stride}, step, depth
	switch {
	case o.shorts:
		packed := kernel.Rows{Data: scratch[blockRows:], Stride: panelRows + alignment/4}
		p.RowUnits = scratch[:p.Rows]
		o.kernels.PackRows(packed, p.RowUnits, p.A, depth)
		p.A, p.AStep, p.Depth = packed, 1, ceilDiv(depth, 2)
	case stride == 1 && step > blockRows: // far rows would share few sets of the cache
		copyRows(kernel.Rows{Data: scratch, Stride: blockRows}, kernel.Rows{Data: p.A.Data, Stride: step}, depth, p.Rows)
		p.A.Data, p.AStep = scratch, blockRows
	}
}
