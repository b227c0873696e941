package te

import (
	"cmp"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Float8 is a format of 8-bit floats. A tensor holds their codes as uint8.
type Float8 uint8

// The formats, named by their bits of exponent and mantissa. FN has no infinities, and UZ no negative zero.
const (
	E4M3FN   = Float8(ir.E4M3FN)   // up to 448
	E4M3FNUZ = Float8(ir.E4M3FNUZ) // up to 240
	E5M2     = Float8(ir.E5M2)     // up to 57344
	E5M2FNUZ = Float8(ir.E5M2FNUZ) // up to 57344
)

func (f Float8) check() error {
	if !ir.Float8(f).IsValid() {
		return mistakef("%d is no format of 8-bit floats: use one such as te.E4M3FN", f)
	}
	return nil
}

// Decode returns the float32 that a uint8 code stands for.
func (f Float8) Decode(code Expr) Expr {
	node, err := ofType("the code of an 8-bit float", ndarray.Uint8, code)
	if err := cmp.Or(f.check(), err); err != nil {
		return Expr{err: err}
	}
	return exprOf(ir.FromFloat8(ir.Float8(f), node))
}

// Encode returns the uint8 code nearest to x as a float32, with ties to even. What is too large, infinities included,
// becomes the largest value if saturate is set, and otherwise an infinity, or NaN where the format has none.
func (f Float8) Encode(x Expr, saturate bool) Expr {
	if err := cmp.Or(f.check(), x.Err()); err != nil {
		return Expr{err: err}
	}
	return exprOf(ir.ToFloat8(ir.Float8(f), saturate, x.node))
}
