package whisper_test

import (
	"fmt"

	"github.com/godwit/godwit/models/whisper"
)

func ExampleLanguageCode() {
	fmt.Println(whisper.LanguageCode("German"), whisper.LanguageCode("pt-BR"))
	// Output: de pt
}
