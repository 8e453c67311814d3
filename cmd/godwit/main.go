// Command godwit runs, fetches and measures GGUF models.
package main

import (
	"os"

	"github.com/godwit/godwit/internal/cli"
)

func main() { cli.Main(os.Args[1:]) }
