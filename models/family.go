// Package models holds what the model families share: their registry, the binding of weights, the
// common layers and the forward pass. A family's own package has its network and nothing else.
package models

import (
	"fmt"
	"slices"
	"strings"

	"github.com/godwit/godwit/gguf"
)

// A Family is one network architecture.
type Family struct {
	// Architecture is the value of general.architecture in its GGUF files.
	Architecture string
	// Load binds a network to a file. It needs no error of its own: the loader keeps the first.
	Load func(*Loader) Network
	// Checkpoint says how its Hugging Face checkpoints become GGUF.
	Checkpoint Checkpoint
	// Formats are containers other than GGUF that its files come in.
	Formats []gguf.Format
}

var families []Family

// Register adds a family. Call it from an init function.
func Register(f Family) { families = append(families, f) }

// Families returns the registered families.
func Families() []Family { return slices.Clone(families) }

// Formats returns the containers other than GGUF of all registered families, for [gguf.Open].
func Formats() (formats []gguf.Format) {
	for _, f := range families {
		formats = append(formats, f.Formats...)
	}
	return formats
}

// Find returns the family of an architecture. Its error names those that are registered.
func Find(architecture string) (Family, error) {
	var names []string
	for _, f := range families {
		if f.Architecture == architecture {
			return f, nil
		}
		names = append(names, f.Architecture)
	}
	return Family{}, fmt.Errorf("architecture %q is not supported (supported: %s)", architecture, strings.Join(names, ", "))
}
