package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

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
	l.fail(err)
	return l.checkedSize(key, size)
}

func (l *Loader) checkedSize(key string, size int64) int {
	if size < 1 || size > math.MaxInt32 {
		l.Refuse(key, "is %d; it must be from 1 to %d", size, math.MaxInt32)
		return 1
	}
	return int(size)
}

// LayerSize is Size for a key that may have a value for each layer.
func (l *Loader) LayerSize(key string, layer int) int {
	if sizes, err := l.file.Metadata.Ints(l.key(key)); err == nil {
		return l.checkedSize(key, int64(forLayer(l, key, sizes, layer)))
	}
	return l.Size(key)
}

// InPattern reads a key that is either a flag for each layer, or a period, in which all layers but the last are set.
func (l *Loader) InPattern(key string, layer, absentPeriod int) bool {
	if flags, err := l.file.Metadata.Bools(l.key(key)); err == nil {
		return forLayer(l, key, flags, layer)
	}
	return (layer+1)%l.SizeOr(key, absentPeriod) != 0
}

func forLayer[T int32 | bool](l *Loader, key string, values []T, layer int) (value T) {
	if layer >= len(values) {
		l.Refuse(key, "has %d values, and there are more layers", len(values))
		return value
	}
	return values[layer]
}

// Count is Size for a key that may be 0 or absent.
func (l *Loader) Count(key string) int {
	if l.floatOr(key, 0) == 0 {
		return 0
	}
	return l.Size(key)
}

// Limit is Positive for a key that may be 0 or absent.
func (l *Loader) Limit(key string) float32 {
	if l.floatOr(key, 0) == 0 {
		return 0
	}
	return float32(l.Positive(key))
}

// FlagOr returns a bool that may be absent.
func (l *Loader) FlagOr(key string, absent bool) bool {
	if !l.isSet(key) {
		return absent
	}
	flag, err := l.file.Metadata.Bool(l.key(key))
	l.fail(err)
	return flag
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

// Skip leaves out the tensors whose names start with a prefix.
func (l *Loader) Skip(prefix string) {
	for _, t := range l.file.Tensors {
		if strings.HasPrefix(t.Name, prefix) {
			l.bound[t.Name] = true
		}
	}
}
