package target

import (
	"fmt"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// AMD's instructions are given B before A, which transposes their result, so that a lane's sums are in one row.
// Layouts and cycles are those of AMD's Matrix Instruction Calculator.

var (
	halves, bfloats, singles = floats(ndarray.Float16), floats(ndarray.BFloat16), floats(ndarray.Float32)
	signedBytes              = Types{A: ndarray.Int8, B: ndarray.Int8, Sum: ndarray.Int32}
)

// Each generation of CDNA lacks the other's instruction for integers.
var (
	cdna2Instructions = []Matrix{
		mfma("f32_16x16x16f16", halves, 4, 32), mfma("f32_16x16x16bf16_1k", bfloats, 4, 32),
		mfma("f32_16x16x4f32", singles, 1, 32), mfma("i32_16x16x16i8", signedBytes, 4, 32),
	}
	cdna3Instructions = []Matrix{
		mfma("f32_16x16x16f16", halves, 4, 16), mfma("f32_16x16x16bf16_1k", bfloats, 4, 16),
		mfma("f32_16x16x4f32", singles, 1, 32), mfma("i32_16x16x32_i8", signedBytes, 8, 16),
	}
	// gfx950 has the same builtins for other formats, so code for both has none.
	gfx942Instructions = slices.Concat(cdna3Instructions, float8Pairs(ir.E4M3FNUZ, ir.E5M2FNUZ, func(pair string, types Types) Matrix {
		return mfma("f32_16x16x32_"+pair, types, 8, 16)
	}))
)

// mfma describes a 16 by 16 instruction whose lanes each hold run neighbours along K.
func mfma(name string, types Types, run, cycles int) Matrix {
	operand := Fragment{append(rows(1, 2, 4, 8), columns(run, 2*run)...), neighbours(run)}
	return Matrix{
		Name: "__builtin_amdgcn_mfma_" + name, Controls: ", 0, 0, 0", Types: types, M: 16, N: 16, K: 4 * run, Cycles: cycles,
		A: operand, B: operand, C: Fragment{append(rows(1, 2, 4, 8), columns(4, 8)...), neighbours(4)},
	}
}

func neighbours(count int) (steps []Step) {
	for distance := 1; distance < count; distance *= 2 {
		steps = append(steps, Step{Column: distance})
	}
	return steps
}

// halfWaves returns a fragment with a row for each lane of half a wave, and the other half some columns further.
func halfWaves(further int, elements []Step) Fragment {
	return Fragment{append(rows(1, 2, 4, 8), Step{Column: further}), elements}
}

// wmma is what the instructions of a generation of RDNA share.
type wmma struct {
	suffix              string
	halves, bytes, sums Fragment
	halfCycles          int
	byteCycles          int
}

var (
	// On gfx11 both halves of a wave hold whole rows of the operands, and alternate sums.
	wmma11 = wmma{
		suffix: "_w32", halves: halfWaves(0, neighbours(16)), bytes: halfWaves(0, neighbours(16)), sums: halfWaves(1, columns(2, 4, 8)),
		halfCycles: 32, byteCycles: 32,
	}
	wmma12 = wmma{
		suffix: "_w32_gfx12", halves: halfWaves(4, columns(1, 2, 8)), bytes: halfWaves(8, neighbours(8)), sums: halfWaves(8, neighbours(8)),
		halfCycles: 16, byteCycles: 8,
	}

	rdna3Instructions = wmma11.instructions()
	rdna4Instructions = slices.Concat(wmma12.instructions(), float8Pairs(ir.E4M3FN, ir.E5M2, func(pair string, types Types) Matrix {
		return wmma12.instruction("f32_16x16x16_"+pair, types)
	}))
)

func (w wmma) instructions() []Matrix {
	all := []Matrix{w.instruction("f32_16x16x16_f16", halves), w.instruction("f32_16x16x16_bf16", bfloats)}
	for _, a := range []ndarray.DType{ndarray.Int8, ndarray.Uint8} {
		for _, b := range []ndarray.DType{ndarray.Int8, ndarray.Uint8} {
			m := w.instruction("i32_16x16x16_iu8", Types{A: a, B: b, Sum: ndarray.Int32})
			m.SignsFirst, m.Controls = true, ", false" // no clamp: sums wrap, as int32 does in the IR
			all = append(all, m)
		}
	}
	return all
}

func (w wmma) instruction(name string, types Types) Matrix {
	operand, cycles := w.halves, w.halfCycles
	if types.A.Size() == 1 {
		operand, cycles = w.bytes, w.byteCycles
	}
	return Matrix{
		Name: "__builtin_amdgcn_wmma_" + name + w.suffix, Types: types, M: 16, N: 16, K: 16, Cycles: cycles,
		A: operand, B: operand, C: w.sums,
	}
}

// float8Pairs describes an instruction for each pair of the formats that a processor calls fp8 and bf8.
func float8Pairs(fp8, bf8 ir.Float8, describe func(pair string, types Types) Matrix) (all []Matrix) {
	names := map[ir.Float8]string{fp8: "fp8", bf8: "bf8"}
	for _, a := range []ir.Float8{fp8, bf8} {
		for _, b := range []ir.Float8{fp8, bf8} {
			types := floats(ndarray.Uint8)
			types.FormatA, types.FormatB = a, b
			all = append(all, describe(fmt.Sprintf("%s_%s", names[b], names[a]), types))
		}
	}
	return all
}
