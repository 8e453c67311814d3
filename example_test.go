package godwit_test

import (
	"context"
	"fmt"
	"log"
	"os"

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

func ExampleModel_Transcribe() {
	ctx := context.Background()
	model, err := godwit.Open(ctx, "hf:openai/whisper-base")
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	audio, err := os.Open("call.wav")
	if err != nil {
		log.Fatal(err)
	}
	defer audio.Close()

	call, err := model.Transcribe(ctx, audio, godwit.SplitChannels(), godwit.WordTimes())
	if err != nil {
		log.Fatal(err)
	}
	if err := call.WriteSRT(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func ExampleModel_TranscribeSamples() {
	ctx := context.Background()
	model, err := godwit.Open(ctx, "testdata/tiny-whisper") // random weights
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	silence := make([]float32, 60*44100)
	transcript, err := model.TranscribeSamples(ctx, silence, 44100, godwit.Language("es"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Info().Kind, len(transcript.Segments))
	// Output: speech 0
}
