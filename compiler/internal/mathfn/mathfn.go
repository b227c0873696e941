// Package mathfn defines the transcendental functions by primitive operations, with no branches and no tables, so
// that one definition vectorises on a CPU and serves every GPU.
//
// Results are within five ulp, whether or not multiplications and additions are fused, and special values follow
// C. There are two exceptions in float32, for speed: exp gives 0 below 2^-125.5, and erf is within 4e-7, relatively.
package mathfn

import (
	"math"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

//go:generate sh -c "python3 fit.py | gofmt > coefficients.go"

var unaryFunctions = map[ir.Op]func(number) number{
	ir.OpExp: exp, ir.OpExpm1: expm1, ir.OpLog: log, ir.OpLog1p: log1p, ir.OpTanh: tanh, ir.OpErf: erf,
	ir.OpSin: sin, ir.OpCos: cos, ir.OpAtan: atan,
}

var binaryFunctions = map[ir.Op]func(x, y number) number{ir.OpPow: pow, ir.OpFmod: fmod}

// Expand returns op, which must be transcendental, applied to args. The result shares subexpressions
// heavily, and all of it may be evaluated: no select guards anything.
func Expand(op ir.Op, args ...*ir.Expr) *ir.Expr {
	t := args[0].Type
	x := number{args[0]}.to(ir.Arithmetic(t))
	if binary, ok := binaryFunctions[op]; ok {
		return binary(x, number{args[1]}.to(x.Type)).to(t).Expr
	}
	return unaryFunctions[op](x).to(t).Expr
}

// format describes a binary floating-point type.
type format struct {
	bits     ndarray.DType // the unsigned integer of the same width
	mantissa uint64        // stored bits
	bias     float64
	// ln2High has so few bits that its product with any exponent is exact.
	ln2High, ln2Low float64
}

var (
	single = format{ndarray.Uint32, 23, 127, singleLn2High, math.Ln2 - singleLn2High}
	double = format{ndarray.Uint64, 52, 1023, doubleLn2High, math.Ln2 - doubleLn2High}
)

const (
	singleLn2High = 0x1.62e4p-1
	doubleLn2High = 0x1.62e42fefa38p-1
)

// integral is the smallest number whose neighbours are a whole unit away.
func (f format) integral() float64 { return float64(uint64(1) << f.mantissa) }

// rounder rounds a small number that is added to it, and leaves that integer in the low bits of the sum.
func (f format) rounder() float64 { return 1.5 * f.integral() }

// series holds a polynomial for each type, lowest power first.
type series struct{ single, double []float64 }

func (s series) at(x number) number { return x.polynomial(pick(x, s.single, s.double)) }

// pick returns the value that suits the type of x.
func pick[T any](x number, forSingle, forDouble T) T {
	if x.Type == ndarray.Float32 {
		return forSingle
	}
	return forDouble
}
