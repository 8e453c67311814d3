package quant

import "github.com/godwit/godwit/internal/kernel"

// Decode expands src, which holds exactly len(dst) values of type t, to the same
// bits as ggml does. src may have any alignment. Decode does not allocate.
func Decode(t Type, dst []float32, src []byte) error {
	if err := t.CheckDecodable(); err != nil {
		return err
	}
	if err := t.checkSizes(len(dst), len(src)); err != nil {
		return err
	}
	kernel.Decode(kernel.Format(t), dst, src)
	return nil
}
