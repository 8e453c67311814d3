//go:build !unix

package kernel

import "testing"

func guarded[T byte | uint16 | float32](_ testing.TB, n int) []T { return make([]T, n) }
