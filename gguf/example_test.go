package gguf_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/quant"
)

func ExampleOpen() {
	file, err := gguf.Open("testdata/values.gguf")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = file.Close() }()

	for _, t := range file.Tensors {
		fmt.Println(t.Name, t.Type, t.Shape, len(t.Data))
	}
	// Output:
	// matrix F32 [2 3] 24
	// blocks Q8_0 [2 32] 68
	// four F16 [1 2 3 8] 96
}

func ExampleWriter() {
	var meta gguf.Metadata
	meta.Set("general.name", gguf.ValueOf("example"))

	var out bytes.Buffer
	w, err := gguf.NewWriter(&out, &meta, []*gguf.Tensor{{Name: "codes", Type: quant.I8, Shape: []int{3}}})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := w.Write([]byte{1, 2, 3}); err != nil {
		log.Fatal(err)
	}
	if err := w.Close(); err != nil {
		log.Fatal(err)
	}

	file, err := gguf.FromBytes(out.Bytes())
	if err != nil {
		log.Fatal(err)
	}
	name, _ := file.Metadata.String("general.name")
	fmt.Printf("%s %v\n", name, file.Tensors[0].Data)
	// Output: example [1 2 3]
}
