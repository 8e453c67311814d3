// Package kernel has the inner loops: generated assembly for each instruction set, and a plain
// Go twin of each kernel. The twins are the oracle of the tests, finish what is less than a vector,
// and run alone on other CPUs. Every function here checks its bounds before assembly runs.
package kernel

//go:generate go run -C _gen .

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/godwit/godwit/internal/kernel/asm"
)

// A Set is the kernels of one instruction set.
type Set struct {
	Name  string
	table *asm.Table // nil for plain Go
}

// Generic is the plain Go twins.
var Generic = &Set{Name: "generic"}

// Supported returns the sets that this CPU runs, fastest first.
func Supported() []*Set { return append(nativeSets(), Generic) }

// allowedBy lists the sets that each value of GODWIT_ISA allows, beside Generic.
var allowedBy = map[string][]string{
	"":        {"avx512", "avxvnni", "avx2", "neon"},
	"avx512":  {"avx512", "avxvnni", "avx2"},
	"avxvnni": {"avxvnni", "avx2"},
	"avx2":    {"avx2"},
	"neon":    {"neon"},
	"generic": nil,
}

// Select returns the fastest supported set within the cap that GODWIT_ISA gives.
func Select() (*Set, error) {
	limit := os.Getenv("GODWIT_ISA")
	allowed, known := allowedBy[strings.ToLower(limit)]
	if !known {
		return Generic, fmt.Errorf("GODWIT_ISA=%s is unknown (known: generic, avx2, avxvnni, avx512, neon)", limit)
	}
	for _, set := range nativeSets() {
		if slices.Contains(allowed, set.Name) {
			return set, nil
		}
	}
	return Generic, nil
}

// Default returns the selected set, for callers that have no backend. The backend reports a bad GODWIT_ISA.
var Default = sync.OnceValue(func() *Set {
	set, _ := Select()
	return set
})

// Pause tells the CPU that the caller is spinning.
func Pause() { asm.Pause() }

// whole returns how many of count floats fill the set's vectors.
func (s *Set) whole(count int) int {
	if s.table == nil {
		return 0
	}
	return count &^ (s.table.Lanes - 1)
}

// fma is a fused multiply-add, but for a second rounding that shows once in 2^29 times.
// The product is exact in float64, so it doesn't matter whether the compiler fuses it.
func fma(a, b, c float32) float32 { return float32(float64(a)*float64(b) + float64(c)) }
