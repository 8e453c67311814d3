package cpu

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/computetest"
	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/quant"
)

func newBackend(t testing.TB, threads int) *Backend {
	b, err := New(threads)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func TestConformance(t *testing.T) {
	for _, set := range kernel.Supported() {
		t.Run(set.Name, func(t *testing.T) {
			t.Setenv("GODWIT_ISA", set.Name)
			computetest.Run(t, newBackend(t, 3))
		})
	}
}

// spoiled is a backend whose results have one wrong value.
type spoiled struct {
	compute.Backend
	compute.Program
	value float32
}

func (s *spoiled) Compile(outputs ...*compute.Tensor) (_ compute.Program, err error) {
	s.Program, err = s.Backend.Compile(outputs...)
	return s, err
}

func (s *spoiled) Read(output *compute.Tensor, offset int, dst []byte) error {
	defer copy(dst, compute.Bytes([]float32{s.value}))
	return s.Program.Read(output, offset, dst)
}

func (s *spoiled) Close() error { return s.Program.Close() }

func TestEveryCaseCatchesOneWrongValue(t *testing.T) {
	b := newBackend(t, 1)
	for i, c := range computetest.Cases() {
		wrong := []float32{1000, float32(math.NaN())}[i%2]
		if err := c.Check(t.Context(), &spoiled{Backend: b, value: wrong}); err == nil || !strings.Contains(err.Error(), "squared error") {
			t.Errorf("%s with %g: got %v", c.Name, wrong, err)
		}
	}
}

func variable[T float32 | int32](t *testing.T, b *Backend, g *compute.Graph, typ quant.Type, values []T, shape ...compute.Dim) *compute.Tensor {
	buffer, err := b.Import(compute.Bytes(values))
	if err != nil {
		t.Fatal(err)
	}
	return g.Variable("v", buffer, typ, shape...)
}

func TestBadRunsAreErrors(t *testing.T) {
	b := newBackend(t, 2)
	attend := func(g *compute.Graph, position, page int32) *compute.Tensor {
		shape := compute.KVShape{Heads: 1, HeadDim: 16}
		buffer, _ := b.Allocate(shape.PageBytes())
		one := func(value int32) *compute.Tensor { return variable(t, b, g, quant.I32, []int32{value}, 1) }
		paging := compute.Paging{Positions: one(position), Tables: one(0), Pages: one(page)}
		return g.Cache("c", buffer, 1, shape).Attend(paging, variable(t, b, g, quant.F32, make([]float32, 16), 1, 1, 16), 1, 64)
	}
	for want, build := range map[string]func(g *compute.Graph, n compute.Dim) *compute.Tensor{
		"outside a buffer of 4": func(g *compute.Graph, n compute.Dim) *compute.Tensor {
			return variable(t, b, g, quant.F32, []float32{1}, n)
		},
		"index 2 is outside": func(g *compute.Graph, n compute.Dim) *compute.Tensor {
			return variable(t, b, g, quant.F32, []float32{1, 2}, 2).Rows(variable(t, b, g, quant.I32, []int32{0, 2}, n))
		},
		"outside its page table": func(g *compute.Graph, _ compute.Dim) *compute.Tensor { return attend(g, 64, 0) },
		"page 1 is outside":      func(g *compute.Graph, _ compute.Dim) *compute.Tensor { return attend(g, 0, 1) },
	} {
		g := &compute.Graph{}
		program, err := b.Compile(build(g, g.Symbol("n", 4)))
		if err != nil {
			t.Fatal(err)
		}
		if err := program.Run(t.Context(), 2); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if program.Run(t.Context(), 5) == nil || program.Run(t.Context()) == nil {
			t.Error("wrong sizes were accepted")
		}
	}
}

func TestAProgramFollowsItsBuffers(t *testing.T) {
	b, g := newBackend(t, 1), &compute.Graph{}
	buffer, _ := b.Allocate(4)
	out := g.Variable("x", buffer, quant.F32, 1).Scale(2)
	program, err := b.Compile(out)
	if err != nil {
		t.Fatal(err)
	}
	got := []float32{0}
	err = errors.Join(program.Run(t.Context()), buffer.Grow(1<<20), buffer.Write(0, compute.Bytes([]float32{21})),
		program.Run(t.Context()), program.Read(out, 0, compute.Bytes(got)))
	if err != nil || got[0] != 42 {
		t.Fatalf("after Grow: got %v, %v", got, err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := program.Run(cancelled); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled run gave %v", err)
	}
	if buffer.Free() != nil || program.Run(t.Context()) == nil {
		t.Error("a run read a freed buffer")
	}
	if b.Close() != nil || !errors.Is(program.Run(t.Context()), errProgramClosed) || program.Read(out, 0, compute.Bytes(got)) == nil {
		t.Error("a program outlived its backend")
	}
}

func ExampleNew() {
	_, err := New(-1)
	fmt.Println(err)
	// Output: threads is -1, outside 1 to 512
}
