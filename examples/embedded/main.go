// Embedded carries its model inside the binary. The model.gguf beside it has random weights; put a real one there first:
//
//	go generate ./examples/embedded
//	go run ./examples/embedded Why is the sky blue?
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/godwit/godwit"
)

//go:generate go run ../../cmd/quantize --force hf:HuggingFaceTB/SmolLM2-135M-Instruct model.gguf Q8_0

// The weights are used where they lie in the binary, with no copy.
//
//go:embed model.gguf
var weights []byte

func main() {
	reply, err := answer(context.Background(), strings.Join(os.Args[1:], " "))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply.Text)
}

func answer(ctx context.Context, question string) (godwit.Result, error) {
	model, err := godwit.OpenBytes(ctx, weights)
	if err != nil {
		return godwit.Result{}, err
	}
	reply, err := godwit.Collect(model.Chat(ctx, []godwit.Message{{Role: "user", Content: question}}, godwit.MaxTokens(128), godwit.Temperature(0)))
	return reply, errors.Join(err, model.Close())
}
