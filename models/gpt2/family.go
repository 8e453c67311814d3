// Package gpt2 is the GPT-2 family. Importing it registers it.
package gpt2

import "github.com/godwit/godwit/models"

func init() {
	models.Register(models.Family{Architecture: "gpt2", Load: load, Checkpoint: checkpoint})
}
