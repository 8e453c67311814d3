// Package models holds what the model families share, and their registry.
package models

import "slices"

// A Family is one network architecture.
type Family struct {
	// Architecture is the value of general.architecture in its GGUF files.
	Architecture string
	// Checkpoint says how its Hugging Face checkpoints become GGUF.
	Checkpoint Checkpoint
}

var families []Family

// Register adds a family. Call it from an init function.
func Register(f Family) { families = append(families, f) }

// Families returns the registered families.
func Families() []Family { return slices.Clone(families) }
