package calibrate

import "github.com/godwit/godwit/compute"

// An observer reads one stage of a part from a stream, and saves what later stages and parts need.
type observer struct {
	*reader
	stage
	index   int
	keeping *activations    // for the stage's input, or nil
	out     *compute.Tensor // the part's output, if the stream leaves the part with this stage
}

func (s *stream) newObserver(p part, index int, leaveIfLast bool) *observer {
	t := s.trace(p)
	o, isLast := &observer{stage: t.stages[index], index: index}, index == len(t.stages)-1
	outputs := []*compute.Tensor{o.input, o.probe()}
	if isLast && leaveIfLast && !p.isHead {
		o.out, outputs = t.out, append(outputs, t.out)
	}
	if !isLast && o.sum != nil && s.kept == nil {
		o.keeping = s.newActivations(int(o.input.Shape[1]))
	}
	o.reader = s.newReader(outputs...)
	return o
}

func (o *observer) observe(sequence int) bool {
	if !o.run(sequence) {
		return false
	}
	if o.keeping != nil {
		o.store(o.keeping, sequence, o.read(o.input))
	}
	if o.out != nil {
		o.store(o.x, sequence, o.read(o.out))
	}
	return true
}

// finish brings along the sequences that are held out.
func (o *observer) finish() {
	for i := o.text.fitted; i < len(o.sequences) && (o.keeping != nil || o.out != nil); i++ {
		o.observe(i)
	}
	if o.close(); o.keeping != nil {
		o.kept, o.keptStage = o.keeping, o.index
	}
	if o.out != nil {
		o.leavePart()
	}
}
