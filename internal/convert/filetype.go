package convert

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/godwit/godwit/quant"
)

// A FileType is one of llama-quantize's mixes of tensor types. Its values are those of general.file_type.
type FileType uint32

// The file types that can be written.
const (
	F32    FileType = 0
	F16    FileType = 1
	Q4_0   FileType = 2
	Q4_1   FileType = 3
	Q8_0   FileType = 7
	Q5_0   FileType = 8
	Q5_1   FileType = 9
	Q4_K_S FileType = 14
	Q4_K_M FileType = 15
	Q5_K_S FileType = 16
	Q5_K_M FileType = 17
	Q6_K   FileType = 18
	IQ4_NL FileType = 25
	IQ4_XS FileType = 30
	BF16   FileType = 32
)

var fileTypes = [...]struct {
	name string
	base quant.Type
}{
	F32: {"F32", quant.F32}, F16: {"F16", quant.F16}, BF16: {"BF16", quant.BF16}, Q8_0: {"Q8_0", quant.Q8_0},
	Q4_0: {"Q4_0", quant.Q4_0}, Q4_1: {"Q4_1", quant.Q4_1}, Q5_0: {"Q5_0", quant.Q5_0}, Q5_1: {"Q5_1", quant.Q5_1},
	Q4_K_S: {"Q4_K_S", quant.Q4_K}, Q4_K_M: {"Q4_K_M", quant.Q4_K},
	Q5_K_S: {"Q5_K_S", quant.Q5_K}, Q5_K_M: {"Q5_K_M", quant.Q5_K}, Q6_K: {"Q6_K", quant.Q6_K},
	IQ4_NL: {"IQ4_NL", quant.IQ4_NL}, IQ4_XS: {"IQ4_XS", quant.IQ4_XS},
}

func (t FileType) String() string { return fileTypes[t].name }

// Base returns the type of most matrices in the file.
func (t FileType) Base() quant.Type { return fileTypes[t].base }

// typeAliases are other spellings, in file names and from users.
var typeAliases = map[string]string{"FP16": "F16", "FP32": "F32", "Q3_K": "Q3_K_M", "Q4_K": "Q4_K_M", "Q5_K": "Q5_K_M"}

// CanonicalType returns the usual spelling of a file type's name.
func CanonicalType(name string) string {
	name = strings.ToUpper(name)
	return cmp.Or(typeAliases[name], name)
}

// FileTypeNames lists the file types that can be written.
func FileTypeNames() (names []string) {
	for _, t := range fileTypes {
		if t.name != "" {
			names = append(names, t.name)
		}
	}
	return names
}

// ParseFileType returns the file type with the given name, in any case.
func ParseFileType(name string) (FileType, error) {
	for id, t := range fileTypes {
		if t.name != "" && t.name == CanonicalType(name) {
			return FileType(id), nil
		}
	}
	return 0, fmt.Errorf("a model can't be converted to %q (supported: %s)", name, strings.Join(FileTypeNames(), ", "))
}
