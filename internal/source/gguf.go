package source

import (
	"io"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/fault"
)

// OpenGGUF maps a GGUF file, or the split set that it is a part of, or a file of one of the other formats.
func OpenGGUF(path string, others ...gguf.Format) (*Source, error) {
	file, err := gguf.Open(path, others...)
	if err != nil {
		return nil, err
	}
	s := &Source{Metadata: file.Metadata, File: file, files: []io.Closer{file}}
	for _, t := range file.Tensors {
		tensor := &Tensor{Name: t.Name, Origin: t.Name, Type: t.Type, Shape: t.Shape, mapped: t}
		tensor.read = func(dst []byte, offset int64) error {
			return fault.Guard(func() error {
				copy(dst, t.Data[offset:])
				return nil
			})
		}
		if t.Type.BlockSize() == 0 {
			tensor.Unreadable = t.Type.CheckDecodable()
		}
		s.Tensors = append(s.Tensors, tensor)
	}
	return s, nil
}
