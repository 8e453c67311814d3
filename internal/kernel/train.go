package kernel

// Dot returns the sum of a * b. Its order is as that of Sum.
func (s *Set) Dot(a, b []float32) float32 {
	sum, whole, b := 0.0, s.whole(len(a)), b[:len(a)]
	if whole > 0 {
		sum = float64(s.table.Dot(&a[0], &b[0], whole))
	}
	for i := whole; i < len(a); i++ {
		sum += float64(a[i]) * float64(b[i])
	}
	return float32(sum)
}

// AdamFactors are, in order: the gradient's factor; the rates of the two moments; a weight's share that is kept before the step;
// the step's size; the root's factor; epsilon; and the share that is lost after the step.
type AdamFactors [8]float32

// AdamW updates the moments m and v with the gradient g, and then the weights w.
func (s *Set) AdamW(w, m, v, g []float32, f *AdamFactors) {
	m, v, g = m[:len(w)], v[:len(w)], g[:len(w)]
	whole := s.whole(len(w))
	if whole > 0 {
		s.table.AdamW(&w[0], &m[0], &v[0], &g[0], whole, &f[0])
	}
	scale, meanRate, squareRate, before, step, root, epsilon, after := f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7]
	for i := whole; i < len(w); i++ {
		gradient := mul(g[i], scale)
		m[i] = fma(gradient-m[i], meanRate, m[i])
		v[i] = fma(mul(gradient, gradient)-v[i], squareRate, v[i])
		stepped := mul(w[i], before) - mul(m[i]/fma(sqrt(v[i]), root, epsilon), step)
		w[i] = stepped - mul(stepped, after)
	}
}
