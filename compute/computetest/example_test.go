package computetest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/godwit/godwit/compute/computetest"
	"github.com/godwit/godwit/compute/cpu"
)

func ExampleCase_Check() {
	backend, err := cpu.New(1)
	if err != nil {
		log.Fatal(err)
	}
	defer backend.Close()
	first := computetest.Cases()[0]
	fmt.Println(first.Name, first.Check(context.Background(), backend))
	// Output: add/same shape <nil>
}
