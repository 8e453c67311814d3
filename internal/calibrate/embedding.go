package calibrate

import "slices"

// The sequences that give a tied head its statistics, and those that judge its roundings.
const headSequences, trialSequences = 12, 2

// headDampings are tried for a tied head. The more damping, the less feedback: the logits get
// worse, and the embeddings, which the same matrix holds, get better.
var headDampings = []float64{0.1, 1, 10}

// roundEmbeddings finalizes the tables that the network starts from, so that the layers can make up for their errors.
func (c *calibration) roundEmbeddings() {
	s := c.newStream(draftWeights{c}, c.text.sequences[:min(c.text.fitted, headSequences+trialSequences)])
	defer s.free(s.x)
	head := s.trace(c.head()).stages
	for _, name := range s.trace(c.embedding()).used {
		switch {
		case c.draft.isFinal(name) || c.Err() != nil:
		case len(head) == 1 && slices.Contains(head[0].weights, name):
			c.roundTied(name, s)
		default:
			c.Fail(c.draft.roundPlainly(c.ctx, name))
		}
	}
}

// roundTied keeps the rounding of a tied head that has the lowest KL divergence, with the rest of the model in Q8_0.
func (c *calibration) roundTied(name string, s *stream) {
	report, steps := c.progress("fit head"), int64(len(headDampings)+3)
	report(0, steps)
	trial := s.sequences[len(s.sequences)-trialSequences:]
	source := c.newStream(&sourceWeights{calibration: c}, trial)
	defer source.free(source.x)
	original := source.weights // for the matrix alone
	source.weights = draftWeights{c}
	c.throughLayers(source)
	source.weights = original
	defer original.release()

	statistics := c.observeHead(s, len(s.sequences)-trialSequences)
	defer c.Free(statistics.gram)
	round := func(candidate int) {
		if candidate == len(headDampings) {
			c.Fail(c.draft.roundPlainly(c.ctx, name))
			return
		}
		f := c.factorize(statistics, []string{name}, headDampings[candidate])
		c.roundMatrix(name, f)
		f.free(c.Space)
	}
	var divergences []float64
	for candidate := range len(headDampings) + 1 {
		report(int64(candidate+1), steps)
		round(candidate)
		rounded := c.newStream(draftWeights{c}, trial)
		c.throughLayers(rounded)
		divergences = append(divergences, c.divergence(source, rounded, 0).KL)
		rounded.free(rounded.x)
	}
	if best := slices.Index(divergences, slices.Min(divergences)); best >= 0 && best < len(headDampings) {
		round(best)
	}
	report(steps, steps)
}

func (c *calibration) throughLayers(s *stream) {
	for i := range c.network.Spec().Layers {
		s.advance(c.layer(i))
	}
}

// observeHead runs a stream, and returns the Gram matrix of the head's input for its first sequences.
func (c *calibration) observeHead(s *stream, sequences int) statistics {
	c.throughLayers(s)
	input := s.trace(c.head()).stages[0].input
	length, width := c.machine.length, int(input.Shape[1])
	r, y, gram := s.newReader(input), c.New(length, width), c.NewUpper(width)
	for i := 0; i < sequences && r.run(i); i++ {
		c.Load(y, r.read(input), slices.Repeat([]float32{1}, length))
		c.AddProduct(gram, y, y)
	}
	r.close()
	c.Free(y)
	return statistics{gram: gram, tokens: sequences * length}
}
