// Package quant reads and writes ggml's tensor types: floats, and blocks of
// small integer codes that share a scale. It knows no file and no graph.
package quant

import (
	"fmt"
	"strings"

	"github.com/godwit/godwit/internal/kernel"
)

// Type is the storage type of a tensor. Its values are ggml's type ids.
type Type uint32

// The types that ggml defines. The ids left out were removed from it.
const (
	F32     Type = 0
	F16     Type = 1
	Q4_0    Type = 2
	Q4_1    Type = 3
	Q5_0    Type = 6
	Q5_1    Type = 7
	Q8_0    Type = 8
	Q8_1    Type = 9
	Q2_K    Type = 10
	Q3_K    Type = 11
	Q4_K    Type = 12
	Q5_K    Type = 13
	Q6_K    Type = 14
	Q8_K    Type = 15
	IQ2_XXS Type = 16
	IQ2_XS  Type = 17
	IQ3_XXS Type = 18
	IQ1_S   Type = 19
	IQ4_NL  Type = 20
	IQ3_S   Type = 21
	IQ2_S   Type = 22
	IQ4_XS  Type = 23
	I8      Type = 24
	I16     Type = 25
	I32     Type = 26
	I64     Type = 27
	F64     Type = 28
	IQ1_M   Type = 29
	BF16    Type = 30
	TQ1_0   Type = 34
	TQ2_0   Type = 35
	MXFP4   Type = 39
	NVFP4   Type = 40
	Q1_0    Type = 41
	Q2_0    Type = 42
)

type format struct {
	name   string
	values int // in a block
	bytes  int // of a block
}

var formats = [...]format{
	F32:     {"F32", 1, 4},
	F16:     {"F16", 1, 2},
	BF16:    {"BF16", 1, 2},
	Q4_0:    {"Q4_0", 32, 18},
	Q4_1:    {"Q4_1", 32, 20},
	Q5_0:    {"Q5_0", 32, 22},
	Q5_1:    {"Q5_1", 32, 24},
	Q8_0:    {"Q8_0", 32, 34},
	Q2_K:    {"Q2_K", 256, 84},
	Q3_K:    {"Q3_K", 256, 110},
	Q4_K:    {"Q4_K", 256, 144},
	Q5_K:    {"Q5_K", 256, 176},
	Q6_K:    {"Q6_K", 256, 210},
	IQ4_NL:  {"IQ4_NL", 32, 18},
	IQ4_XS:  {"IQ4_XS", 256, 136},
	Q8_1:    {"Q8_1", 32, 36},
	Q8_K:    {"Q8_K", 256, 292},
	IQ2_XXS: {"IQ2_XXS", 256, 66},
	IQ2_XS:  {"IQ2_XS", 256, 74},
	IQ3_XXS: {"IQ3_XXS", 256, 98},
	IQ1_S:   {"IQ1_S", 256, 50},
	IQ3_S:   {"IQ3_S", 256, 110},
	IQ2_S:   {"IQ2_S", 256, 82},
	IQ1_M:   {"IQ1_M", 256, 56},
	TQ1_0:   {"TQ1_0", 256, 54},
	TQ2_0:   {"TQ2_0", 256, 66},
	MXFP4:   {"MXFP4", 32, 17},
	NVFP4:   {"NVFP4", 64, 36},
	Q1_0:    {"Q1_0", 128, 18},
	Q2_0:    {"Q2_0", 64, 18},
	I8:      {"I8", 1, 1},
	I16:     {"I16", 1, 2},
	I32:     {"I32", 1, 4},
	I64:     {"I64", 1, 8},
	F64:     {"F64", 1, 8},
}

// removed names the ids that ggml dropped, so that an old file gets a useful error.
var removed = map[Type]string{
	4: "Q4_2", 5: "Q4_3",
	31: "Q4_0_4_4", 32: "Q4_0_4_8", 33: "Q4_0_8_8",
	36: "IQ4_NL_4_4", 37: "IQ4_NL_4_8", 38: "IQ4_NL_8_8",
}

func (t Type) format() format {
	if t >= Type(len(formats)) {
		return format{}
	}
	return formats[t]
}

// String returns the type's name, such as "Q4_K", or "type(142)" for an unknown id.
func (t Type) String() string {
	if name := t.format().name; name != "" {
		return name
	}
	if name, ok := removed[t]; ok {
		return name
	}
	return fmt.Sprintf("type(%d)", uint32(t))
}

// BlockSize returns the number of values in a block: 1 for floats and
// integers, and 0 for an unknown or removed id.
func (t Type) BlockSize() int { return t.format().values }

// BlockBytes returns the size of a block, or 0 for an unknown or removed id.
func (t Type) BlockBytes() int { return t.format().bytes }

// RowBytes returns the size of the given number of values, which must be whole
// blocks. It is 0 for an unknown or removed id.
func (t Type) RowBytes(values int) int {
	f := t.format()
	if f.values == 0 {
		return 0
	}
	return values / f.values * f.bytes
}

// IsQuantized reports whether the type stores its values in blocks.
func (t Type) IsQuantized() bool { return t.format().values > 1 }

// CheckDecodable returns nil if [Decode] reads the type. Otherwise its error
// names the type and those that are supported.
func (t Type) CheckDecodable() error {
	if t.isDecodable() {
		return nil
	}
	reason := "is not supported"
	if _, ok := removed[t]; ok {
		reason = "was removed from ggml and is not supported"
	}
	return fmt.Errorf("tensor type %s %s (supported: %s)", t, reason, namesOf(Type.isDecodable))
}

func (t Type) isDecodable() bool { return kernel.Format(t).Layout().Name != "" }

func namesOf(wanted func(Type) bool) string {
	var names []string
	for id, f := range formats {
		if wanted(Type(id)) {
			names = append(names, f.name)
		}
	}
	return strings.Join(names, ", ")
}

// ParseType returns the type with the given name, in any case.
func ParseType(name string) (Type, error) {
	for id, f := range formats {
		if f.name != "" && strings.EqualFold(f.name, name) {
			return Type(id), nil
		}
	}
	return 0, fmt.Errorf("unknown tensor type %q (supported: %s)", name, namesOf(Type.isDecodable))
}

// checkSizes makes sure that a run of values and a run of bytes are the same whole blocks.
func (t Type) checkSizes(values, bytes int) error {
	if values%t.BlockSize() != 0 {
		return fmt.Errorf("%d values are not whole %s blocks of %d", values, t, t.BlockSize())
	}
	if want := t.RowBytes(values); bytes != want {
		return fmt.Errorf("%d %s values take %d bytes, not %d", values, t, want, bytes)
	}
	return nil
}

// GroupSize returns the number of values that share a scale, or 0 if t is not a decodable block type.
func (t Type) GroupSize() int {
	if !t.IsQuantized() {
		return 0
	}
	return kernel.Format(t).Layout().GroupValues
}
