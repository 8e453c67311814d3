package compute_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/quant"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	backend := must(cpu.New(0))
	defer backend.Close()

	var g compute.Graph
	rows := g.Symbol("rows", 100)
	x := g.Variable("x", must(backend.Import(compute.Bytes([]float32{1, 2, 3, 4}))), quant.F32, rows, 2)
	w := g.Variable("w", must(backend.Import(compute.Bytes([]float32{1, 0, 1, 1, 0, 10}))), quant.F32, 3, 2)
	y := x.MatMul(w).Scale(2) // [rows, 3]

	program := must(backend.Compile(y))
	if err := program.Run(context.Background(), 2); err != nil {
		log.Fatal(err)
	}
	result := make([]float32, 2*3)
	if err := program.Read(y, 0, compute.Bytes(result)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(result)
	// Output: [2 6 40 6 14 80]
}

func ExampleGradients() {
	backend := must(cpu.New(0))
	defer backend.Close()

	g := &compute.Graph{}
	x := compute.Upload(g, backend, "x", []float32{1, 2, 3}, 3)
	gradient := compute.Gradients(x.Sqr().Sum(), x)[0]

	program, values := must(backend.Compile(gradient)), make([]float32, 3)
	if err := errors.Join(program.Run(context.Background()), program.Read(gradient, 0, compute.Bytes(values))); err != nil {
		log.Fatal(err)
	}
	fmt.Println(values)
	// Output: [2 4 6]
}
