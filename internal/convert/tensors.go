package convert

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/godwit/godwit/internal/source"
	"github.com/godwit/godwit/models"
)

// mapTensors gives a checkpoint's tensors their GGUF form. Every one must be used or known to be a buffer.
func mapTensors(c *models.Conversion, saved []*source.Tensor) ([]*source.Tensor, error) {
	unused := make(map[string]*source.Tensor)
	for _, t := range saved {
		if c.Ignored != nil && c.Ignored.MatchString(t.Name) {
			continue
		}
		name := unprefixed(c, t.Name)
		if other := unused[name]; other != nil {
			return nil, fmt.Errorf("the checkpoint has both %s and %s", other.Name, t.Name)
		}
		unused[name] = t
	}

	var tensors []*source.Tensor
	used := map[string]bool{}
	for _, want := range c.Tensors {
		name := want.From
		if unused[name] == nil && want.Twin != "" {
			name = want.Twin
		}
		var view *source.Tensor
		var err error
		switch t := unused[name]; {
		case want.Values != nil:
			view = source.Vector(want.Name, want.Values)
		case t != nil && (!used[name] || want.Rows != nil):
			view, err = viewAs(t, want)
			used[name] = true
		case want.Each != "":
			view, err = stack(unused, used, want)
		case want.Optional:
			continue
		default:
			err = lacks(want.From)
		}
		if err != nil {
			return nil, err
		}
		tensors = append(tensors, view)
	}
	maps.DeleteFunc(unused, func(name string, _ *source.Tensor) bool { return used[name] })

	for _, t := range saved {
		if unused[unprefixed(c, t.Name)] != nil {
			return nil, fmt.Errorf("the checkpoint has tensor %s, which config.json doesn't call for (%d such in all)", t.Name, len(unused))
		}
	}
	return tensors, nil
}

func unprefixed(c *models.Conversion, name string) string {
	for _, prefix := range c.Prefixes {
		if rest, found := strings.CutPrefix(name, prefix); found {
			return rest
		}
	}
	return name
}

func lacks(name string) error {
	return fmt.Errorf("the checkpoint lacks tensor %s, which config.json calls for", name)
}

// stack joins a tensor that is saved in parts.
func stack(saved map[string]*source.Tensor, used map[string]bool, want models.CheckpointTensor) (*source.Tensor, error) {
	var parts []*source.Tensor
	for i := range want.Shape[0] {
		name := fmt.Sprintf(want.Each, i)
		if used[name] = true; saved[name] == nil {
			return nil, lacks(name)
		}
		part, err := viewAs(saved[name], models.CheckpointTensor{Name: want.Name, Shape: want.Shape[1:]})
		if err != nil {
			return nil, err
		}
		if parts = append(parts, part); part.Type != parts[0].Type {
			return nil, fmt.Errorf("tensor %s is %s, and its fellows are %s", name, part.Type, parts[0].Type)
		}
	}
	return source.Stacked(parts), nil
}

func viewAs(t *source.Tensor, want models.CheckpointTensor) (*source.Tensor, error) {
	if t.Unreadable != nil {
		return nil, t.Unreadable
	}
	savedShape := slices.Clone(want.Shape)
	if want.Saved != nil {
		savedShape = want.Saved
	} else if want.Transposed {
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
		size := want.Shape[0] / want.RotaryHeads // 0 1 2 3 4 5 becomes 0 3 1 4 2 5
		view = *t.Gathered(want.Shape, func(i int) int { return i - i%size + i%2*size/2 + i%size/2 }, nil)
	case want.Saved != nil:
		view = *t.Gathered(want.Shape, want.Rows, want.Columns)
	}
	if want.Convert != nil {
		view = *new(view).Converted(want.Convert)
	}
	view.Name, view.KeepF32 = want.Name, want.KeepF32
	return &view, nil
}
