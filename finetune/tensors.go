package finetune

import (
	"cmp"
	"context"
	"io"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/atomicfile"
	"github.com/godwit/godwit/internal/fault"
)

func headerOf(variable *compute.Tensor) *gguf.Tensor {
	t := &gguf.Tensor{Name: variable.Name, Type: variable.Type}
	for _, size := range variable.Shape {
		t.Shape = append(t.Shape, int(size))
	}
	return t
}

// writeGGUF replaces a file with the parameters, and then with other tensors, whose bytes rest writes.
func writeGGUF(ctx context.Context, path string, meta *gguf.Metadata, parameters []*compute.Tensor, others []*gguf.Tensor, rest func(io.Writer) error) error {
	var headers []*gguf.Tensor
	for _, p := range parameters {
		headers = append(headers, headerOf(p))
	}
	return atomicfile.Write(ctx, path, func(file io.Writer) error {
		out, err := gguf.NewWriter(file, meta, append(headers, others...))
		if err != nil {
			return err
		}
		staged := make([]byte, 4<<20)
		for _, p := range parameters {
			for offset := 0; offset < p.Bytes(); offset += len(staged) {
				piece := staged[:min(len(staged), p.Bytes()-offset)]
				if err := p.Buffer.Read(offset, piece); err != nil {
					return err
				}
				if _, err := out.Write(piece); err != nil {
					return err
				}
			}
		}
		return cmp.Or(fault.Guard(func() error { return rest(out) }), out.Close())
	})
}
