package isa

import (
	"math"

	"github.com/x448/float16"
)

// Codes of source operands.
const (
	codeNull       = 124 // on RDNA, where M0 follows it
	codeZero       = 128
	codeSixtyFour  = 192
	codeMinus16    = 208
	codeFirstFloat = 240
	codeInverse2Pi = 248
	codeSDWA       = 249
	codeDPP        = 250
	codeLiteral    = 255
	codeFirstVGPR  = 256
)

var inlineFloats = [...]float64{0.5, -0.5, 1, -1, 2, -2, 4, -4, 0.15915494309189532}

// Value returns the bits of a constant, which depend on the type that the instruction expects.
func (o Operand) Value() uint64 {
	switch {
	case o.Index <= codeSixtyFour:
		return uint64(o.Index - codeZero)
	case o.Index <= codeMinus16:
		return uint64(codeSixtyFour - int64(o.Index))
	case o.Index != codeLiteral:
		return floatBits(inlineFloats[o.Index-codeFirstFloat], o.Type)
	case o.Type == F64:
		return uint64(o.Literal) << 32
	case o.Type == Type{Signed, 64}:
		return uint64(int32(o.Literal))
	}
	return uint64(o.Literal)
}

func floatBits(x float64, t Type) uint64 {
	switch {
	case t.Bits == 64:
		return math.Float64bits(x)
	case t == F16:
		return uint64(float16.Fromfloat32(float32(x)))
	}
	return uint64(math.Float32bits(float32(x)))
}
