package sandbox

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/ardanlabs/jinja"
)

// ErrLimit is wrapped by the error for a template that takes too much time, depth or memory.
var ErrLimit = errors.New("the template is over a limit")

const (
	maxSourceBytes = 256 << 10 // 15 times the longest in use
	maxTagTokens   = 2048
	maxDepth       = 64 // of blocks, of brackets, of macro calls and of values, each
	maxRange       = 100_000
	maxTime        = 5 * time.Second

	// One value, or the output, may take baseBytes and inputFactor times the variables' size.
	// All the values of a rendering together, freed or not, may take totalFactor times that.
	baseBytes   = 4 << 20
	inputFactor = 8
	totalFactor = 16
	itemBytes   = 32 // what an item of a list or dict counts for
)

// A run is one rendering.
//
// Lists and dicts are immutable, as in Transformers' sandbox, and measured when they are made.
// Namespaces can change, so no value may hold one, nor a macro with its scope. That rules out
// cycles, and bounds the cost of whatever the library does with a value.
type run struct {
	Input
	ctx        context.Context
	maxBytes   int
	bytesLeft  int
	callDepth  int
	namespaces map[*jinja.Dict]bool
}

func newRun(ctx context.Context, in Input) *run {
	r := &run{Input: in, ctx: ctx, maxBytes: math.MaxInt, namespaces: map[*jinja.Dict]bool{}}
	input := 0
	for _, v := range in.Variables {
		size, _ := r.measure(v, 0) // the caller's values are plain data
		input += size
	}
	r.maxBytes = baseBytes + inputFactor*input
	r.bytesLeft = totalFactor * r.maxBytes
	return r
}

// step fails once the time is up. Every function of ours takes one.
func (r *run) step() error {
	if r.ctx.Err() == nil {
		return nil
	}
	return context.Cause(r.ctx)
}

func (r *run) checkSize(bytes int) error {
	if bytes > r.maxBytes {
		return fmt.Errorf("%w: it makes a value of over %d bytes", ErrLimit, r.maxBytes)
	}
	return nil
}

// spend accounts for a new value of count times size bytes. Where it can, it comes before the allocation.
func (r *run) spend(count, size int) error {
	if size > 0 && count > r.maxBytes/size {
		return r.checkSize(math.MaxInt)
	}
	if r.bytesLeft -= count * size; r.bytesLeft < 0 {
		return fmt.Errorf("%w: it uses over %d bytes of memory", ErrLimit, totalFactor*r.maxBytes)
	}
	return nil
}

// measure returns the size of v written out in full. depth is the number of containers around it.
func (r *run) measure(v jinja.Value, depth int) (int, error) {
	var items []jinja.Value
	switch {
	case depth > maxDepth:
		return 0, fmt.Errorf("%w: it nests values over %d deep", ErrLimit, maxDepth)
	case depth > 0 && (v.IsCallable() || v.IsDict() && r.namespaces[v.AsDict()]):
		return 0, errors.New("a macro or namespace inside a list, dict or namespace is not supported")
	case v.IsString():
		return len(v.AsString()), nil
	case v.IsList():
		items = v.AsList().Items
	case v.IsDict():
		for _, key := range v.AsDict().Keys {
			items = append(items, jinja.NewString(key), v.AsDict().Data[key])
		}
	}
	total := 0
	for _, item := range items {
		size, err := r.measure(item, depth+1)
		if err != nil {
			return 0, err
		}
		if total += itemBytes + size; total > r.maxBytes {
			break
		}
	}
	return total, r.checkSize(total)
}

// made accounts for a value that has just been made. Its items were paid for before.
func (r *run) made(v jinja.Value, err error) (jinja.Value, error) {
	if err == nil {
		_, err = r.measure(v, 0)
	}
	switch {
	case err != nil:
	case v.IsString():
		err = r.spend(len(v.AsString()), 1)
	case v.IsList():
		err = r.spend(v.AsList().Len(), itemBytes)
	case v.IsDict():
		err = r.spend(v.AsDict().Len(), 2*itemBytes)
	}
	return v, err
}
