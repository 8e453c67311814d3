package optim_test

import (
	"context"
	"fmt"
	"log"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/compute/optim"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Fit the line y = 2x + 1.
func Example() {
	backend := must(cpu.New(0))
	defer backend.Close()

	g := &compute.Graph{}
	x := compute.Upload(g, backend, "x", []float32{-1, 0, 1, 2}, 4)
	y := compute.Upload(g, backend, "y", []float32{-1, 1, 3, 5}, 4)
	slope, bias := compute.Upload(g, backend, "slope", []float32{0}), compute.Upload(g, backend, "bias", []float32{0})
	loss := x.Mul(slope).Add(bias).Sub(y).Sqr().Mean()

	config := optim.Defaults()
	config.LearningRate, config.WeightDecay, config.Schedule.Steps = 0.1, 0, 200
	optimizer := must(optim.NewAdamW(backend, config, slope, bias))
	update := must(optimizer.Step(compute.Gradients(loss, slope, bias), optim.Scaling{}))

	program := must(backend.Compile(update.Writes...))
	for range 200 {
		if err := program.Run(context.Background()); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("y = %.2fx + %.2f\n", must(slope.At()), must(bias.At()))
	// Output: y = 2.00x + 1.00
}
