package tokenizer_test

import (
	"fmt"
	"log"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/tokenizer"
)

func Example() {
	var meta gguf.Metadata // usually the Metadata of a gguf.File
	meta.Set("tokenizer.ggml.model", gguf.ValueOf("gpt2"))
	meta.Set("tokenizer.ggml.pre", gguf.ValueOf("gpt-2"))
	meta.Set("tokenizer.ggml.tokens", gguf.ArrayOf([]string{"h", "i", "hi", "<", ">", "<i>"}))
	meta.Set("tokenizer.ggml.token_type", gguf.ArrayOf([]int32{1, 1, 1, 1, 1, 3})) // 3: a control token
	meta.Set("tokenizer.ggml.merges", gguf.ArrayOf([]string{"h i"}))
	tok, err := tokenizer.New(&meta)
	if err != nil {
		log.Fatal(err)
	}

	ids := tok.EncodePrompt([]tokenizer.Span{{Text: "<i>", Trusted: true}, {Text: "hi<i>"}})
	text, err := tok.Decode(ids)
	fmt.Println(ids, text, err)
	// Output: [5 2 3 1 4] hi<i> <nil>
}
