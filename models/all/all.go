// Package all registers every model family.
package all

import (
	_ "github.com/godwit/godwit/models/bert"
	_ "github.com/godwit/godwit/models/gemma"
	_ "github.com/godwit/godwit/models/gpt2"
	_ "github.com/godwit/godwit/models/llama"
	_ "github.com/godwit/godwit/models/qwen35"
	_ "github.com/godwit/godwit/models/whisper"
)
