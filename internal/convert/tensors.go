package convert

import (
	"fmt"
	"slices"
	"strings"

	"github.com/godwit/godwit/internal/source"
	"github.com/godwit/godwit/models"
)

// mapTensors gives a checkpoint's tensors their GGUF form. Every one must be used or known to be a buffer.
func mapTensors(c *models.Conversion, saved []*source.Tensor) ([]*source.Tensor, error) {
	unused := make(map[string]*source.Tensor)
	for _, t := range saved {
		if slices.ContainsFunc(c.Ignored, func(ending string) bool { return strings.HasSuffix(t.Name, ending) }) {
			continue
		}
		name := strings.TrimPrefix(t.Name, c.Prefix)
		if other := unused[name]; other != nil {
			return nil, fmt.Errorf("the checkpoint has both %s and %s", other.Name, t.Name)
		}
		unused[name] = t
	}

	var tensors []*source.Tensor
	for _, want := range c.Tensors {
		name := want.From
		if unused[name] == nil && want.Twin != "" {
			name = want.Twin
		}
		switch t := unused[name]; {
		case want.Values != nil:
			tensors = append(tensors, source.Vector(want.Name, want.Values))
		case t != nil:
			view, err := viewAs(t, want)
			if err != nil {
				return nil, err
			}
			tensors = append(tensors, view)
			delete(unused, name)
		case !want.Optional:
			return nil, fmt.Errorf("the checkpoint lacks tensor %s, which config.json calls for", want.From)
		}
	}

	for _, t := range saved {
		if unused[strings.TrimPrefix(t.Name, c.Prefix)] != nil {
			return nil, fmt.Errorf("the checkpoint has tensor %s, which config.json doesn't call for (%d such in all)", t.Name, len(unused))
		}
	}
	return tensors, nil
}

func viewAs(t *source.Tensor, want models.CheckpointTensor) (*source.Tensor, error) {
	if t.Unreadable != nil {
		return nil, t.Unreadable
	}
	savedShape := slices.Clone(want.Shape)
	if want.Transposed {
		slices.Reverse(savedShape)
	}
	if !slices.Equal(t.Shape, savedShape) {
		return nil, fmt.Errorf("tensor %s has shape %v, but config.json calls for %v", t.Name, t.Shape, savedShape)
	}
	view := *t
	switch {
	case want.Transposed:
		view = *t.Transposed()
	case want.RotaryHeads != 0:
		view = *t.InterleavedHalves(want.RotaryHeads)
	}
	view.Name, view.KeepF32 = want.Name, want.KeepF32
	return &view, nil
}
