//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"slices"
	"unsafe"

	"github.com/godwit/godwit/compute"
)

// A dispatch is a kernel over a row of workgroups.
type dispatch struct {
	kernel     kernel
	parameters []byte
	groups     int
	groupWork  int // in arithmetic operations, or their like in time
}

// A wave is dispatches of which none touches what another writes. Barriers stand only between waves.
type wave []dispatch

// A footprint is the memory that some dispatches touch.
type footprint struct{ reads, writes []region }

func overlap(a, b []region) bool {
	return slices.ContainsFunc(a, func(r region) bool { return slices.ContainsFunc(b, r.overlaps) })
}

func (f footprint) conflicts(g footprint) bool {
	return overlap(f.writes, g.reads) || overlap(f.writes, g.writes) || overlap(f.reads, g.writes)
}

// A planner turns steps into waves, for one bucket. A step gets its addresses from read and write,
// so that no dispatch can touch memory without the planner knowing.
type planner struct {
	*device
	program *program
	bounds  bucket
	step    int

	next, last footprint // of the dispatch being made, and of the last wave
	waves      []wave
}

func (p *program) plan(bounds bucket) []wave {
	pl := &planner{device: p.backend.device, program: p, bounds: bounds}
	for i, s := range p.steps {
		pl.step = i
		s.emit(pl)
	}
	return pl.waves
}

// bound returns the most that a dimension is in the bucket.
func (pl *planner) bound(d compute.Dim) int {
	return min(d.Size(pl.bounds[:]), pl.program.graph.Largest(d))
}

func (pl *planner) count(shape compute.Shape) int {
	count := 1
	for _, d := range shape {
		count *= pl.bound(d)
	}
	return count
}

// symbolIDs makes Dim.Size return what size in common.glsl takes for a symbol.
var symbolIDs = func() (ids [maxSymbols]int) {
	for i := range ids {
		ids[i] = ^i
	}
	return ids
}()

// encode returns a dimension for a shader.
func encode(d compute.Dim) int32 { return int32(d.Size(symbolIDs[:])) }

func (pl *planner) storage(t *compute.Tensor) region {
	if t.Storage.Buffer != nil {
		return t.Storage.Buffer.(*buffer).region
	}
	return pl.program.arena.slice(pl.program.offsets[t.Storage], t.Storage.Bytes())
}

func (pl *planner) readRegion(r region) uint64 {
	pl.next.reads = append(pl.next.reads, r)
	return r.address()
}

func (pl *planner) writeRegion(r region) uint64 {
	pl.next.writes = append(pl.next.writes, r)
	return r.address()
}

// read returns the address of a tensor of 32-bit values, or 0 for nil.
func (pl *planner) read(t *compute.Tensor) uint64 {
	if t == nil {
		return 0
	}
	return pl.readRegion(pl.storage(t)) + uint64(t.Type.RowBytes(t.Offset))
}

func (pl *planner) write(t *compute.Tensor) uint64 {
	return pl.writeRegion(pl.storage(t)) + uint64(t.Type.RowBytes(t.Offset))
}

// readBlocks returns the address of a tensor's storage and its first block, which need not start at a word.
func (pl *planner) readBlocks(t *compute.Tensor) (address uint64, start uint32) {
	return pl.readRegion(pl.storage(t)), blocks(t, t.Offset)
}

func blocks(t *compute.Tensor, values int) uint32 { return uint32(values / t.Type.BlockSize()) }

// faults returns the address of the step's fault record.
func (pl *planner) faults() uint64 {
	return pl.program.faults.address() + uint64(pl.step*faultRecordBytes)
}

// subgroups returns the most subgroups in a workgroup. A driver may use smaller ones than it reports.
func (pl *planner) subgroups(threads int) int { return ceilDiv(threads, min(4, pl.subgroup)) }

// bytesOf returns a shader's parameters, a struct with no gaps.
func bytesOf[Parameters any](p *Parameters) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p))
}

// add ends the dispatch whose addresses were taken since the last.
func (pl *planner) add(d dispatch) {
	touched := pl.next
	if pl.next = (footprint{}); d.groups == 0 {
		return
	}
	if len(pl.waves) == 0 || pl.last.conflicts(touched) {
		pl.waves, pl.last = append(pl.waves, nil), footprint{}
	}
	pl.waves[len(pl.waves)-1] = append(pl.waves[len(pl.waves)-1], d)
	pl.last = footprint{append(pl.last.reads, touched.reads...), append(pl.last.writes, touched.writes...)}
}
