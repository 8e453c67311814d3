package compute

// A Mover is a [Buffer] that copies within itself, so that the bytes stay on its device.
type Mover interface {
	// Move copies bytes from one offset to another. The two ranges may not overlap.
	Move(dst, src, bytes int) error
}

// Move copies bytes within a buffer, through the host unless it is a [Mover]. The two ranges may not overlap.
func Move(b Buffer, dst, src, bytes int) error {
	if m, ok := b.(Mover); ok {
		return m.Move(dst, src, bytes)
	}
	moved := make([]byte, max(0, bytes))
	if err := b.Read(src, moved); err != nil {
		return err
	}
	return b.Write(dst, moved)
}
