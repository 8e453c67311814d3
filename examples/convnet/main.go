// Command convnet trains a small convolutional network with package compute alone.
// It learns which way a short stroke points in a noisy image.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/compute/optim"
)

const side, classes, batch, steps = 12, 4, 32, 300

var rng = rand.New(rand.NewPCG(1, 2))

func main() {
	backend, err := cpu.New(0)
	if err == nil {
		err = errors.Join(train(context.Background(), backend, os.Stdout), backend.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func train(ctx context.Context, backend compute.Backend, out io.Writer) error {
	g := &compute.Graph{}
	var parameters []*compute.Tensor
	parameter := func(spread float64, shape ...compute.Dim) *compute.Tensor {
		count := 1
		for _, d := range shape {
			count *= int(d)
		}
		parameters = append(parameters, compute.Upload(g, backend, "", noise(count, spread), shape...))
		return parameters[len(parameters)-1]
	}
	layer := func(x *compute.Tensor, channels compute.Dim) *compute.Tensor {
		kernel := parameter(math.Sqrt(2/float64(9*x.Shape[3])), channels, x.Shape[3], 3, 3)
		return x.Conv2D(kernel, compute.Window{Padding: [2]int{1, 1}}).Add(parameter(0, channels)).ReLU()
	}

	images := compute.Upload[float32](g, backend, "images", nil, batch, side, side, 1)
	labels := compute.Upload[int32](g, backend, "labels", nil, batch)
	x := layer(images, 16).MaxPool2D(compute.Window{Size: [2]int{2, 2}})
	x = layer(x, 32).AveragePool2D(compute.Window{Size: [2]int{side / 2, side / 2}})
	logits := x.Reshape(batch, 32).MatMul(parameter(0.1, classes, 32))
	loss, guesses := logits.CrossEntropy(labels).Mean(), logits.Argmax()

	config := optim.Defaults()
	config.LearningRate, config.Schedule = 0.02, optim.Schedule{Warmup: 10, Steps: steps}
	optimizer, err := optim.NewAdamW(backend, config, parameters...)
	if err != nil {
		return err
	}
	update, err := optimizer.Step(compute.Gradients(loss, parameters...), optim.Scaling{})
	if err != nil {
		return err
	}
	program, err := backend.Compile(append(update.Writes, loss, guesses)...)
	if err != nil {
		return err
	}

	// Every batch is new, so the guesses are for images that the network has not seen.
	value, guessed, right := make([]float32, 1), make([]int32, batch), 0
	for step := 1; step <= steps && err == nil; step++ {
		pixels, truth := strokes()
		err = errors.Join(images.Buffer.Write(0, compute.Bytes(pixels)), labels.Buffer.Write(0, compute.Bytes(truth)), program.Run(ctx),
			program.Read(loss, 0, compute.Bytes(value)), program.Read(guesses, 0, compute.Bytes(guessed)))
		for i := range truth {
			if guessed[i] == truth[i] {
				right++
			}
		}
		if err == nil && step%50 == 0 {
			_, err = fmt.Fprintf(out, "step %d: loss %.3f, %d%% right\n", step, value[0], 100*right/(50*batch))
			right = 0
		}
	}
	return err
}

func noise(count int, spread float64) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(rng.NormFloat64() * spread)
	}
	return values
}

// strokes returns a batch of images, and which way the stroke in each points: across, down or along a diagonal.
func strokes() (pixels []float32, labels []int32) {
	for range batch {
		image, label := noise(side*side, 0.2), rng.IntN(classes)
		centre := (2+rng.IntN(side-4))*side + 2 + rng.IntN(side-4)
		for i := -2; i <= 2; i++ {
			image[centre+i*[classes]int{1, side, side + 1, side - 1}[label]]++
		}
		pixels, labels = append(pixels, image...), append(labels, int32(label))
	}
	return pixels, labels
}
