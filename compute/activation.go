package compute

// The activations. One whose name ends in "back" multiplies the derivative at its first operand by its second.
const (
	OpTanh          Op = "tanh"
	OpSigmoid       Op = "sigmoid"
	OpReLU          Op = "relu"
	OpLeakyReLU     Op = "leaky_relu" // its second operand is the slope
	OpSiLU          Op = "silu"
	OpSiLUBack      Op = "silu_back"
	OpGELU          Op = "gelu_tanh"
	OpGELUBack      Op = "gelu_tanh_back"
	OpGELUExact     Op = "gelu_erf"
	OpGELUExactBack Op = "gelu_erf_back"
	OpGELUQuick     Op = "gelu_quick"
	OpSwiGLU        Op = "swiglu"
)

// Tanh returns the hyperbolic tangent of t.
func (t *Tensor) Tanh() *Tensor {
	n := t.unary(OpTanh)
	return n.derive(func(g *Tensor) *Tensor { return g.Sub(g.Mul(n).Mul(n)) })
}

// Sigmoid returns 1 / (1 + e^-t).
func (t *Tensor) Sigmoid() *Tensor {
	n := t.unary(OpSigmoid)
	return n.derive(func(g *Tensor) *Tensor { return g.Mul(n.Sub(n.Sqr())) })
}

// ReLU returns max(t, 0).
func (t *Tensor) ReLU() *Tensor {
	n := t.unary(OpReLU)
	return n.derive(func(g *Tensor) *Tensor { return g.WherePositive(n) })
}

// LeakyReLU returns t where it is positive, and t * slope elsewhere.
func (t *Tensor) LeakyReLU(slope float32) *Tensor {
	return t.binary(OpLeakyReLU, t.Graph.Constant(slope)).derive(func(g *Tensor) *Tensor {
		passed := g.WherePositive(t)
		return g.Sub(passed).Scale(slope).Add(passed)
	})
}

// SiLU returns t * sigmoid(t).
func (t *Tensor) SiLU() *Tensor { return t.unary(OpSiLU).derive(t.back(OpSiLUBack)) }

// GELUTanh returns GELU in its tanh approximation.
func (t *Tensor) GELUTanh() *Tensor { return t.unary(OpGELU).derive(t.back(OpGELUBack)) }

// GELU returns t * Φ(t), where Φ is the normal distribution function.
func (t *Tensor) GELU() *Tensor { return t.unary(OpGELUExact).derive(t.back(OpGELUExactBack)) }

// GELUQuick returns t * sigmoid(1.702 t).
func (t *Tensor) GELUQuick() *Tensor {
	return t.unary(OpGELUQuick).derive(func(g *Tensor) *Tensor { return t.Scale(1.702).binary(OpSiLUBack, g) })
}

// SwiGLU returns SiLU(t) * up, the gate of a gated MLP.
func (t *Tensor) SwiGLU(up *Tensor) *Tensor {
	n := t.binary(OpSwiGLU, up)
	n.compose = func() *Tensor { return t.SiLU().Mul(up) }
	return n.derive(func(g *Tensor) *Tensor { return t.binary(OpSiLUBack, g.Mul(up)) }, t.SwiGLU)
}

func (t *Tensor) back(op Op) rule { return func(g *Tensor) *Tensor { return t.binary(op, g) } }
