package quant_test

import (
	"fmt"
	"log"

	"github.com/godwit/godwit/quant"
)

func Example() {
	row := make([]float32, 32)
	copy(row, []float32{1, -0.5, 0.1})

	blocks := make([]byte, quant.Q8_0.RowBytes(len(row)))
	if err := quant.Encode(quant.Q8_0, blocks, row); err != nil {
		log.Fatal(err)
	}
	if err := quant.Decode(quant.Q8_0, row, blocks); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d bytes: %.3f\n", len(blocks), row[:3])
	// Output: 34 bytes: [1.000 -0.504 0.102]
}
