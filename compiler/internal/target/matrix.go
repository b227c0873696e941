package target

import (
	"fmt"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Matrix is an instruction with which one wave adds A[M,K] times the transpose of B[N,K] to C[M,N].
type Matrix struct {
	Name string // the PTX instruction, or the builtin
	// WGMMA is the types as wgmma spells them, if Hopper has that instruction too.
	WGMMA   string
	Types   Types
	TF32    bool // float32 inputs lose all but 10 bits of their fraction
	M, N, K int
	A, B, C Fragment
	// Cooperative marks Vulkan's, which has no name and no fragments.
	Cooperative bool
}

// Types are those of a product's two operands, and of its sums.
type Types struct {
	A, B, Sum ndarray.DType
	// FormatA and FormatB are set if the operands' bytes are 8-bit floats.
	FormatA, FormatB ir.Float8
}

// floats returns the types of a product of two inputs that is summed in float32.
func floats(input ndarray.DType) Types { return Types{A: input, B: input, Sum: ndarray.Float32} }

// Fragment says which elements of a matrix each lane of a wave holds. Lanes and a lane's elements
// are numbered in binary: each bit that is set moves the position by one Step.
type Fragment struct {
	Lane, Element []Step
}

// Step is a distance in a matrix.
type Step struct{ Row, Column int }

// Elements returns how many elements each lane holds.
func (f Fragment) Elements() int { return 1 << len(f.Element) }

// Lanes returns how many hold the matrix.
func (f Fragment) Lanes() int { return 1 << len(f.Lane) }

// LanesPerRow returns how many of them share each row.
func (f Fragment) LanesPerRow() int {
	lanes := 1
	for _, step := range f.Lane {
		if step.Column != 0 {
			lanes *= 2
		}
	}
	return lanes
}

// At returns the position of one element of one lane.
func (f Fragment) At(lane, element int) (row, column int) {
	add := func(bits int, steps []Step) {
		for bit, step := range steps {
			row += (bits >> bit & 1) * step.Row
			column += (bits >> bit & 1) * step.Column
		}
	}
	add(lane, f.Lane)
	add(element, f.Element)
	return row, column
}

func rows(distances ...int) (steps []Step) {
	for _, d := range distances {
		steps = append(steps, Step{Row: d})
	}
	return steps
}

func columns(distances ...int) (steps []Step) {
	for _, d := range distances {
		steps = append(steps, Step{Column: d})
	}
	return steps
}

// mmaInstructions are those of sm_80, and mmaWithFloat8 those from sm_89 on.
var (
	mmaInstructions = slices.Concat(mmaFloats, mmaIntegers())
	mmaWithFloat8   = slices.Concat(mmaInstructions, mmaFloat8())
)

var mmaFloats = []Matrix{
	mma16("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", "f32.f16.f16", ndarray.Float16),
	mma16("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", "f32.bf16.bf16", ndarray.BFloat16),
	{
		Name: "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", WGMMA: "f32.tf32.tf32",
		Types: floats(ndarray.Float32), TF32: true, M: 16, N: 8, K: 8,
		A: Fragment{append(columns(1, 2), rows(1, 2, 4)...), append(rows(8), columns(4)...)},
		B: Fragment{append(columns(1, 2), rows(1, 2, 4)...), columns(4)},
		C: mmaSums,
	},
}

var mmaSums = Fragment{append(columns(2, 4), rows(1, 2, 4)...), append(columns(1), rows(8)...)}

func mma16(name, wgmma string, input ndarray.DType) Matrix {
	return Matrix{
		Name: name, WGMMA: wgmma, Types: floats(input), M: 16, N: 8, K: 16,
		A: Fragment{mmaSums.Lane, []Step{{Column: 1}, {Row: 8}, {Column: 8}}},
		B: Fragment{mmaSums.Lane, columns(1, 8)},
		C: mmaSums,
	}
}

// mmaIntegers wrap, as int32 does in the IR.
func mmaIntegers() (all []Matrix) {
	bytes, names := []ndarray.DType{ndarray.Int8, ndarray.Uint8}, []string{"s8", "u8"}
	for i, a := range bytes {
		for j, b := range bytes {
			all = append(all, mma8("s32", names[i], names[j], Types{A: a, B: b, Sum: ndarray.Int32}))
		}
	}
	return all
}

func mmaFloat8() (all []Matrix) {
	formats, names := []ir.Float8{ir.E4M3FN, ir.E5M2}, []string{"e4m3", "e5m2"}
	for i, a := range formats {
		for j, b := range formats {
			types := floats(ndarray.Uint8)
			types.FormatA, types.FormatB = a, b
			all = append(all, mma8("f32", names[i], names[j], types))
		}
	}
	return all
}

func mma8(sum, a, b string, types Types) Matrix {
	lanes, spelt := append(columns(4, 8), rows(1, 2, 4)...), fmt.Sprintf("%s.%s.%s", sum, a, b)
	return Matrix{
		Name: fmt.Sprintf("mma.sync.aligned.m16n8k32.row.col.%s.%s", spelt, sum), WGMMA: spelt, Types: types, M: 16, N: 8, K: 32,
		A: Fragment{lanes, slices.Concat(columns(1, 2), rows(8), columns(16))},
		B: Fragment{lanes, columns(1, 2, 16)},
		C: mmaSums,
	}
}

var mfmaFloats = []Matrix{
	mfma("__builtin_amdgcn_mfma_f32_16x16x16f16", floats(ndarray.Float16), 4, columns(1, 2)),
	mfma("__builtin_amdgcn_mfma_f32_16x16x16bf16_1k", floats(ndarray.BFloat16), 4, columns(1, 2)),
	mfma("__builtin_amdgcn_mfma_f32_16x16x4f32", floats(ndarray.Float32), 1, nil),
}

// Each generation of CDNA lacks the other's instruction for integers.
var (
	signedBytes       = Types{A: ndarray.Int8, B: ndarray.Int8, Sum: ndarray.Int32}
	cdna2Instructions = append(slices.Clip(mfmaFloats), mfma("__builtin_amdgcn_mfma_i32_16x16x16i8", signedBytes, 4, columns(1, 2)))
	cdna3Instructions = append(slices.Clip(mfmaFloats), mfma("__builtin_amdgcn_mfma_i32_16x16x32_i8", signedBytes, 8, columns(1, 2, 4)))
)

// mfma describes a 16 by 16 instruction whose lanes each hold run neighbours along K. It is given B before A,
// which transposes its result, so that a lane's sums are neighbours in a row.
func mfma(name string, types Types, run int, within []Step) Matrix {
	operand := Fragment{append(rows(1, 2, 4, 8), columns(run, 2*run)...), within}
	return Matrix{
		Name: name, Types: types, M: 16, N: 16, K: 4 * run, A: operand, B: operand,
		C: Fragment{append(rows(1, 2, 4, 8), columns(4, 8)...), columns(1, 2)},
	}
}
