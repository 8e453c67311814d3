//go:build !amd64 && !arm64

package asm

// Pause tells the CPU that the caller is spinning, where we know how to.
func Pause() {}
