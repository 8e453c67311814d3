package calibrate

import (
	"github.com/godwit/godwit/models"
)

// weights are one version of the model.
type weights interface {
	substitute(*models.Weight) *models.Weight
	// release ends the use of what substitute has returned.
	release()
}

// draftWeights are the draft's, as far as it has come.
type draftWeights struct{ *calibration }

func (d draftWeights) substitute(w *models.Weight) *models.Weight {
	if t, ok := d.draft.file.Tensor(w.Name); ok {
		return &models.Weight{Type: t.Type, Buffer: w.Buffer} // the buffer is the mapping
	}
	return w
}

func (draftWeights) release() {}

// sourceWeights are read at their original precision, for one part at a time.
type sourceWeights struct {
	*calibration
	loaded map[string]*models.Weight
}

// readBytes is how much is read between looks at the context.
const readBytes = 4 << 20

func (s *sourceWeights) substitute(w *models.Weight) *models.Weight {
	step, ok := s.draft.steps[w.Name]
	if !ok || len(w.Shape) < 2 { // a vector is exact in the draft, and F32 as the graph wants it
		return w
	}
	if s.loaded[w.Name] != nil {
		return s.loaded[w.Name]
	}
	t := step.Tensor
	rowBytes := t.Type.RowBytes(t.RowSize())
	buffer, err := s.backend.Allocate(t.Rows() * rowBytes)
	if s.Fail(err); err != nil {
		return w
	}
	batch := max(1, readBytes/rowBytes)
	staged := make([]byte, batch*rowBytes)
	for row := 0; row < t.Rows() && s.Err() == nil; row += batch {
		rows := staged[:min(batch, t.Rows()-row)*rowBytes]
		s.Fail(t.ReadRows(rows, row))
		s.Fail(buffer.Write(row*rowBytes, rows))
	}
	if s.loaded == nil {
		s.loaded = map[string]*models.Weight{}
	}
	s.loaded[w.Name] = &models.Weight{Type: t.Type, Buffer: buffer}
	return s.loaded[w.Name]
}

func (s *sourceWeights) release() {
	for _, w := range s.loaded {
		s.Fail(w.Buffer.Free())
	}
	clear(s.loaded)
}
