package cpu

import "golang.org/x/sys/unix"

// preferHugePages spares a first run most of its page faults. It is for memory that is used densely.
func preferHugePages(data []byte) { _ = unix.Madvise(data, unix.MADV_HUGEPAGE) } // only advice
