// Package fault turns memory faults in mapped files, and other panics, into errors, and tells those from bad input.
package fault

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// ErrMemory is wrapped by the error for a memory fault.
var ErrMemory = errors.New("a mapped file shrank or can't be read")

// Guard calls f and returns its error, or an error for the fault or panic that ended it.
// It covers the calling goroutine alone, assembly included.
func Guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = fmt.Errorf("%w (memory fault at %#x)", ErrMemory, cause.Addr())
		default:
			err = fmt.Errorf("internal error: %v\n%s", cause, debug.Stack())
		}
	}()
	return f()
}
