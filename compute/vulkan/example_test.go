package vulkan_test

import (
	"context"
	"fmt"
	"log"

	"github.com/godwit/godwit"
	_ "github.com/godwit/godwit/compute/vulkan"
)

// With the package imported, a model opens on the best GPU, or on the CPU if there is none.
// godwit.Device("vulkan") would make the lack of one an error.
func Example() {
	ctx := context.Background()
	model, err := godwit.Open(ctx, "../../testdata/tiny-llama")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = model.Close() }()

	result, err := godwit.Collect(model.Generate(ctx, "Once upon a time", godwit.MaxTokens(4), godwit.Temperature(0)))
	fmt.Println(len(result.Tokens), err)
	// Output: 4 <nil>
}
