package kernel

import (
	"golang.org/x/sys/cpu"

	"github.com/godwit/godwit/internal/kernel/asm"
)

func nativeSets() (sets []*Set) {
	x := &cpu.X86
	if x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL && x.HasAVX512VNNI {
		sets = append(sets, &Set{"avx512", &asm.AVX512})
	}
	if x.HasAVXVNNI && x.HasAVX2 && x.HasFMA {
		sets = append(sets, &Set{"avxvnni", &asm.AVXVNNI})
	}
	if x.HasAVX2 && x.HasFMA { // every CPU with these has F16C
		sets = append(sets, &Set{"avx2", &asm.AVX2})
	}
	return sets
}
