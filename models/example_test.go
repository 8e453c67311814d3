package models_test

import (
	"fmt"

	"github.com/godwit/godwit/models"
	_ "github.com/godwit/godwit/models/all"
)

func ExampleFind() {
	family, err := models.Find("llama")
	fmt.Println(family.Checkpoint.ModelTypes, err)
	// Output: [llama mistral] <nil>
}
