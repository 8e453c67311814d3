package quant

// Decode expands src, which holds exactly len(dst) values of type t, to the same
// bits as ggml does. src may have any alignment. Decode does not allocate.
func Decode(t Type, dst []float32, src []byte) error {
	if err := t.CheckDecodable(); err != nil {
		return err
	}
	if err := t.checkSizes(len(dst), len(src)); err != nil {
		return err
	}
	switch t {
	case F32:
		decodeF32(dst, src)
	case F16:
		decodeF16(dst, src)
	case BF16:
		decodeBF16(dst, src)
	default:
		decodeBlocks(t, dst, src)
	}
	return nil
}

func decodeBlocks(t Type, dst []float32, src []byte) {
	f := t.format()
	groups := f.values / f.group
	var b block
	for ; len(src) > 0; src = src[f.bytes:] {
		b.unpack(t, src)
		for g := range groups {
			scale, minimum := b.scales[g], b.mins[g]
			out := dst[:f.group]
			for i, code := range b.codes[g*f.group:][:f.group] {
				out[i] = float32(scale*float32(code)) - minimum
			}
			dst = dst[f.group:]
		}
	}
}
