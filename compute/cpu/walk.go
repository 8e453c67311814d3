package cpu

import (
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/quant"
)

const (
	// pieceValues is the most that is taken at once. It is whole blocks of every type.
	pieceValues = 4096
	// shortRow is the length below which a piece has several rows.
	shortRow     = 256
	mostOperands = 4
)

// A walk cuts operands of any layouts into pieces of the same shape, which an op sees as flat floats.
type walk struct {
	*program
	operands []*operand // the others broadcast to the first

	shape                   [compute.MaxRank]int // with neighbouring axes joined where every operand allows
	strides                 [mostOperands][compute.MaxRank]int
	pieceRows, pieceColumns int
}

// A piece is a rectangle of each operand of a walk.
type piece struct {
	*walk
	worker        *worker
	rows, columns int
	starts        [mostOperands]int // in values
}

// eachPiece returns the step that calls do on every piece. If passes is set, each piece is gone over that many times.
func (p *program) eachPiece(operands []*operand, passes *int, do func(*piece)) step {
	k := &walk{program: p, operands: operands}
	visit := func(w *worker, item int) {
		k.locate(&w.piece, item)
		w.piece.worker = w
		do(&w.piece)
	}
	return func() error {
		first, limit, cost := operands[0], pieceValues, 1
		if first.data == nil {
			return nil
		}
		if passes != nil { // even a small result is worth sharing
			cost, limit = *passes, min(limit, roundUp(ceilDiv(first.rows()*first.columns(), 2*p.backend.team.Threads()), shortRow))
		}
		k.joinAxes()
		k.cut(limit)
		items := ceilDiv(k.shape[rowAxis], k.pieceRows) * ceilDiv(k.shape[columnAxis], k.pieceColumns)
		for _, size := range k.shape[:rowAxis] {
			items *= size
		}
		return p.each(items, cost*k.pieceRows*k.pieceColumns, visit)
	}
}

func (k *walk) joinAxes() {
	k.shape, k.strides = [compute.MaxRank]int{1, 1, 1, 1, 1}, [mostOperands][compute.MaxRank]int{}
	joined := len(k.shape)
	for axis, size := range slices.Backward(k.operands[0].shape[:]) {
		if size == 1 {
			continue
		}
		continues := joined < len(k.shape)
		for i, o := range k.operands {
			continues = continues && o.strides[axis] == k.strides[i][joined]*k.shape[joined]
		}
		if !continues {
			joined--
			for i, o := range k.operands {
				k.strides[i][joined] = o.strides[axis]
			}
		}
		k.shape[joined] *= size
	}
}

// cut chooses the axis that a piece's rows go along, and its size.
func (k *walk) cut(limit int) {
	k.pieceRows, k.pieceColumns = 1, min(limit, k.shape[columnAxis])
	down := rowAxis
	if k.pieceColumns*k.shape[rowAxis] < shortRow {
		down = slices.Index(k.shape[:], slices.Max(k.shape[:columnAxis]))
	}
	for i := range k.operands {
		if dense := slices.Index(k.strides[i][:columnAxis], 1); dense >= 0 && k.strides[i][columnAxis] > 1 {
			down, k.pieceColumns = dense, min(k.pieceColumns, 64) // squares, to transpose
		}
	}
	k.shape[down], k.shape[rowAxis] = k.shape[rowAxis], k.shape[down]
	for i := range k.operands {
		k.strides[i][down], k.strides[i][rowAxis] = k.strides[i][rowAxis], k.strides[i][down]
	}
	if k.pieceColumns < shortRow {
		k.pieceRows = min(k.shape[rowAxis], limit/k.pieceColumns)
	}
}

func (k *walk) locate(p *piece, item int) {
	p.walk, p.starts = k, [mostOperands]int{}
	var index [compute.MaxRank]int
	for axis, size := columnAxis, k.pieceColumns; item > 0; axis-- {
		count := ceilDiv(k.shape[axis], size)
		index[axis], item = item%count*size, item/count
		for i := range k.operands {
			p.starts[i] += index[axis] * k.strides[i][axis]
		}
		if size = 1; axis == columnAxis {
			size = k.pieceRows
		}
	}
	p.rows, p.columns = min(k.pieceRows, k.shape[rowAxis]-index[rowAxis]), min(k.pieceColumns, k.shape[columnAxis]-index[columnAxis])
}

// isFlat reports whether an operand's piece can be used where it lies.
func (p *piece) isFlat(i int) bool {
	return p.operands[i].isWords() && (p.columns == 1 || p.strides[i][columnAxis] == 1) && (p.rows == 1 || p.strides[i][rowAxis] == p.columns)
}

