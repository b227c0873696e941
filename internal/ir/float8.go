package ir

import (
	"math"

	"github.com/trivet/trivet/ndarray"
)

// Float8 is a format of 8-bit floats, whose codes are held as uint8.
type Float8 uint8

// The formats. FN has no infinities, and UZ no negative zero.
const (
	E4M3FN Float8 = iota + 1
	E4M3FNUZ
	E5M2
	E5M2FNUZ
)

// Float8Sign is the sign bit of a code.
const Float8Sign = 0x80

// Float8Layout describes a format. The codes of a sign rise with their magnitudes.
type Float8Layout struct {
	Name           string
	Mantissa, Bias int
	Largest        uint8 // the code of the largest finite value; the next stands for an overflow
	NaN            uint8
	HasInfinity    bool
}

var float8Layouts = [...]Float8Layout{
	E4M3FN:   {Name: "e4m3fn", Mantissa: 3, Bias: 7, Largest: 0x7e, NaN: 0x7f},
	E4M3FNUZ: {Name: "e4m3fnuz", Mantissa: 3, Bias: 8, Largest: 0x7f, NaN: Float8Sign},
	E5M2:     {Name: "e5m2", Mantissa: 2, Bias: 15, Largest: 0x7b, NaN: 0x7e, HasInfinity: true},
	E5M2FNUZ: {Name: "e5m2fnuz", Mantissa: 2, Bias: 16, Largest: 0x7f, NaN: Float8Sign},
}

// IsValid reports whether f is one of the formats.
func (f Float8) IsValid() bool { return f >= E4M3FN && f <= E5M2FNUZ }

// Layout describes f.
func (f Float8) Layout() Float8Layout { return float8Layouts[f] }

func (f Float8) String() string { return f.Layout().Name }

// HasNegativeZero reports whether the sign bit alone is a zero, and not the NaN.
func (l Float8Layout) HasNegativeZero() bool { return l.NaN != Float8Sign }

// Decode returns the value of a code.
func (f Float8) Decode(code uint8) float64 {
	l, magnitude := f.Layout(), code&^Float8Sign
	exponent, fraction := int(magnitude>>l.Mantissa), int(magnitude)&(1<<l.Mantissa-1)
	var value float64
	switch {
	case l.HasInfinity && magnitude == l.Largest+1:
		value = math.Inf(1)
	case magnitude > l.Largest || code == l.NaN:
		return math.NaN()
	case exponent == 0:
		value = math.Ldexp(float64(fraction), 1-l.Bias-l.Mantissa)
	default:
		value = math.Ldexp(float64(1<<l.Mantissa+fraction), exponent-l.Bias-l.Mantissa)
	}
	if code != magnitude {
		return -value
	}
	return value
}

// Encode returns the code nearest to x, with ties to even. What is too large, infinities included, becomes the
// largest value if saturate is set, and otherwise an infinity, or NaN where the format has none.
func (f Float8) Encode(x float64, saturate bool) uint8 {
	l, size := f.Layout(), min(math.Abs(x), math.MaxFloat32)
	code := l.NaN
	if !math.IsNaN(x) {
		exponent := max(math.Ilogb(size), 1-l.Bias)
		steps := int(math.RoundToEven(math.Ldexp(size, l.Mantissa-exponent)))
		code = uint8(min((exponent+l.Bias-1)<<l.Mantissa+steps, int(l.Limit(saturate))))
	}
	if math.Signbit(x) && (code != 0 || l.HasNegativeZero()) {
		code |= Float8Sign
	}
	return code
}

// Limit returns the code of a positive value that is too large.
func (l Float8Layout) Limit(saturate bool) uint8 {
	if saturate {
		return l.Largest
	}
	return l.Largest + 1
}

// saturating is the bit of an encoding node's Bits, above its format, that says that it saturates.
const saturating = 1 << 8

// Float8 returns the format that an OpFromFloat8 or an OpToFloat8 converts.
func (e *Expr) Float8() Float8 { return Float8(e.Bits) }

// Saturates reports whether an OpToFloat8 turns what is too large into the largest value.
func (e *Expr) Saturates() bool { return e.Bits&saturating != 0 }

// FromFloat8 returns the float32 that a uint8 code stands for.
func FromFloat8(f Float8, code *Expr) *Expr {
	if code = code.Settled(); code.Op == OpConst {
		return Float(ndarray.Float32, f.Decode(uint8(code.Bits)))
	}
	return intern(Expr{Op: OpFromFloat8, Type: ndarray.Float32, Bits: uint64(f), Args: []*Expr{code}})
}

// ToFloat8 returns the uint8 code of a float, which is first made a float32.
func ToFloat8(f Float8, saturate bool, x *Expr) *Expr {
	x = Cast(ndarray.Float32, x)
	if value, ok := x.Float(); ok {
		return Const(ndarray.Uint8, uint64(f.Encode(value, saturate)))
	}
	return intern(Expr{Op: OpToFloat8, Type: ndarray.Uint8, Bits: uint64(f) | boolScalar(saturate)*saturating, Args: []*Expr{x}})
}
