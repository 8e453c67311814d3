package gguf

// A Format is another container whose content can be seen in place as metadata and tensors.
type Format struct {
	// Matches reports whether a file is, or starts like, one of this format.
	Matches func(data []byte) bool
	// Parse returns tensors whose Data points into data, at any alignment, and has the size that their shape and type call for.
	Parse func(data []byte) (*Metadata, []*Tensor, error)
}

func (format Format) read(f *File, data []byte) error {
	meta, tensors, err := format.Parse(data)
	f.Metadata = meta
	for i := 0; i < len(tensors) && err == nil; i++ {
		err = f.add(tensors[i])
	}
	return err
}