// spare returns room for a piece. Each operand has one, and there is one more.
func (p *piece) spare(i int) []float32 {
	const stride = pieceValues + alignment // apart in the cache
	return p.worker.scratch((mostOperands + 1) * stride)[i*stride:][:p.rows*p.columns]
}

// target returns where to put an operand's values, before they are stored.
func (p *piece) target(i int) []float32 {
	if p.isFlat(i) {
		return p.operands[i].floats()[p.starts[i]:][:p.rows*p.columns]
	}
	return p.spare(i)
}

// load returns an operand's values, in its target. I32 comes as its bits.
func (p *piece) load(i int) []float32 {
	values := p.target(i)
	if !p.isFlat(i) {
		p.gather(values, i)
	}
	return values
}

// gather copies an operand's values.
func (p *piece) gather(dst []float32, i int) {
	o, start, stride, step := p.operands[i], p.starts[i], p.strides[i][rowAxis], p.strides[i][columnAxis]
	switch {
	case p.isFlat(i):
		copy(dst, p.target(i))
	case o.isWords() && stride == 1 && step > 1:
		p.kernels.Transpose(kernel.Rows{Data: dst, Stride: p.columns}, kernel.Rows{Data: o.floats()[start:], Stride: step}, p.columns, p.rows)
	case stride == 0:
		p.read(p.worker, dst[:p.columns], o, start, step)
		repeat(dst, p.columns)
	default:
		for r := range p.rows {
			p.read(p.worker, dst[r*p.columns:][:p.columns], o, start+r*stride, step)
		}
	}
}

// store writes an operand's target, if that is not the operand itself.
func (p *piece) store(i int, values []float32) {
	o, step := p.operands[i], p.strides[i][columnAxis]
	if p.isFlat(i) {
		return
	}
	run := p.columns
	if step != 1 {
		run = 1
	}
	for r := range p.rows {
		for c := 0; c < p.columns; c += run {
			src, start := values[r*p.columns+c:][:run], p.starts[i]+r*p.strides[i][rowAxis]+c*step
			if t := o.tensor.Type; o.isWords() {
				copy(o.floats()[start:], src)
			} else {
				p.kernels.Encode(kernel.Format(t), o.data[t.RowBytes(start):], src, nil, false)
			}
		}
	}
}

// read fills dst with values of o that are step apart. I32 comes as its bits.
func (p *program) read(w *worker, dst []float32, o *operand, start, step int) {
	switch t := o.tensor.Type; {
	case step == 0 && len(dst) > 1:
		p.read(w, dst[:1], o, start, 1)
		repeat(dst, 1)
	case o.isWords() && step == 1:
		copy(dst, o.floats()[start:])
	case o.isWords():
		gatherNumbers(dst, o.floats()[start:], step)
	case t == quant.I8:
		gatherNumbers(dst, reinterpret[int8](o.data)[start:], step)
	case t == quant.I16:
		gatherNumbers(dst, reinterpret[int16](o.data)[start:], step)
	case t.IsQuantized():
		p.decode(w, t, dst, o.data[t.RowBytes(start):])
	case step == 1:
		kernel.Decode(kernel.Format(t), dst, o.data[t.RowBytes(start):])
	default:
		for i := range dst {
			kernel.Decode(kernel.Format(t), dst[i:i+1], o.data[t.RowBytes(start+i*step):])
		}
	}
}

func gatherNumbers[T int8 | int16 | float32](dst []float32, src []T, step int) {
	for i := range dst {
		dst[i] = float32(src[i*step])
	}
}

// decode gives a block to each lane. Too few for a vector are copied to where there are more.
func (p *program) decode(w *worker, t quant.Type, dst []float32, src []byte) {
	const lanes = 16
	size, blocks := t.BlockSize(), len(dst)/t.BlockSize()
	if blocks >= lanes || blocks < 3 {
		p.kernels.DecodeRows(kernel.Format(t), kernel.Rows{Data: dst, Stride: size}, src, t.BlockBytes(), blocks, size, w.tile)
		return
	}
	w.staged = slices.Grow(append(w.staged[:0], src[:t.RowBytes(len(dst))]...), t.RowBytes(lanes*size))
	w.decoded = slices.Grow(w.decoded, lanes*size)
	p.decode(w, t, w.decoded[:lanes*size], w.staged[:t.RowBytes(lanes*size)])
	copy(dst, w.decoded[:len(dst)])
}

// repeat fills dst with copies of its first values.
func repeat(dst []float32, first int) {
	for first < len(dst) {
		first += copy(dst[first:], dst[:first])
	}
}

// spread fills dst with a value, faster than a loop if it is long.
func spread(dst []float32, value float32) {
	first := min(len(dst), 16)
	fill(dst[:first], value)
	repeat(dst, first)
}
