package compute

import "github.com/godwit/godwit/quant"

// The arithmetic ops.
const (
	OpAdd           Op = "add"
	OpSub           Op = "sub"
	OpMul           Op = "mul"
	OpDiv           Op = "div"
	OpScale         Op = "scale" // by Factor
	OpAbs           Op = "abs"
	OpSqrt          Op = "sqrt"
	OpLog           Op = "log"
	OpExp           Op = "exp"
	OpSin           Op = "sin"
	OpCos           Op = "cos"
	OpClamp         Op = "clamp" // from Low to High
	OpWherePositive Op = "where_positive"
	OpNotFinite     Op = "not_finite"
)

// Add returns t + u.
func (t *Tensor) Add(u *Tensor) *Tensor { return t.binary(OpAdd, u).derive(unchanged, unchanged) }

// Sub returns t - u.
func (t *Tensor) Sub(u *Tensor) *Tensor { return t.binary(OpSub, u).derive(unchanged, (*Tensor).Neg) }

// Mul returns t * u.
func (t *Tensor) Mul(u *Tensor) *Tensor { return t.binary(OpMul, u).derive(u.Mul, t.Mul) }

// Div returns t / u.
func (t *Tensor) Div(u *Tensor) *Tensor {
	n := t.binary(OpDiv, u)
	return n.derive(
		func(g *Tensor) *Tensor { return g.Div(u) },
		func(g *Tensor) *Tensor { return g.Mul(n).sumTo(u.Shape).Div(u).Neg() })
}

// Scale returns t * factor.
func (t *Tensor) Scale(factor float32) *Tensor {
	n := t.unary(OpScale)
	n.Factor = factor
	return n.derive(func(g *Tensor) *Tensor { return g.Scale(factor) })
}

// Shift returns t + amount.
func (t *Tensor) Shift(amount float32) *Tensor { return t.Add(t.Graph.Constant(amount)) }

// Neg returns -t.
func (t *Tensor) Neg() *Tensor { return t.Scale(-1) }

// Sqr returns t².
func (t *Tensor) Sqr() *Tensor { return t.Mul(t) }

// Abs returns |t|.
func (t *Tensor) Abs() *Tensor {
	return t.unary(OpAbs).derive(func(g *Tensor) *Tensor { return g.WherePositive(t).Sub(g.WherePositive(t.Neg())) })
}

// Sqrt returns √t.
func (t *Tensor) Sqrt() *Tensor {
	n := t.unary(OpSqrt)
	return n.derive(func(g *Tensor) *Tensor { return g.Div(n).Scale(0.5) })
}

// Log returns the natural logarithm of t.
func (t *Tensor) Log() *Tensor {
	return t.unary(OpLog).derive(func(g *Tensor) *Tensor { return g.Div(t) })
}

// Exp returns e^t.
func (t *Tensor) Exp() *Tensor {
	n := t.unary(OpExp)
	return n.derive(n.Mul)
}

// Sin returns the sine of t, in radians.
func (t *Tensor) Sin() *Tensor {
	return t.unary(OpSin).derive(func(g *Tensor) *Tensor { return g.Mul(t.Cos()) })
}

// Cos returns the cosine of t, in radians.
func (t *Tensor) Cos() *Tensor {
	return t.unary(OpCos).derive(func(g *Tensor) *Tensor { return g.Mul(t.Sin()).Neg() })
}

// Clamp limits t to the range from low to high. Either may be infinite.
func (t *Tensor) Clamp(low, high float32) *Tensor {
	n := t.unary(OpClamp).require(low <= high, "the range is empty or NaN")
	n.Low, n.High = low, high
	return n.derive(func(g *Tensor) *Tensor { return g.Sub(g.WherePositive(t.Sub(n).Abs())) })
}

// WherePositive returns t where the condition is above zero, and 0 elsewhere.
func (t *Tensor) WherePositive(condition *Tensor) *Tensor {
	return t.binary(OpWherePositive, condition).derive(
		func(g *Tensor) *Tensor { return g.WherePositive(condition) },
		func(*Tensor) *Tensor { return nil })
}

// NotFinite returns 1 where t is NaN or infinite, and 0 elsewhere.
func (t *Tensor) NotFinite() *Tensor { return t.unary(OpNotFinite).Detach() }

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
