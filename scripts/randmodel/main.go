// Randmodel writes a GGUF file of F16 weights with the shapes of a real model and seeded random
// values, for checks and timings on a machine that can't download one.
//
//	randmodel NAME OUT
package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/quant"
)

func main() {
	if len(os.Args) != 3 || designs[os.Args[1]] == nil {
		fmt.Fprintf(os.Stderr, "usage: randmodel %s OUT\n", strings.Join(slices.Sorted(maps.Keys(designs)), "|"))
		os.Exit(2)
	}
	if err := create(os.Args[2], designs[os.Args[1]]()); err != nil {
		fmt.Fprintln(os.Stderr, "randmodel:", err)
		os.Exit(1)
	}
}

func create(path string, m *model) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(file, 1<<20)
	if err := errors.Join(m.write(buffered), buffered.Flush(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func (m *model) write(out io.Writer) error {
	w, err := gguf.NewWriter(out, m.metadata, m.tensors)
	if err != nil {
		return err
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for _, t := range m.tensors {
		if err := writeTensor(w, t, rng); err != nil {
			return err
		}
	}
	return w.Close()
}

// writeTensor keeps activations near 1 through the layers: a matrix's variance is one over its inputs,
// a norm's weight is near 1, and a bias near 0.
func writeTensor(w io.Writer, t *gguf.Tensor, rng *rand.Rand) error {
	rows, length := t.Shape[0], 1
	for _, size := range t.Shape[1:] {
		length *= size
	}
	mean, spread := float32(0), float32(math.Sqrt(3/float64(length)))
	if len(t.Shape) == 1 {
		rows, length, spread = 1, rows, 0.1
	}
	if strings.HasSuffix(t.Name, "norm.weight") {
		mean = 1
	}
	row, data := make([]float32, length), make([]byte, t.Type.RowBytes(length))
	for range rows {
		for i := range row {
			row[i] = mean + spread*(2*rng.Float32()-1)
		}
		if err := quant.Encode(t.Type, data, row); err != nil {
			return err
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	return nil
}
