package computetest

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/godwit/godwit/compute"
)

// A guard moves a tensor into a buffer of its own, between two margins of sentinels.
type guard struct {
	tensor   *compute.Tensor
	aliases  []*compute.Tensor // itself, its views, and what writes it in place
	home     compute.Buffer    // where it was
	contents []byte            // at the start
	bytes    int
	margin   int // in values
	readOnly bool
}

type guards []*guard

// guard moves out, and everything that it is made from. The caller removes the guards, even after an error.
func (b *builder) guard(out *compute.Tensor) (all guards, err error) {
	byStorage := map[*compute.Tensor]*guard{}
	for _, t := range compute.Ancestors(out) {
		if t.Storage == t {
			g, err := b.newGuard(t)
			if err != nil {
				return all, err
			}
			byStorage[t], all = g, append(all, g)
		}
		g := byStorage[t.Storage]
		g.aliases, t.Offset = append(g.aliases, t), t.Offset+g.margin
		if t.InPlace() || len(t.Changed()) > 1 {
			for _, changed := range t.Changed() {
				byStorage[changed].readOnly = false
			}
		}
	}
	return all, nil
}

func (b *builder) newGuard(t *compute.Tensor) (*guard, error) {
	// A margin is a multiple of 256 bytes in every type, so a tensor stays as aligned as it was.
	g := &guard{tensor: t, home: t.Buffer, bytes: t.Bytes(), margin: max(1024, 128*t.Type.BlockSize()), readOnly: t.Op == compute.OpVariable}
	// Each word is a NaN, as F32 and as two F16, so a stray read shows too. The payloads are random,
	// since an op that runs past the end would carry its operand's over.
	size := 2*g.marginBytes() + g.bytes
	words := make([]int32, (size+3)/4)
	for i := range words {
		words[i] = int32(b.rng.Uint32() | 0x7fc07e00)
	}
	g.contents = compute.Bytes(words)
	copy(g.contents[g.marginBytes():], b.data[t.Buffer])

	buffer, err := b.backend.Allocate(len(g.contents))
	if err != nil {
		return nil, err
	}
	if err := buffer.Write(0, g.contents); err != nil {
		return nil, errors.Join(err, buffer.Free())
	}
	t.Buffer = buffer
	return g, nil
}

func (g *guard) marginBytes() int { return g.tensor.Type.RowBytes(g.margin) }

// check finds stray writes. It also makes sure that the output's bytes came from between its sentinels.
func (all guards) check(out *compute.Tensor, result []byte) error {
	for _, g := range all {
		now := make([]byte, len(g.contents))
		if err := g.tensor.Buffer.Read(0, now); err != nil {
			return err
		}
		start, size := g.marginBytes(), g.bytes
		if g.tensor == out && !bytes.HasPrefix(now[start:], result) {
			return errors.New("the result is not in its buffer")
		}
		if !g.readOnly {
			copy(now[start:][:size], g.contents[start:])
		}
		for i := range now {
			if now[i] != g.contents[i] {
				return fmt.Errorf("a stray write at byte %d of the %d of %s", i-start, size, g.tensor.Describe())
			}
		}
	}
	return nil
}

// remove puts the tensors back.
func (all guards) remove() (err error) {
	for _, g := range all {
		for _, t := range g.aliases {
			t.Offset -= g.margin
		}
		err = errors.Join(err, g.tensor.Buffer.Free())
		g.tensor.Buffer = g.home
	}
	return err
}
