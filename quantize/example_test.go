package quantize_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/godwit/godwit/quantize"
)

func Example() {
	dir, err := os.MkdirTemp("", "")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	report, err := quantize.File(context.Background(), "../testdata/tiny-llama", filepath.Join(dir, "tiny.gguf"), "Q4_K_M", quantize.Options{})
	if err != nil {
		log.Fatal(err)
	}
	first := report.Fallbacks()[0]
	fmt.Printf("%.1f bits per weight; %s is %s, not %s\n", report.BitsPerWeight, first.Name, first.Type, first.Wanted)
	// Output: 6.5 bits per weight; token_embd.weight is Q8_0, not Q6_K
}
