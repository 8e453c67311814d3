// Command quantize is "godwit quantize" by itself.
package main

import (
	"os"

	"github.com/godwit/godwit/internal/cli"
)

func main() { cli.Main(append([]string{"quantize"}, os.Args[1:]...)) }
