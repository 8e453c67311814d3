package gguf

import (
	"errors"
	"fmt"
)

// Errors wrap these, to be told apart with [errors.Is].
var (
	// ErrNotGGUF means that the file is of another kind. The message says which, when that is known.
	ErrNotGGUF = errors.New("not a GGUF file")
	// ErrUnsupported means a version, a byte order or a feature of GGUF that this package doesn't read.
	ErrUnsupported = errors.New("unsupported GGUF file")
	// ErrInvalid means that the file breaks a rule of the format or a limit of this package.
	ErrInvalid = errors.New("invalid GGUF file")
	// ErrNoKey means that the metadata lacks a key.
	ErrNoKey = errors.New("missing metadata key")
)

// A TruncatedError reports a file that ends too early.
type TruncatedError struct {
	Have int64 // bytes present
	Need int64 // bytes needed; a lower bound when the cut is in the header
}

func (e *TruncatedError) Error() string {
	return fmt.Sprintf("file is cut off: it has %d bytes and needs at least %d", e.Have, e.Need)
}

func invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}
