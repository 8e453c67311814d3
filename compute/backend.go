package compute

import (
	"context"
	"unsafe"
)

// A Backend is a device that holds buffers and runs graphs.
type Backend interface {
	// Supports reports whether the backend runs this node as it is.
	Supports(node *Tensor) bool
	// Allocate returns a buffer of zeros.
	Allocate(bytes int) (Buffer, error)
	// Import returns a read-only buffer of data, which must stay valid and unchanged
	// until the buffer is freed. A backend that can use it in place does.
	Import(data []byte) (Buffer, error)
	// Compile plans what the outputs need. They are all from one graph.
	Compile(outputs ...*Tensor) (Program, error)
	// Close frees the backend, and the buffers and programs that are left. None may be in use.
	Close() error
}

// A Buffer is memory that a backend owns. It may not be changed while a program that uses it runs.
type Buffer interface {
	Read(offset int, dst []byte) error
	Write(offset int, src []byte) error
	// Grow makes the buffer at least this large. It keeps the contents, and programs follow it.
	Grow(bytes int) error
	Free() error
}

// A Program is a compiled graph. It is not safe for concurrent use.
type Program interface {
	// Run computes the outputs, given a size for each symbol in the order that they were made.
	Run(ctx context.Context, sizes ...int) error
	// Read copies bytes of an output of the last run, which is packed row after row.
	// An inner dimension that is a symbol has room for its largest size.
	Read(output *Tensor, offset int, dst []byte) error
	Close() error
}

// Bytes returns the memory of values, for a Buffer or a Program to read or write.
func Bytes[T float32 | int32](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values))
}
