// Package qwen35 is Qwen3.5 and its successors without experts, for text. Importing it registers it.
package qwen35

import "github.com/godwit/godwit/models"

func init() {
	checkpoint := models.Checkpoint{ModelTypes: []string{"qwen3_5", "qwen3_5_text"}, Convert: convert}
	models.Register(models.Family{Architecture: "qwen35", Load: load, Checkpoint: checkpoint})
}
