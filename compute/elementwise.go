package compute

import "github.com/godwit/godwit/quant"

// The elementwise ops.
const (
	OpAdd       Op = "add"
	OpSub       Op = "sub"
	OpMul       Op = "mul"
	OpDiv       Op = "div"
	OpScale     Op = "scale" // by Factor
	OpSiLU      Op = "silu"
	OpGELU      Op = "gelu_tanh"
	OpGELUExact Op = "gelu_erf"
	OpSwiGLU    Op = "swiglu"
)

// Add returns t + u.
func (t *Tensor) Add(u *Tensor) *Tensor { return t.binary(OpAdd, u) }

// Sub returns t - u.
func (t *Tensor) Sub(u *Tensor) *Tensor { return t.binary(OpSub, u) }

// Mul returns t * u.
func (t *Tensor) Mul(u *Tensor) *Tensor { return t.binary(OpMul, u) }

// Div returns t / u.
func (t *Tensor) Div(u *Tensor) *Tensor { return t.binary(OpDiv, u) }

// Scale returns t * factor.
func (t *Tensor) Scale(factor float32) *Tensor {
	n := t.unary(OpScale)
	n.Factor = factor
	return n
}

// SiLU returns t * sigmoid(t).
func (t *Tensor) SiLU() *Tensor { return t.unary(OpSiLU) }

// GELUTanh returns GELU in its tanh approximation.
func (t *Tensor) GELUTanh() *Tensor { return t.unary(OpGELU) }

// GELU returns t * Φ(t), where Φ is the normal distribution function.
func (t *Tensor) GELU() *Tensor { return t.unary(OpGELUExact) }

// SwiGLU returns SiLU(t) * up, the gate of a gated MLP.
func (t *Tensor) SwiGLU(up *Tensor) *Tensor {
	n := t.binary(OpSwiGLU, up)
	n.compose = func() *Tensor { return t.SiLU().Mul(up) }
	return n
}

func (t *Tensor) unary(op Op) *Tensor { return t.Graph.node(op, quant.F32, t.Shape, t).requireFloats() }

func (t *Tensor) binary(op Op, u *Tensor) *Tensor {
	shape, ok := make(Shape, max(len(t.Shape), len(u.Shape))), true
	for axis := range shape {
		a, b := t.dim(axis-len(shape)), u.dim(axis-len(shape))
		if shape[axis] = a; a == 1 {
			shape[axis] = b
		}
		ok = ok && (a == b || a == 1 || b == 1)
	}
	return t.Graph.node(op, quant.F32, shape, t, u).requireFloats().require(ok, "the shapes don't broadcast")
}
