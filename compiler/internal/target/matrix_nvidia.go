package target

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// mmaInstructions are those of sm_80, and mmaWithFloat8 those from sm_89 on.
var (
	mmaInstructions = slices.Concat(mmaFloats, mmaIntegers())
	mmaWithFloat8   = slices.Concat(mmaInstructions, mmaFloat8())
)

// turingInstructions are those of sm_75, which take half the depth.
var turingInstructions = slices.Concat([]Matrix{{
	Name: "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32", Types: floats(ndarray.Float16), M: 16, N: 8, K: 8,
	A: mmaSums, B: Fragment{mmaSums.Lane, columns(1)}, C: mmaSums,
}}, ir.Map(mmaIntegers(), func(m Matrix) Matrix {
	operand := Fragment{m.A.Lane, columns(1, 2)}
	return Matrix{
		Name: strings.Replace(m.Name, "m16n8k32", "m8n8k16", 1), Types: m.Types, M: 8, N: 8, K: 16,
		A: operand, B: operand, C: Fragment{mmaSums.Lane, columns(1)},
	}
}))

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
		ShortSums: types.FormatA != 0,
		A:         Fragment{lanes, slices.Concat(columns(1, 2), rows(8), columns(16))},
		B:         Fragment{lanes, columns(1, 2, 16)},
		C:         mmaSums,
	}
}
