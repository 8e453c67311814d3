package split_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/compute/split"
	"github.com/godwit/godwit/quant"
)

func Example() {
	device, err1 := cpu.New(1) // in place of a GPU
	host, err2 := cpu.New(1)
	if err := errors.Join(err1, err2); err != nil {
		log.Fatal(err)
	}
	places := map[string]split.Side{"x": split.Either, "first": split.Device, "second": split.Host}
	backend := split.New(device, host, func(v *compute.Tensor) split.Side { return places[v.Name] })
	defer backend.Close()

	g := &compute.Graph{}
	number := func(name string, value float32) *compute.Tensor {
		buffer, err := backend.Import(compute.Bytes([]float32{value}))
		if err != nil {
			log.Fatal(err)
		}
		return g.Variable(name, buffer, quant.F32, 1, 1)
	}
	y := number("x", 2).MatMul(number("first", 3)).MatMul(number("second", 7))
	program, err := backend.Compile(y)
	if err != nil {
		log.Fatal(err)
	}
	got := make([]float32, 1)
	if err := errors.Join(program.Run(context.Background()), program.Read(y, 0, compute.Bytes(got))); err != nil {
		log.Fatal(err)
	}
	onDevice, onHost := backend.Nodes()
	fmt.Println(got, onDevice, onHost)
	// Output: [42] 1 1
}
