package sampler_test

import (
	"fmt"
	"log"

	"github.com/godwit/godwit/sampler"
)

func Example() {
	logits := []float32{0.5, 3, -1, 2.5}
	config := sampler.Default()
	config.Temperature = 0
	config.PresencePenalty = 1
	s, err := sampler.New(config, len(logits))
	if err != nil {
		log.Fatal(err)
	}
	var history []int32
	for position := range 3 {
		id, err := s.Sample(logits, history, position, nil)
		if err != nil {
			log.Fatal(err)
		}
		history = append(history, id)
	}
	fmt.Println(history)
	// Output: [1 3 1]
}

func ExampleTopLogProbs() {
	top, err := sampler.TopLogProbs([]float32{0, 2, 1}, 2)
	if err != nil {
		log.Fatal(err)
	}
	for _, token := range top {
		fmt.Printf("%d %.3f\n", token.ID, token.LogProb)
	}
	// Output:
	// 1 -0.408
	// 2 -1.408
}
