package calibrate

import (
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/quant"
)

// A stream is some sequences on their way through one version of the model.
type stream struct {
	*calibration
	weights   weights
	sequences [][]int32
	x         *activations // the next part's input
	// kept is the input of the current layer's stage keptStage, which spares later stages the attention.
	kept      *activations
	keptStage int
}

// newStream embeds the sequences.
func (c *calibration) newStream(w weights, sequences [][]int32) *stream {
	s := &stream{calibration: c, weights: w, sequences: sequences}
	s.x = s.newActivations(c.network.Spec().Width)
	s.advance(c.embedding())
	return s
}

// activations are rows for every token of a stream, and a window that shows one sequence's to a graph.
type activations struct {
	all, window compute.Buffer
	width       int
	staged      []float32
}

func (s *stream) newActivations(width int) *activations {
	a := &activations{width: width, staged: make([]float32, s.machine.length*width)}
	var err error
	a.all, err = s.backend.Allocate(4 * len(s.sequences) * len(a.staged))
	s.Fail(err)
	a.window, err = s.backend.Import(compute.Bytes(a.staged))
	s.Fail(err)
	return a
}

func (s *stream) show(a *activations, sequence int) {
	if a != nil && s.Err() == nil {
		s.Fail(a.all.Read(4*sequence*len(a.staged), compute.Bytes(a.staged)))
	}
}

func (s *stream) store(a *activations, sequence int, rows []float32) {
	if s.Err() == nil {
		s.Fail(a.all.Write(4*sequence*len(rows), compute.Bytes(rows)))
	}
}

func (s *stream) free(a *activations) {
	if a != nil && s.Err() == nil {
		s.Fail(a.all.Free())
		s.Fail(a.window.Free())
	}
}

// trace builds a part's graph.
func (s *stream) trace(p part) *trace {
	pass, t := s.machine.newPass(), &trace{}
	variable := func(a *activations) *compute.Tensor {
		return pass.Graph.Variable("activations", a.window, quant.F32, compute.Dim(s.machine.length), compute.Dim(a.width))
	}
	pass.Substitute = func(w *models.Weight) *models.Weight {
		t.used = append(t.used, w.Name)
		return s.weights.substitute(w)
	}
	pass.Intercept = func(l models.Linear, x *compute.Tensor) *compute.Tensor {
		if len(t.stages) == 0 || t.stages[len(t.stages)-1].input != x {
			t.stages = append(t.stages, stage{input: x})
		}
		if s.kept != nil && s.keptStage == len(t.stages)-1 {
			x = variable(s.kept)
		}
		current := &t.stages[len(t.stages)-1]
		current.weights, current.output = append(current.weights, l.Weight.Name), l.Apply(pass, x)
		return current.output
	}
	t.x = variable(s.x)
	t.out = p.build(pass, t.x)
	t.findSums()
	return t
}

// A reader computes tensors of a trace, for one sequence at a time.
type reader struct {
	*stream
	program compute.Program
	rows    map[*compute.Tensor][]float32
}

// newReader's caller must close it.
func (s *stream) newReader(outputs ...*compute.Tensor) *reader {
	r := &reader{stream: s, rows: map[*compute.Tensor][]float32{}}
	if s.Err() == nil {
		var err error
		r.program, err = s.backend.Compile(outputs...)
		s.Fail(err)
	}
	return r
}

func (r *reader) close() {
	if r.program != nil {
		r.Fail(r.program.Close())
	}
}

// run reports whether there are results to read.
func (r *reader) run(sequence int) bool {
	r.show(r.x, sequence)
	r.show(r.kept, sequence)
	r.Fail(r.machine.tokens.Write(0, compute.Bytes(r.sequences[sequence])))
	if r.Err() == nil {
		r.Fail(r.program.Run(r.ctx))
	}
	return r.Err() == nil
}

// read returns an output, which the next read of it overwrites.
func (r *reader) read(output *compute.Tensor) []float32 {
	if r.rows[output] == nil {
		r.rows[output] = make([]float32, output.Bytes()/4)
	}
	r.Fail(r.program.Read(output, 0, compute.Bytes(r.rows[output])))
	return r.rows[output]
}

// advance takes every sequence through a part.
func (s *stream) advance(p part) {
	out := s.trace(p).out
	r := s.newReader(out)
	for i := 0; i < len(s.sequences) && r.run(i); i++ {
		s.store(s.x, i, r.read(out))
	}
	r.close()
	s.leavePart()
}

func (s *stream) leavePart() {
	s.free(s.kept)
	s.kept = nil
	s.weights.release()
}
