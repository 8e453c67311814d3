package gguf

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/godwit/godwit/internal/fault"
	"github.com/godwit/godwit/internal/filekind"
	"github.com/godwit/godwit/quant"
)

// The least that a key and a tensor's entry take in the header.
const (
	minKeyBytes    = 8 + 1 + 4 + 1
	minTensorBytes = 8 + 4 + 4 + 8
)

// A parser reads a header. It keeps its first error, and reads zeros from then on.
type parser struct {
	data []byte
	pos  int
	err  error
}

// An extent is where a tensor lies, from the start of the data section.
type extent struct {
	tensor       *Tensor
	offset, size int
}

// parse reads one file. It touches no tensor data.
func parse(data []byte, others ...Format) (*File, error) {
	p := parser{data: data}
	f := &File{Metadata: new(Metadata), Size: int64(len(data)), byName: make(map[string]*Tensor)}
	read := func() error {
		if i := slices.IndexFunc(others, func(other Format) bool { return other.Matches(data) }); i >= 0 {
			return others[i].read(f, data)
		}
		return p.file(f)
	}
	if err := fault.Guard(read); err != nil {
		return nil, err
	}
	return f, nil
}

func (p *parser) file(f *File) error {
	f.Version = p.version()
	tensors := p.count("tensors", maxEntries)
	keys := p.count("metadata keys", maxEntries)
	p.need(tensors*minTensorBytes + keys*minKeyBytes)
	for i := 0; i < keys && p.err == nil; i++ {
		p.key(f.Metadata)
	}
	var extents []extent
	for i := 0; i < tensors && p.err == nil; i++ {
		e := p.tensor()
		extents = append(extents, e)
		p.fail(f.add(e.tensor))
	}
	if p.err != nil {
		return p.err
	}
	alignment, err := alignmentOf(f.Metadata)
	if err != nil {
		return err
	}
	return p.place(extents, alignment)
}

func (p *parser) version() int {
	head := p.data[:min(len(p.data), len(magic))]
	if len(head) == 0 || string(head) != magic[:len(head)] {
		if kind := filekind.Describe(p.data); kind != "" {
			p.fail(fmt.Errorf("%w: it is %s", ErrNotGGUF, kind))
		}
		p.fail(fmt.Errorf("%w: it starts with %q", ErrNotGGUF, p.data[:min(len(p.data), 16)]))
	}
	p.skip(len(magic))
	version := p.uint32()
	if swapped := bits.ReverseBytes32(version); swapped != 0 && swapped <= math.MaxUint16 {
		p.fail(fmt.Errorf("%w: it is big-endian; use the little-endian file", ErrUnsupported))
	}
	if version != 2 && version != 3 {
		p.fail(fmt.Errorf("%w: version %d (supported: 2 and 3)", ErrUnsupported, version))
	}
	return int(version)
}

func (p *parser) key(meta *Metadata) {
	key := p.name("bytes in a key")
	switch {
	case p.err != nil:
		return
	case key == "":
		p.fail(invalidf("a metadata key is empty"))
	case meta.Has(key):
		p.fail(invalidf("metadata key %q appears twice", key))
	default:
		meta.Set(key, p.value())
		if p.err != nil {
			p.err = fmt.Errorf("%w (in metadata key %q)", p.err, key)
		}
	}
}

func (p *parser) value() Value {
	v := Value{elem: p.valueType(), scalar: true, count: 1}
	if v.elem == typeArray {
		v = p.arrayHead(maxValueBytes)
	}
	start := p.pos
	if p.elements(v, start+maxValueBytes, 1); p.err == nil {
		v.data = string(p.data[start:p.pos])
	}
	return v
}

func (p *parser) valueType() valueType {
	t := valueType(p.uint32())
	if t >= valueType(len(valueTypes)) {
		p.fail(invalidf("unknown value type %d", t))
		return typeUint8
	}
	return t
}

