// Package llama is the Llama and Mistral family. Importing it registers it.
package llama

import "github.com/godwit/godwit/models"

func init() {
	models.Register(models.Family{Architecture: "llama", Load: load, Checkpoint: checkpoint})
}
