package calibrate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/edsrzf/mmap-go"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/convert"
	"github.com/godwit/godwit/quant"
)

// A draft is the model on its way to the output, in a mapped scratch file. A tensor starts as Q8_0,
// and its final blocks, which are never larger, overwrite that.
type draft struct {
	plan    *convert.Plan
	steps   map[string]convert.Step
	file    *gguf.File
	mapping mmap.MMap
	path    string // empty where an open file can lose its name
	final   map[string]bool
}

func needsRounding(s convert.Step) bool { return s.Type.IsQuantized() && s.Type != s.Tensor.Type }

func newDraft(ctx context.Context, plan *convert.Plan, dir string, progress func(done, total int64)) (d *draft, err error) {
	d = &draft{plan: plan, steps: map[string]convert.Step{}, final: map[string]bool{}}
	first := *plan
	first.Steps = slices.Clone(plan.Steps)
	for i, step := range plan.Steps {
		if d.steps[step.Tensor.Name] = step; needsRounding(step) {
			first.Steps[i].Type = quant.Q8_0
		} else {
			d.final[step.Tensor.Name] = true
		}
	}
	scratch, err := os.CreateTemp(dir, ".godwit-calibration-*")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, scratch.Close()) }()
	if os.Remove(scratch.Name()) != nil { // so that not even a kill leaves it behind
		d.path = scratch.Name()
	}
	if err := first.Write(ctx, scratch, nil, progress); err != nil {
		return d, err
	}
	if d.mapping, err = mmap.Map(scratch, mmap.RDWR, 0); err != nil {
		return d, fmt.Errorf("mapping %s: %w", scratch.Name(), err)
	}
	d.file, err = gguf.FromBytes(d.mapping)
	return d, err
}

func (d *draft) close() (err error) {
	if d != nil && d.mapping != nil {
		err = d.mapping.Unmap()
	}
	if d != nil && d.path != "" {
		err = errors.Join(err, os.Remove(d.path))
	}
	return err
}

func (d *draft) isFinal(name string) bool { return d.final[name] }

// finalize gives a tensor its output type, and returns its bytes for the caller to fill.
func (d *draft) finalize(name string) []byte {
	t, _ := d.file.Tensor(name)
	t.Type, t.Data, d.final[name] = d.steps[name].Type, t.Data[:d.steps[name].Bytes()], true
	return t.Data
}

// roundPlainly finalizes a tensor as a run without calibration does.
func (d *draft) roundPlainly(ctx context.Context, name string) error {
	blocks, err := d.plan.Encode(ctx, d.steps[name])
	copy(d.finalize(name), blocks)
	return err
}

func (d *draft) supply(_ context.Context, step convert.Step) ([]byte, error) {
	if t, _ := d.file.Tensor(step.Tensor.Name); d.final[t.Name] {
		return t.Data, nil
	}
	return nil, nil
}
