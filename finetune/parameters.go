package finetune

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/convert"
	"github.com/godwit/godwit/internal/fault"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/quant"
)

// newZeros returns a weight in F32.
func (t *trainer) newZeros(name string, shape ...compute.Dim) *models.Weight {
	w := &models.Weight{Name: name, Type: quant.F32, Shape: shape}
	bytes := 4
	for _, size := range shape {
		bytes *= int(size)
	}
	if t.err == nil {
		w.Buffer, t.err = t.backend.Allocate(bytes)
	}
	return w
}

// withAdapter builds the network with a low-rank update of every matrix but the head.
// As in PEFT, A starts uniform and B at zero.
func (t *trainer) withAdapter(pass *models.Pass, network models.Network) (logits *compute.Tensor) {
	random, rank := rand.New(rand.NewPCG(t.Seed, math.MaxUint64-1)), compute.Dim(t.Rank)
	pass.Intercept = func(l models.Linear, x *compute.Tensor) *compute.Tensor {
		if l.Precise {
			return l.Apply(pass, x)
		}
		name, outputs, inputs := l.Weight.Name, l.Weight.Shape[0], l.Weight.Shape[1]
		a, b := t.newZeros(name+models.AdapterSuffixA, rank, inputs), t.newZeros(name+models.AdapterSuffixB, outputs, rank)
		values, bound := make([]float32, rank*inputs), 1/math.Sqrt(float64(inputs))
		for i := range values {
			values[i] = float32((random.Float64() - 0.5) * 2 * bound)
		}
		if t.err == nil {
			t.err = a.Buffer.Write(0, compute.Bytes(values))
		}
		l.Update, t.parameters = &models.LowRank{A: a, B: b, Scale: t.Alpha / float32(t.Rank)}, append(t.parameters, pass.Weight(a), pass.Weight(b))
		return l.Apply(pass, x)
	}
	return pass.Logits(network)
}

// withCopies builds the network on a copy in F32 of each of the file's weights.
func (t *trainer) withCopies(ctx context.Context, pass *models.Pass, network models.Network) (logits *compute.Tensor) {
	var copied []*models.Weight
	pass.Substitute = func(w *models.Weight) *models.Weight {
		stored, ok := t.file.Tensor(w.Name)
		if !ok { // such as the rotary frequencies
			return w
		}
		own := t.newZeros(w.Name, w.Shape...)
		if copied = append(copied, w); t.err == nil {
			t.err = fault.Guard(func() error { return widen(ctx, own.Buffer, stored) })
		}
		return own
	}
	logits = pass.Logits(network)
	for _, w := range copied {
		t.parameters = append(t.parameters, pass.Weight(w))
	}
	return logits
}

func widen(ctx context.Context, dst compute.Buffer, t *gguf.Tensor) error {
	if t.Type.IsQuantized() {
		return fmt.Errorf("full training needs a float model, and %s is %s; give the original, or train an adapter", t.Name, t.Type)
	}
	values, offset := make([]float32, 1<<18), 0
	for piece := range slices.Chunk(t.Data, t.Type.RowBytes(len(values))) {
		values = values[:len(piece)/t.Type.BlockBytes()]
		if err := quant.Decode(t.Type, values, piece); err != nil {
			return err
		}
		if err := dst.Write(offset, compute.Bytes(values)); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		offset += 4 * len(values)
	}
	return nil
}

// writeResult writes the adapter, or the model with the tensors that are no parameters as they were.
func (t *trainer) writeResult(ctx context.Context, path string) error {
	meta, kept := new(gguf.Metadata), []*gguf.Tensor(nil)
	if t.Full {
		meta = convert.MetadataFor(t.file.Metadata, convert.F32)
		kept = slices.DeleteFunc(slices.Clone(t.file.Tensors), func(stored *gguf.Tensor) bool {
			return slices.ContainsFunc(t.parameters, func(p *compute.Tensor) bool { return p.Name == stored.Name })
		})
	} else {
		meta.Set("general.architecture", gguf.ValueOf(t.info.Architecture))
		meta.Set("general.type", gguf.ValueOf("adapter"))
		meta.Set("adapter.type", gguf.ValueOf("lora"))
		meta.Set(models.AdapterAlphaKey, gguf.ValueOf(t.Alpha))
	}
	return writeGGUF(ctx, path, meta, t.parameters, kept, func(w io.Writer) error {
		for _, stored := range kept {
			if _, err := w.Write(stored.Data); err != nil {
				return err
			}
		}
		return nil
	})
}
