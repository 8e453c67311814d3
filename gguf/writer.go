package gguf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	writtenVersion = 3
	// ggml refuses a longer tensor name.
	maxWrittenNameBytes = 63
)

// A Writer streams a GGUF file of version 3. After [NewWriter], write the tensors' bytes in
// order, in pieces of any size, then call Close. The Writer adds the padding.
type Writer struct {
	w         io.Writer
	alignment int
	pending   []extent // the tensors not yet complete
	written   int      // bytes of pending[0]
	size      int64
	err       error
}

// NewWriter writes the header for the metadata and tensors to w. It ignores the tensors' Data.
func NewWriter(w io.Writer, meta *Metadata, tensors []*Tensor) (*Writer, error) {
	alignment, err := alignmentOf(meta)
	if err != nil {
		return nil, err
	}
	extents, err := layOut(tensors, alignment)
	if err != nil {
		return nil, err
	}
	header, err := encodeHeader(meta, extents)
	if err != nil {
		return nil, err
	}
	writer := &Writer{w: w, alignment: alignment}
	writer.size = int64(len(header) + padding(len(header), alignment))
	for _, e := range extents {
		writer.size += int64(e.size + padding(e.size, alignment))
	}
	writer.pending = slices.DeleteFunc(extents, func(e extent) bool { return e.size == 0 })
	writer.put(header)
	writer.pad(len(header))
	if writer.err != nil {
		return nil, writer.err
	}
	return writer, nil
}

// Size returns the bytes that the file has once it is complete.
func (w *Writer) Size() int64 { return w.size }

// layOut puts the tensors in order with no gaps, as ggml requires.
func layOut(tensors []*Tensor, alignment int) ([]extent, error) {
	extents := make([]extent, len(tensors))
	names := File{byName: make(map[string]*Tensor)}
	offset := 0
	for i, t := range tensors {
		if len(t.Name) > maxWrittenNameBytes {
			return nil, invalidf("tensor name %q is over %d bytes", t.Name, maxWrittenNameBytes)
		}
		if t.Type.BlockSize() == 0 {
			return nil, invalidf("tensor %q is of %s, whose size is unknown", t.Name, t.Type)
		}
		size, err := t.size()
		if err = errors.Join(err, names.add(t)); err != nil {
			return nil, err
		}
		if offset > maxOffset {
			return nil, invalidf("the tensors before %q are too large", t.Name)
		}
		extents[i] = extent{t, offset, size}
		offset += size + padding(size, alignment)
	}
	return extents, nil
}

func encodeHeader(meta *Metadata, extents []extent) ([]byte, error) {
	le := binary.LittleEndian
	b := le.AppendUint32([]byte(magic), writtenVersion)
	b = le.AppendUint64(b, uint64(len(extents)))
	b = le.AppendUint64(b, uint64(len(meta.keys)))
	for _, key := range meta.keys {
		if key == "" || len(key) > maxNameBytes {
			return nil, invalidf("a metadata key has %d bytes; it must have 1 to %d", len(key), maxNameBytes)
		}
		v := meta.values[key]
		b = appendString(b, key)
		if v.scalar {
			b = le.AppendUint32(b, uint32(v.elem))
		} else {
			b = le.AppendUint32(b, uint32(typeArray))
			b = le.AppendUint32(b, uint32(v.elem))
			b = le.AppendUint64(b, uint64(v.count))
		}
		b = append(b, v.data...)
	}
	for _, e := range extents {
		b = appendString(b, e.tensor.Name)
		b = le.AppendUint32(b, uint32(len(e.tensor.Shape)))
		for _, n := range slices.Backward(e.tensor.Shape) {
			b = le.AppendUint64(b, uint64(n))
		}
		b = le.AppendUint32(b, uint32(e.tensor.Type))
		b = le.AppendUint64(b, uint64(e.offset))
	}
	return b, nil
}

// Write writes the next bytes of tensor data. After an error, every call returns it.
func (w *Writer) Write(p []byte) (int, error) {
	done := 0
	for done < len(p) && w.err == nil {
		if len(w.pending) == 0 {
			w.err = fmt.Errorf("%d bytes written past the last tensor", len(p)-done)
			break
		}
		size := w.pending[0].size
		n := w.put(p[done:][:min(len(p)-done, size-w.written)])
		done += n
		if w.written += n; w.written == size {
			w.pad(size)
			w.pending, w.written = w.pending[1:], 0
		}
	}
	return done, w.err
}

// Close checks that every tensor was written in full. It does not close the underlying writer.
func (w *Writer) Close() error {
	if w.err == nil && len(w.pending) > 0 {
		w.err = fmt.Errorf("tensor %q got %d of its %d bytes", w.pending[0].tensor.Name, w.written, w.pending[0].size)
	}
	return w.err
}

func (w *Writer) put(p []byte) (n int) {
	if w.err == nil && len(p) > 0 {
		n, w.err = w.w.Write(p)
	}
	return n
}

func (w *Writer) pad(size int) { w.put(make([]byte, padding(size, w.alignment))) }
