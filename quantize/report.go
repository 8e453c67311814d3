package quantize

import (
	"github.com/godwit/godwit/internal/convert"
	"github.com/godwit/godwit/quant"
)

// A Report describes the file that was written, or that a dry run would write.
type Report struct {
	Type string
	// Size is the bytes of the file. A dry run leaves compression out.
	Size    int64
	Weights int64
	// BitsPerWeight counts the data of every tensor, scales included, before compression.
	BitsPerWeight float64
	Tensors       []Tensor
	// Divergence is nil without calibration.
	Divergence *Divergence
}

// A Tensor is one tensor of a [Report].
type Tensor struct {
	Name       string
	Shape      []int // the last dimension is a row
	From, Type quant.Type
	// Wanted differs from Type where its blocks don't fit the rows.
	Wanted quant.Type
	Size   int64
	// Weighted says that the imatrix guided the rounding.
	Weighted bool
}

// Fallbacks returns the tensors that got another type because of their row size.
func (r *Report) Fallbacks() (tensors []Tensor) {
	for _, t := range r.Tensors {
		if t.Type != t.Wanted {
			tensors = append(tensors, t)
		}
	}
	return tensors
}

func newReport(plan *convert.Plan, fileType convert.FileType) (r *Report, err error) {
	r = &Report{Type: fileType.String()}
	var bytes int64
	for _, step := range plan.Steps {
		t := step.Tensor
		r.Tensors = append(r.Tensors, Tensor{t.Name, t.Shape, t.Type, step.Type, step.Wanted, step.Bytes(), step.Importance != nil})
		r.Weights += int64(t.Rows()) * int64(t.RowSize())
		bytes += step.Bytes()
	}
	r.BitsPerWeight = 8 * float64(bytes) / float64(max(r.Weights, 1))
	r.Size, err = plan.Size()
	return r, err
}
