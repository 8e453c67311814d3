// Package whisper is the Whisper family of speech models. Importing it registers it, with its
// Hugging Face checkpoints and whisper.cpp's .bin files.
package whisper

import (
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/models"
)

// Architecture is the value of general.architecture in the family's files.
const Architecture = "whisper"

func init() {
	models.Register(models.Family{
		Architecture: Architecture, Load: load, Checkpoint: checkpoint,
		Formats: []gguf.Format{{Matches: isBin, Parse: parseBin}},
	})
}
