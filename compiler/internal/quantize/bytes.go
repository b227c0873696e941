package quantize

import (
	"math"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// The methods here are for Int8 and FP8, whose codes are bytes that lie evenly around zero.

const float8 = ir.E4M3FN

func (f Format) codeType() ndarray.DType {
	if f == FP8 {
		return ndarray.Uint8
	}
	return ndarray.Int8
}

// largest returns the value of the largest code.
func (f Format) largest() float64 {
	const largestE4M3 = 448
	if f == FP8 {
		return largestE4M3
	}
	return math.MaxInt8
}

// nearest returns the code of a value that is no further from zero than largest.
func (f Format) nearest(x float64) byte {
	if f == FP8 {
		return float8.Encode(x, true)
	}
	return byte(int8(math.RoundToEven(x)))
}

// encode is nearest for an expression, which may be out of range.
func (f Format) encode(x *ir.Expr) *ir.Expr {
	if f == FP8 {
		return ir.ToFloat8(float8, true, x)
	}
	return ir.Cast(ndarray.Int8, rounded(x, -f.largest(), f.largest()))
}

// decode returns the value of a code as a float32.
func (f Format) decode(code *ir.Expr) *ir.Expr {
	if f == FP8 {
		return ir.FromFloat8(float8, code)
	}
	return ir.Cast(ndarray.Float32, ir.Cast(ndarray.Int32, code))
}

// rounded returns the nearest int32 within the limits, and the lower one for NaN.
func rounded(x *ir.Expr, low, high float64) *ir.Expr {
	clamped := ir.Min(ir.Binary(ir.OpAtLeast, x, single(low)), single(high))
	return ir.Cast(ndarray.Int32, ir.Unary(ir.OpRound, clamped))
}

func single(x float64) *ir.Expr { return ir.Float(ndarray.Float32, x) }
