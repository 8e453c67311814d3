package cpu

import (
	"unsafe"

	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/internal/pool"
)

// A worker is one thread's scratch memory. It grows to what the program needs and then stays.
type worker struct {
	id      int
	floats  []float32
	keys    []uint64  // to sort
	decoded []float32 // blocks that don't fill a vector
	piece   piece
	staged  []byte // weights that don't fill a tile
	tile    *[kernel.ScratchBytes]byte
}

// aligned returns n floats that start a cache line.
func aligned(n int) []float32 {
	memory := make([]float32, n+alignment/4)
	return memory[-uintptr(unsafe.Pointer(&memory[0]))%alignment/4:][:n]
}

// scratch returns n floats of no particular value.
func (w *worker) scratch(n int) []float32 {
	if len(w.floats) < n {
		w.floats = aligned(n)
	}
	return w.floats[:n]
}

// A region is a loop over items, cut into chunks.
type region struct {
	*program
	items, perChunk int
	do              func(w *worker, item int)
}

func (r *region) Run(id, chunk int) {
	if r.isCancelled() {
		return
	}
	if r.workers[id] == nil {
		tile := unsafe.Pointer(&aligned(kernel.ScratchBytes / 4)[0])
		r.workers[id] = &worker{id: id, tile: (*[kernel.ScratchBytes]byte)(tile)}
	}
	for item := chunk * r.perChunk; item < min(r.items, (chunk+1)*r.perChunk); item++ {
		r.do(r.workers[id], item)
	}
}

// chunkValues is about the least work that pays for waking another core, in values of an elementwise op.
const chunkValues = 16 << 10

// each calls do for every item, in parallel if their cost in values is worth it.
// do should be made once, when the step is built: a closure made during a run allocates.
func (p *program) each(items, valuesPerItem int, do func(w *worker, item int)) error {
	r := &p.region
	r.items, r.do = items, do
	r.perChunk = max(ceilDiv(chunkValues, max(1, valuesPerItem)), ceilDiv(items, pool.MaxChunks))
	return p.backend.team.Run(r, ceilDiv(items, r.perChunk))
}

// eachRow returns the step that calls do for every row of out.
func (p *program) eachRow(out *operand, do func(w *worker, row int)) step {
	return func() error {
		if out.data == nil {
			return nil
		}
		return p.each(out.rows(), out.columns(), do)
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }
