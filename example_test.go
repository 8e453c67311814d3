package godwit_test

import (
	"context"
	"fmt"
	"log"

	"github.com/godwit/godwit"
)

func Example() {
	ctx := context.Background()
	model, err := godwit.Open(ctx, "hf:HuggingFaceTB/SmolLM2-360M-Instruct")
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	for piece, err := range model.Generate(ctx, "Once upon a time", godwit.MaxTokens(64), godwit.Temperature(0)) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(piece.Text)
	}
}

func ExampleModel_Chat() {
	ctx := context.Background()
	model, err := godwit.Open(ctx, "testdata/tiny-llama") // random weights
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	messages := []godwit.Message{{Role: "user", Content: "Why is the sky blue?"}}
	reply, err := godwit.Collect(model.Chat(ctx, messages, godwit.MaxTokens(8), godwit.Temperature(0)))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(reply.Tokens), reply.Finish)
	// Output: 8 length
}
