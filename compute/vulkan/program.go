//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/godwit/godwit/compute"
)

// maxSymbols is the length of sizes in common.glsl.
const maxSymbols = 16

// A bucket has an upper bound for each symbol. Runs whose sizes have the same bounds share a recording.
type bucket [maxSymbols]int

func bucketOf(sizes []int) (b bucket) {
	for i, size := range sizes {
		if b[i] = size; size > maxVectors {
			b[i] = 1 << bits.Len(uint(size-1))
		}
	}
	return b
}

// maxRecordings bounds the memory of a program that meets ever new sizes.
const maxRecordings = 128

type program struct {
	backend *Backend
	graph   *compute.Graph
	steps   []step

	offsets   map[*compute.Tensor]int // in the arena, by storage
	variables []variable
	outputs   map[*compute.Tensor]*output

	arena, scratch region
	sizes          region // of the current run
	faults         region // a faultRecord for each step
	scratchBytes   int

	recordings map[bucket]*recording // nil once closed
	runs       int
}

// A variable is a tensor in a caller's buffer.
type variable struct {
	tensor   *compute.Tensor
	buffer   *buffer
	recorded region // where the recordings expect the buffer
}

// An output has a copy on the host, which each run ends by filling.
type output struct {
	packed *compute.Tensor
	region
	filled int // bytes
}

var errProgramClosed = errors.New("the program is closed")

func (p *program) acquire(ctx context.Context) error {
	err := p.backend.acquire(ctx)
	if err == nil && p.recordings == nil {
		p.backend.yield()
		return errProgramClosed
	}
	return err
}

func (p *program) Run(ctx context.Context, sizes ...int) error {
	if err := p.acquire(ctx); err != nil {
		return err
	}
	defer p.backend.yield()
	for _, out := range p.outputs {
		out.filled = 0
	}
	if err := p.prepare(sizes); err != nil {
		return err
	}
	rec, err := p.recordingFor(ctx, bucketOf(sizes))
	if err != nil {
		return err
	}
	q := &p.backend.queue
	for _, s := range rec.submissions {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := q.submit(s.commands); err != nil {
			return err
		}
		q.dispatches.Add(int64(s.dispatches))
		if err := q.wait(ctx); err != nil {
			return err
		}
	}
	if err := errors.Join(ctx.Err(), p.firstFault()); err != nil {
		return err
	}
	for _, out := range p.outputs {
		out.filled = reach(out.packed, sizes)
		q.downloaded.Add(int64(out.filled))
	}
	return nil
}

// prepare checks that the buffers hold what the sizes reach, and gives the device the sizes.
func (p *program) prepare(sizes []int) error {
	if err := p.graph.CheckSizes(sizes); err != nil {
		return err
	}
	if len(sizes) > maxSymbols {
		return fmt.Errorf("the graph has %d symbols, and Vulkan takes %d", len(sizes), maxSymbols)
	}
	for i := range p.variables {
		v := &p.variables[i]
		if err := v.buffer.checkRange(v.tensor.Type.RowBytes(v.tensor.Offset), reach(v.tensor, sizes)); err != nil {
			return fmt.Errorf("%s: %w", v.tensor.Storage, err)
		}
		if v.recorded != v.buffer.region {
			v.recorded = v.buffer.region
			p.forgetRecordings()
		}
	}
	for i, size := range sizes {
		binary.NativeEndian.PutUint32(p.sizes.mapped()[4*i:], uint32(min(size, math.MaxInt32)))
	}
	p.backend.queue.uploaded.Add(int64(4 * len(sizes)))
	clear(p.faults.mapped())
	return nil
}

// reach returns the bytes from a tensor's first value to the end of its last.
func reach(t *compute.Tensor, sizes []int) int {
	values := 1
	for axis, d := range t.Shape {
		size := d.Size(sizes)
		if size == 0 {
			return 0
		}
		values += (size - 1) * t.Strides[axis]
	}
	return t.Type.RowBytes(values)
}

// faultMessages are in the order of the kinds in common.glsl. A step has a flag and a value for each.
var faultMessages = [...]string{
	"%s: index %d is outside the rows", "%s: position %d is outside its page table", "%s: page %d is outside the cache",
	"%s: target %d is outside the classes", "%s: position %d is outside the tokens before it",
}

const faultRecordBytes = 8 * len(faultMessages)

// firstFault returns the error of the first step whose shader met a bad index.
func (p *program) firstFault() error {
	records := p.faults.mapped()
	for at := 0; at < len(records); at += 8 {
		if records[at] != 0 {
			value := int32(binary.NativeEndian.Uint32(records[at+4:]))
			return fmt.Errorf(faultMessages[at%faultRecordBytes/8], p.steps[at/faultRecordBytes].op, value)
		}
	}
	return nil
}

func (p *program) recordingFor(ctx context.Context, b bucket) (*recording, error) {
	rec := p.recordings[b]
	if rec == nil {
		if len(p.recordings) == maxRecordings {
			p.forgetStalest()
		}
		var err error
		if rec, err = p.record(ctx, p.plan(b)); err != nil {
			return nil, err
		}
		p.recordings[b] = rec
	}
	p.runs++
	rec.lastRun = p.runs
	return rec, nil
}

func (p *program) forgetStalest() {
	var stalest bucket
	oldest := p.runs + 1
	for b, rec := range p.recordings {
		if rec.lastRun < oldest {
			stalest, oldest = b, rec.lastRun
		}
	}
	p.forget(stalest)
}

func (p *program) forgetRecordings() {
	for b := range p.recordings {
		p.forget(b)
	}
}

func (p *program) forget(b bucket) {
	p.recordings[b].free(p.backend)
	delete(p.recordings, b)
}

func (p *program) Read(tensor *compute.Tensor, offset int, dst []byte) error {
	if err := p.acquire(context.Background()); err != nil {
		return err
	}
	defer p.backend.yield()
	out := p.outputs[tensor]
	switch {
	case out == nil:
		return errors.New("that tensor is not an output of the program")
	case offset < 0 || offset > out.filled-len(dst):
		return fmt.Errorf("%d bytes at %d are outside the %d that the last run gave %s", len(dst), offset, out.filled, tensor)
	}
	copy(dst, out.mapped()[offset:])
	return nil
}

func (p *program) Close() error {
	p.backend.tearDown(p.free)
	return nil
}

func (p *program) free() {
	p.forgetRecordings()
	p.recordings = nil
	for _, r := range []*region{&p.arena, &p.scratch, &p.sizes, &p.faults} {
		p.backend.memory.release(r)
	}
	for _, out := range p.outputs {
		p.backend.memory.release(&out.region)
	}
	delete(p.backend.programs, p)
}
