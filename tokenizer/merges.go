package tokenizer

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"strings"
)

// A mergeTable is a list of merges, open-addressed by the ids that they join.
// A random multiplier keeps a file from aiming at one slot.
type mergeTable struct {
	slots      []mergeSlot
	multiplier uint64
	shift      int
}

type mergeSlot struct {
	key uint64 // left id<<32 | right id
	pair
}

func newMergeTable(v *vocabulary, merges []string) (*mergeTable, error) {
	t := &mergeTable{slots: make([]mergeSlot, tableSize(len(merges))), multiplier: rand.Uint64() | 1}
	t.shift = 64 - bits.TrailingZeros(uint(len(t.slots)))
	var joined []byte
	for i, merge := range merges {
		left, right, ok := strings.Cut(merge, " ")
		if !ok {
			return nil, fmt.Errorf("%s: entry %d, %.40q, is not two tokens with a space between", keyMerges, i, merge)
		}
		joined = append(append(joined[:0], left...), right...)
		leftID, rightID, merged := v.find(left), v.find(right), v.find(string(joined))
		if leftID != None && rightID != None && merged != None {
			*t.slot(leftID, rightID) = mergeSlot{pairKey(leftID, rightID), pair{rank: uint32(i) + 1, merged: merged}}
		}
	}
	return t, nil
}

func pairKey(left, right int32) uint64 { return uint64(left)<<32 | uint64(right) }

// slot returns the entry that holds a pair, or the empty one where it belongs.
func (t *mergeTable) slot(left, right int32) *mergeSlot {
	key, mask := pairKey(left, right), uint64(len(t.slots)-1)
	high, low := bits.Mul64(key^t.multiplier, 0x9e3779b97f4a7c15)
	for i := (high ^ low) * t.multiplier >> t.shift; ; i++ {
		if slot := &t.slots[i&mask]; slot.key == key || slot.rank == 0 {
			return slot
		}
	}
}
