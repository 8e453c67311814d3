package compute

import "slices"

// PlanMemory places the results of a program in one arena, reusing the room of those that are dead.
// Each step lists the tensors that it reads or writes; none of them overlap. The kept ones live to
// the end. It returns the offset of each tensor's Storage, but for those in a Buffer, and the arena's size.
func PlanMemory(steps [][]*Tensor, kept []*Tensor, alignment int) (offsets map[*Tensor]int, bytes int) {
	lastStep := map[*Tensor]int{}
	for i, step := range append(slices.Clip(steps), kept) {
		for _, t := range step {
			lastStep[t.Storage] = i
		}
	}
	type span struct{ start, end, lastStep int }
	var live []span // by start
	offsets = map[*Tensor]int{}
	for i, step := range steps {
		live = slices.DeleteFunc(live, func(s span) bool { return s.lastStep < i })
		for _, t := range step {
			t = t.Storage
			if _, placed := offsets[t]; placed || t.Buffer != nil {
				continue
			}
			size := (t.Bytes() + alignment - 1) / alignment * alignment
			start, gap := 0, 0
			for ; gap < len(live) && live[gap].start-start < size; gap++ {
				start = live[gap].end
			}
			live = slices.Insert(live, gap, span{start, start + size, lastStep[t]})
			offsets[t], bytes = start, max(bytes, start+size)
		}
	}
	return offsets, max(bytes, alignment)
}