func (p *parser) arrayHead(maxBytes int) Value {
	elem := p.valueType()
	return Value{elem: elem, count: p.count("elements in an array", maxBytes/valueTypes[elem].size)}
}

// elements checks and skips those of v, which must end by a position.
func (p *parser) elements(v Value, end, depth int) {
	if depth > maxNesting {
		p.fail(invalidf("arrays are nested over %d deep", maxNesting))
	}
	size := v.count * valueTypes[v.elem].size
	switch {
	case !p.need(size):
	case v.elem == typeString:
		for i := 0; i < v.count && p.err == nil; i++ {
			p.skip(p.count("bytes in a string", max(end-p.pos, 0)))
		}
	case v.elem == typeArray:
		for i := 0; i < v.count && p.err == nil; i++ {
			p.elements(p.arrayHead(max(end-p.pos, 0)), end, depth+1)
		}
	case v.elem == typeBool && slices.ContainsFunc(p.data[p.pos:][:size], func(b byte) bool { return b > 1 }):
		p.fail(invalidf("a bool is neither 0 nor 1"))
	default:
		p.skip(size)
	}
}

func (p *parser) tensor() extent {
	t := &Tensor{Name: p.name("bytes in a tensor name")}
	dimensions := p.uint32()
	if dimensions > maxDimensions {
		p.fail(invalidf("tensor %q has %d dimensions; the limit is %d", t.Name, dimensions, maxDimensions))
		dimensions = 0
	}
	t.Shape = make([]int, dimensions)
	for i := range slices.Backward(t.Shape) {
		t.Shape[i] = p.count("values along a tensor's dimension", math.MaxInt)
	}
	t.Type = quant.Type(p.uint32())
	offset := p.count("bytes before a tensor", maxOffset)
	size, err := t.size()
	p.fail(err)
	return extent{t, offset, size}
}

// place points each tensor at its data. Like the specification, it allows any order and gaps.
func (p *parser) place(extents []extent, alignment int) error {
	if len(extents) == 0 {
		return nil // such a file may end without padding
	}
	slices.SortFunc(extents, func(a, b extent) int {
		return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.size, b.size))
	})
	end := 0
	for _, e := range extents {
		if e.offset%alignment != 0 {
			return invalidf("tensor %q is at offset %d, which is not a multiple of %d", e.tensor.Name, e.offset, alignment)
		}
		if e.offset < end {
			return invalidf("tensor %q overlaps another", e.tensor.Name)
		}
		end = e.offset + e.size
	}
	gap := padding(p.pos, alignment)
	if !p.need(gap + end) {
		return p.err
	}
	section := p.data[p.pos+gap:]
	for _, e := range extents {
		if e.tensor.Type.BlockSize() != 0 {
			e.tensor.Data = section[e.offset : e.offset+e.size : e.offset+e.size]
		}
	}
	return nil
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// need reports whether n more bytes can be read.
func (p *parser) need(n int) bool {
	if p.err == nil && n > len(p.data)-p.pos {
		p.err = &TruncatedError{Have: int64(len(p.data)), Need: int64(p.pos) + int64(n)}
	}
	return p.err == nil
}

func (p *parser) skip(n int) bool {
	ok := p.need(n)
	if ok {
		p.pos += n
	}
	return ok
}

func (p *parser) uint32() uint32 {
	if !p.skip(4) {
		return 0
	}
	return binary.LittleEndian.Uint32(p.data[p.pos-4:])
}

// count reads a 64-bit number of things, which may be at most limit.
func (p *parser) count(things string, limit int) int {
	if !p.skip(8) {
		return 0
	}
	n := binary.LittleEndian.Uint64(p.data[p.pos-8:])
	if n > uint64(limit) {
		p.fail(invalidf("it claims %d %s; the limit is %d", n, things, limit))
		return 0
	}
	return int(n)
}

func (p *parser) name(things string) string {
	n := p.count(things, maxNameBytes)
	if !p.skip(n) {
		return ""
	}
	return string(p.data[p.pos-n : p.pos])
}
