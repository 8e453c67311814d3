package kernel

import (
	"slices"

	"github.com/godwit/godwit/internal/kernel/asm"
)

// Transpose copies src, which is [rows, columns], to dst as [columns, rows]. It keeps every bit.
func (s *Set) Transpose(dst, src Rows, rows, columns int) {
	if rows == 0 || columns == 0 {
		return
	}
	dst.first(columns, rows)
	src.first(rows, columns)
	done := 0 // of each row
	if s.whole(rows) > 0 {
		done = columns &^ 3
		for next := 0; next < rows; next += s.table.Lanes {
			r := min(next, rows-s.table.Lanes) // the last tile may repeat rows
			s.table.Transpose(&dst.Data[r], 4*dst.Stride, &src.Data[r*src.Stride], 4*src.Stride, done)
		}
	}
	for c := done; c < columns; c++ {
		column := dst.Row(c, rows)
		for r := range column {
			column[r] = src.Data[r*src.Stride+c]
		}
	}
}

// DecodeRows is [Decode] for rows of weights that start rowBytes apart. The columns are whole blocks.
// It gives a row to each lane, as a matmul does, so it is fast from a vector's worth of rows up.
func (s *Set) DecodeRows(f Format, dst Rows, src []byte, rowBytes, rows, columns int, scratch *[ScratchBytes]byte) {
	l := f.Layout()
	if l.IsFloat() || s.whole(rows) == 0 {
		for r := range rows {
			s.decode(f, dst.Row(r, columns), src[r*rowBytes:])
		}
		return
	}
	blocks := columns / l.BlockValues
	dst.first(rows, columns)
	_ = src[(rows-1)*rowBytes+blocks*l.BlockBytes-1]
	u := &s.table.Unpackers[slices.IndexFunc(s.table.Unpackers, func(u asm.Unpacker) bool { return u.Format == l.Name })]
	unpacked, groups := &scratch[ScratchBytes/2], l.BlockValues/l.GroupValues
	for next := 0; next < rows; next += s.table.Lanes {
		r := min(next, rows-s.table.Lanes)
		for b := range blocks {
			u.Unpack(unpacked, &src[r*rowBytes+b*l.BlockBytes], rowBytes, &scratch[0])
			s.table.Expand(&dst.Data[r*dst.Stride+b*l.BlockValues], 4*dst.Stride, unpacked, groups, l.GroupValues, float32(u.Bias))
		}
	}
}
