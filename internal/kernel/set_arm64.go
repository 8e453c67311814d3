package kernel

import (
	"golang.org/x/sys/cpu"

	"github.com/godwit/godwit/internal/kernel/asm"
)

func nativeSets() []*Set {
	if cpu.ARM64.HasASIMDDP {
		return []*Set{{"neon", &asm.NEON}}
	}
	return nil
}
