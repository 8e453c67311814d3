// Command run is "godwit run" by itself.
package main

import (
	"os"

	"github.com/godwit/godwit/internal/cli"
)

func main() { cli.Main(append([]string{"run"}, os.Args[1:]...)) }
