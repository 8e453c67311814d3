package optim

import (
	"errors"
	"fmt"
	"io"

	"github.com/godwit/godwit/compute"
)

// state is F32 variables in buffers of their own.
type state struct{ variables []*compute.Tensor }

func (s *state) add(g *compute.Graph, backend compute.Backend, name string, shape ...compute.Dim) *compute.Tensor {
	v := compute.Upload[float32](g, backend, name, nil, shape...)
	s.variables = append(s.variables, v)
	return v
}

// Save writes the state as bare F32, without the parameters.
func (s *state) Save(w io.Writer) error {
	return s.eachPart(func(b compute.Buffer, offset int, part []byte) error {
		if err := b.Read(offset, part); err != nil {
			return err
		}
		_, err := w.Write(part)
		return err
	})
}

// Load reads as much as Save wrote for parameters of the same shapes. Training then goes on with the same bits.
func (s *state) Load(r io.Reader) error {
	return s.eachPart(func(b compute.Buffer, offset int, part []byte) error {
		if _, err := io.ReadFull(r, part); err != nil {
			return err
		}
		return b.Write(offset, part)
	})
}

func (s *state) eachPart(do func(b compute.Buffer, offset int, part []byte) error) error {
	room := make([]byte, 1<<20)
	for _, v := range s.variables {
		for offset := 0; offset < v.Bytes(); offset += len(room) {
			if err := do(v.Buffer, offset, room[:min(len(room), v.Bytes()-offset)]); err != nil {
				return fmt.Errorf("the optimizer's %s: %w", v, err)
			}
		}
	}
	return nil
}

// Close frees the state. The programs that use it can't run afterwards.
func (s *state) Close() (err error) {
	for _, v := range s.variables {
		if v.Buffer != nil {
			err = errors.Join(err, v.Buffer.Free())
		}
	}
	return err
}
