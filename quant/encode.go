package quant

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/godwit/godwit/internal/kernel"
)

// Encode stores src in dst, which must be exactly t.RowBytes(len(src)) long. The bytes are the
// same on every CPU. For F32, F16, BF16 and Q8_0 they are those of ggml's reference code; for
// the other types each group's scale is searched for. Many rows at once encode faster than one.
//
// The float types keep NaN and Inf, and overflow to Inf. For the others a value that
// [Type.CheckRange] refuses is an error.
func Encode(t Type, dst []byte, src []float32) error { return EncodeWith(t, dst, src, Weighting{}) }

// A Weighting says whose errors matter most when scales are searched for.
type Weighting struct {
	// Importance has a weight for each column's squared error, such as the mean square of its
	// input. It repeats for each row. Only ratios within a group count, and nil makes all equal.
	Importance []float32
	// Plain counts nothing else. By default a group's large values count for more, since models suffer more from their errors.
	Plain bool
}

// EncodeWith is [Encode] with a weighting, which the float types and Q8_0 have no use for.
func EncodeWith(t Type, dst []byte, src []float32, w Weighting) error {
	if err := t.CheckEncodable(); err != nil {
		return err
	}
	if err := t.checkSizes(len(src), len(dst)); err != nil {
		return err
	}
	if t.IsQuantized() {
		if err := errors.Join(t.CheckRange(src), w.check(len(src))); err != nil {
			return err
		}
	}
	kernel.Default().Encode(kernel.Format(t), dst, src, w.Importance, w.Plain)
	return nil
}

func (w Weighting) check(values int) error {
	columns := len(w.Importance)
	if columns > 0 && values%columns != 0 {
		return fmt.Errorf("%d values are not whole rows of the importance's %d columns", values, columns)
	}
	if i := slices.IndexFunc(w.Importance, func(x float32) bool { return !(x >= 0 && x <= math.MaxFloat32) }); i >= 0 {
		return fmt.Errorf("the importance of column %d is %v; it must be finite and not negative", i, w.Importance[i])
	}
	return nil
}

// A RangeError reports a value that is not finite, or that would not be once stored.
type RangeError struct {
	Type  Type
	Index int
	Value float32
}

func (e *RangeError) Error() string {
	if x := float64(e.Value); math.IsNaN(x) || math.IsInf(x, 0) {
		return fmt.Sprintf("it holds %v", x)
	}
	return fmt.Sprintf("it holds %v, which is too large for %s", e.Value, e.Type)
}

// CheckRange returns a [RangeError] for the first value that the type can't store as a finite one.
// The limit is 65,504 for F16 and the block types, and 127 times that for Q8_0.
func (t Type) CheckRange(values []float32) error {
	limit := kernel.Format(t).Limit()
	if kernel.Default().Largest(values) <= limit {
		return nil
	}
	i := slices.IndexFunc(values, func(x float32) bool { return !(x >= -limit && x <= limit) })
	return &RangeError{t, i, values[i]}
}

// CheckEncodable returns nil if [Encode] writes the type. Otherwise its error names those that it does.
func (t Type) CheckEncodable() error {
	if t.isEncodable() {
		return nil
	}
	return fmt.Errorf("can't encode tensor type %s (supported: %s)", t, namesOf(Type.isEncodable))
}

func (t Type) isEncodable() bool { return kernel.Format(t).CanEncode() }
