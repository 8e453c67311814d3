package convert

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/source"
	"github.com/godwit/godwit/quant"
)

// ErrRequantize is wrapped by the error for a source that is already quantized.
var ErrRequantize = errors.New("rounding twice loses more than rounding the original once: " +
	"start from a checkpoint or an F16, BF16 or F32 file, or pass --allow-requantize")

// A Recipe decides the type of each tensor.
type Recipe struct {
	Type FileType
	// Overrides come before the mix. The first that matches counts.
	Overrides []Override
	// Pure gives every matrix the base type, with no mix.
	Pure bool
	// Weighted takes the mix that llama-quantize takes with an imatrix.
	Weighted        bool
	AllowRequantize bool
}

// An Override gives a type to the matrices whose names match.
type Override struct {
	Pattern *regexp.Regexp
	Type    quant.Type
}

// A Step is one tensor to write.
type Step struct {
	Tensor *source.Tensor
	Type   quant.Type
	// Wanted differs from Type where its blocks don't fit the rows.
	Wanted quant.Type
	// Importance is nil, or has a value for each column of each matrix in the tensor.
	Importance []float32

	guess *guess // used without Importance; may be nil
}

// Bytes returns the size of the tensor's data once written.
func (s Step) Bytes() int64 {
	return int64(s.Tensor.Rows()) * int64(s.Type.RowBytes(s.Tensor.RowSize()))
}

// IsSearched reports whether the encoding searches for scales, and so has a use for importance.
func (s Step) IsSearched() bool {
	return s.Type.IsQuantized() && s.Type != quant.Q8_0 && s.Type != s.Tensor.Type && s.Bytes() > 0
}

// A Plan is a GGUF file to write.
type Plan struct {
	Metadata *gguf.Metadata
	Steps    []Step // in the file's order
	Threads  int    // 0 is all that the process may use
}

// NewPlan gives each of src's tensors a type. It reads no tensor data.
func NewPlan(src *source.Source, r Recipe) (*Plan, error) {
	p := &Plan{Metadata: MetadataFor(src.Metadata, r.Type)}
	mix, matched := newMix(src, r.Type, r.Weighted), make([]bool, len(r.Overrides))
	byName := map[string]*source.Tensor{}
	for _, t := range src.Tensors {
		byName[t.Name] = t
	}
	for _, t := range src.Tensors {
		stored, kept := floatType(src, t)
		step := Step{Tensor: t, Type: stored, Wanted: stored}
		if !kept {
			step.Wanted = mix.typeOf(t.Name)
			if r.Pure {
				step.Wanted = r.Type.Base()
			}
			for i, o := range slices.Backward(r.Overrides) {
				if o.Pattern.MatchString(t.Name) {
					step.Wanted, matched[i] = o.Type, true
				}
			}
			step.Type, step.guess = fitting(step.Wanted, t.RowSize()), newGuess(byName, t, t.Name == mix.head)
		}
		if err := step.check(r.AllowRequantize); err != nil {
			return nil, fmt.Errorf("tensor %s: %w", t.Name, err)
		}
		p.Steps = append(p.Steps, step)
	}
	if i := slices.Index(matched, false); i >= 0 {
		return nil, fmt.Errorf("the tensor type pattern %q matches no matrix that can be quantized", r.Overrides[i].Pattern)
	}
	return p, nil
}

func (s Step) check(allowRequantize bool) error {
	from := s.Tensor.Type
	if s.Tensor.Unreadable != nil || from == s.Type {
		return s.Tensor.Unreadable
	}
	if err := cmp.Or(from.CheckDecodable(), s.Type.CheckEncodable()); err != nil {
		return err
	}
	if from.IsQuantized() && !allowRequantize {
		return fmt.Errorf("it is already %s, and %w", from, ErrRequantize)
	}
	return nil
}

// MetadataFor leaves out what describes the source's own files and rounding.
func MetadataFor(from *gguf.Metadata, t FileType) *gguf.Metadata {
	meta := new(gguf.Metadata)
	for _, key := range from.Keys() {
		if !strings.HasPrefix(key, "split.") && !strings.HasPrefix(key, "quantize.") {
			value, _ := from.Get(key)
			meta.Set(key, value)
		}
	}
	meta.Set("general.file_type", gguf.ValueOf(uint32(t)))
	meta.Set("general.quantization_version", gguf.ValueOf(uint32(2)))
	return meta
}
