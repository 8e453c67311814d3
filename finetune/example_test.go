package finetune_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/finetune"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Teach a tiny model of random weights one answer.
func Example() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "finetune"))
	defer os.RemoveAll(dir)
	base := must(godwit.Fetch(ctx, "../testdata/tiny-llama", godwit.CacheDir(dir)))

	const data = `{"messages": [{"role": "user", "content": "Who flies far?"}, {"role": "assistant", "content": "The godwit."}]}`
	examples := must(finetune.ReadData(strings.NewReader(data), "chats.jsonl"))
	adapter := filepath.Join(dir, "adapter.gguf")
	must(finetune.Train(ctx, base, adapter, examples, finetune.Options{Steps: 60, LearningRate: 0.01}))

	model := must(godwit.Open(ctx, base, godwit.LoRA(adapter)))
	defer model.Close()
	fmt.Println(must(godwit.Collect(model.Chat(ctx, examples[0].Messages[:1], godwit.Temperature(0)))).Text)
	// Output: The godwit.
}
