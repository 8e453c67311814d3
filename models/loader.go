package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/gguf"
)

// A Loader reads a family's hyperparameters and binds its weights. It keeps the first error, and
// after one returns harmless values, so that a family's Load reads straight through.
// Keys are given without the architecture in front.
type Loader struct {
	ctx          context.Context
	file         *gguf.File
	backend      compute.Backend
	architecture string
	bound        map[string]bool
	adapter      *adapter // may be nil
	err          error
}

// Load binds the network in a file to a backend, which owns the buffers. The file must stay open while they are in use.
func Load(ctx context.Context, file *gguf.File, backend compute.Backend) (Network, error) {
	return LoadAdapted(ctx, file, nil, backend)
}

// LoadAdapted is Load with a GGUF LoRA file, which may be nil.
func LoadAdapted(ctx context.Context, file, lora *gguf.File, backend compute.Backend) (Network, error) {
	architecture, err := file.Metadata.String("general.architecture")
	if err != nil {
		return nil, err
	}
	family, err := Find(architecture)
	if err != nil {
		return nil, err
	}
	l := &Loader{ctx: ctx, file: file, backend: backend, architecture: architecture, bound: map[string]bool{}}
	if lora != nil {
		l.adapter = l.openAdapter(lora)
	}
	network := family.Load(l)
	if err := cmp.Or(l.finish(), l.adapter.finish()); err != nil {
		return nil, err
	}
	return network, nil
}

// finish returns the first error. A tensor that is left over is one: running without it would give wrong text.
func (l *Loader) finish() error {
	if len(l.file.Tensors) == 0 {
		return errors.New("the file has no tensors")
	}
	for _, t := range l.file.Tensors {
		if !l.bound[t.Name] {
			l.fail(fmt.Errorf("tensor %s is no part of the %s network that the file's keys describe", t.Name, l.architecture))
		}
	}
	return l.err
}

func (l *Loader) fail(err error) {
	if l.err == nil {
		l.err = err
	}
}

// Refuse fails the load because of a key's value.
func (l *Loader) Refuse(key, format string, args ...any) {
	l.fail(fmt.Errorf("%s %s", l.key(key), fmt.Sprintf(format, args...)))
}

func (l *Loader) key(key string) string { return l.architecture + "." + key }
func (l *Loader) isSet(key string) bool { return l.file.Metadata.Has(l.key(key)) }

// Size returns a count from 1 to 2^31-1.
func (l *Loader) Size(key string) int {
	size, err := l.file.Metadata.Int(l.key(key))
	if l.fail(err); size < 1 || size > math.MaxInt32 {
		l.Refuse(key, "is %d; it must be from 1 to %d", size, math.MaxInt32)
		return 1
	}
	return int(size)
}

// SizeOr is Size for a key that may be absent.
func (l *Loader) SizeOr(key string, absent int) int {
	if !l.isSet(key) {
		return absent
	}
	return l.Size(key)
}

// Positive returns a number above 0 that fits a float32.
func (l *Loader) Positive(key string) float64 {
	x, err := l.file.Metadata.Float(l.key(key))
	if l.fail(err); !(x > 0 && x <= math.MaxFloat32) {
		l.Refuse(key, "is %v; it must be positive", x)
		return 1
	}
	return x
}

// PositiveOr is Positive for a key that may be absent.
func (l *Loader) PositiveOr(key string, absent float64) float64 {
	if !l.isSet(key) {
		return absent
	}
	return l.Positive(key)
}

func (l *Loader) floatOr(key string, absent float64) float64 {
	if !l.isSet(key) {
		return absent
	}
	x, err := l.file.Metadata.Float(l.key(key))
	l.fail(err)
	return x
}

// TextOr returns a string that may be absent.
func (l *Loader) TextOr(key, absent string) string {
	if !l.isSet(key) {
		return absent
	}
	text, err := l.file.Metadata.String(l.key(key))
	l.fail(err)
	return text
}

// IntsOr returns an array of integers that may be absent.
func (l *Loader) IntsOr(key string, absent []int32) []int32 {
	if !l.isSet(key) {
		return absent
	}
	values, err := l.file.Metadata.Ints(l.key(key))
	l.fail(err)
	return values
}

// RefuseUnlessZero fails the load if a key turns on a feature that the family lacks.
func (l *Loader) RefuseUnlessZero(key, feature string) {
	if x := l.floatOr(key, 0); x != 0 {
		l.Refuse(key, "is %v: %s is not supported", x, feature)
	}
}

// Blocks calls bind with the prefix of each layer's tensors, such as "blk.0.", until the first error.
func (l *Loader) Blocks(bind func(prefix string)) { l.Stack("block_count", "blk", bind) }

// Stack is Blocks for one of several stacks of layers, given the key of its count and its tensors' first name.
func (l *Loader) Stack(key, name string, bind func(prefix string)) {
	for i, count := 0, l.Size(key); i < count && l.err == nil; i++ {
		l.fail(l.ctx.Err())
		bind(fmt.Sprintf("%s.%d.", name, i))
	}
}

// Attention reads the attention.* keys.
func (l *Loader) Attention(width, context int) Attention {
	heads := l.Size("attention.head_count")
	kvHeads := l.SizeOr("attention.head_count_kv", heads)
	if heads%kvHeads != 0 {
		l.Refuse("attention.head_count_kv", "is %d, which doesn't divide the %d heads", kvHeads, heads)
	}
	if width%heads != 0 && !l.isSet("attention.key_length") {
		l.Refuse("attention.head_count", "is %d, which doesn't divide the width of %d", heads, width)
	}
	headDim := l.SizeOr("attention.key_length", width/heads)
	if valueDim := l.SizeOr("attention.value_length", headDim); valueDim != headDim {
		l.Refuse("attention.value_length", "is %d, and keys have %d; they must be equal", valueDim, headDim)
	}
	return Attention{Heads: heads, KV: compute.KVShape{Heads: kvHeads, HeadDim: headDim}, Context: context}
}
