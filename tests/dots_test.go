package tests

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/tests/internal/trial"
)

// extremeCodes returns a matrix of bytes, most of them at an end of their range, where an instruction that saturates
// would show. Its first row and column are all the code furthest from zero.
func extremeCodes(dtype ndarray.DType, rows, columns int) *mat.Dense {
	random := rand.New(rand.NewPCG(uint64(rows), uint64(columns)))
	far, near := 255.0, 0.0
	if dtype == ndarray.Int8 {
		far, near = -128, 127
	}
	a := mat.NewDense(rows, columns, nil)
	a.Apply(func(i, j int, _ float64) float64 {
		if i == 0 || j == 0 {
			return far
		}
		return []float64{far, near, min(far, near) + float64(random.IntN(256))}[random.IntN(3)]
	}, a)
	return a
}

func matrixOf(dtype ndarray.DType, a *mat.Dense) *ndarray.NDArray {
	rows, columns := a.Dims()
	return tetest.Array(dtype, dims(rows, columns), a.RawMatrix().Data...)
}

// integerSum is a product written by hand. Its sums pass 2^24, so float32 would round them.
func integerSum(name string, rowType, columnType ndarray.DType) subject {
	const depth, width = 1101, 53
	w := extremeCodes(columnType, depth, width)
	x, weights := te.Placeholder("x", rowType, n, te.Const(depth)), te.Constant("w", matrixOf(columnType, w))
	y := te.Compute("y", te.Shape{n, weights.Dim(1)}, func(i, j te.Expr) te.Expr {
		return te.Sum(te.Dims(depth), func(k te.Expr) te.Expr {
			return x.At(i, k).Cast(ndarray.Int32).Mul(weights.At(k, j).Cast(ndarray.Int32))
		})
	})
	var pairs []*ndarray.NDArray
	for _, rows := range []int{1, 37} {
		a := extremeCodes(rowType, rows, depth)
		pairs = append(pairs, matrixOf(rowType, a), matrixOf(ndarray.Int32, product(a, w)))
	}
	return xToY(name, x, y, testenv.Exact, pairs...)
}

func TestIntegerSumsAreExact(t *testing.T) {
	forEachMultiplier(t, func(t *testing.T, b backend) {
		b.check(t, compiler.Options{},
			integerSum("u8_s8", ndarray.Uint8, ndarray.Int8), integerSum("s8_s8", ndarray.Int8, ndarray.Int8), integerSum("u8_u8", ndarray.Uint8, ndarray.Uint8))
	})
}

// narrowWeights multiplies by weights of the given bits, which the function decodes. It also returns their bytes.
func narrowWeights(name string, bits int) (s subject, bytes int) {
	const depth, width, block = 512, 400, 32
	codes, scales := extremeCodes(ndarray.Uint8, width, depth*min(bits, 8)/8), normal(width, depth/block, 0, 0.01)
	stored, factors := te.Constant("w", matrixOf(ndarray.Uint8, codes)), te.Constant("scales", fromMatrix(scales))
	w := mat.NewDense(depth, width, nil)
	w.Apply(func(k, j int, _ float64) float64 {
		if bits == 16 {
			return float64((k*j)%2048) / 1024
		}
		code := int(codes.At(j, k*bits/8)) >> (k * bits % 8) & (1<<bits - 1)
		return float64(code-1<<(bits-1)) * scales.At(j, k/block)
	}, w)
	halves := te.Constant("w", matrixOf(ndarray.Float16, w))
	weight := func(k, j te.Expr) te.Expr {
		if bits == 16 {
			return halves.At(k, j).Cast(ndarray.Float32)
		}
		perByte := te.Const(8 / bits)
		shift := k.Mod(perByte).Mul(te.Const(bits)).Cast(ndarray.Int32)
		code := stored.At(j, k.FloorDiv(perByte)).Cast(ndarray.Int32).Shr(shift).And(te.Const(1<<bits - 1))
		return code.Sub(te.Const(1 << (bits - 1))).Cast(ndarray.Float32).Mul(factors.At(j, k.FloorDiv(te.Const(block))))
	}
	x := input("x", n, te.Const(depth))
	var pairs []*ndarray.NDArray
	for _, rows := range []int{1, 9} {
		a := normal(rows, depth, 0, 1)
		pairs = append(pairs, fromMatrix(a), fromMatrix(product(a, w)))
	}
	return xToY(name, x, ops.MatMul(x, te.Compute("decoded", te.Dims(depth, width), weight)), testenv.Float32, pairs...), depth * width * bits / 8
}

func TestWeightsStayNarrow(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b backend) {
		for _, bits := range shareOf(b, []int{4, 8, 16}) {
			const codeAndScales = 150 << 10
			s, bytes := narrowWeights("narrow", bits)
			b.checkAll(t, compiler.Options{}, s)
			file, err := os.Stat(b.compile(t, compiler.Options{}, s.fn))
			require.NoError(t, err)
			assert.Less(t, file.Size(), int64(bytes+codeAndScales), "%d bits", bits)
		}
	})
}

// LLVM would make a dot instruction of each thread's two terms, and add to it the mask of the second.
func TestAShortSumOfBytesWithARaggedEnd(t *testing.T) {
	const rows, depth, width = 8, 17, 2
	a, w := extremeCodes(ndarray.Int8, rows, depth), extremeCodes(ndarray.Int8, width, depth)
	x, weights := te.Placeholder("x", ndarray.Int8, te.Dims(rows, depth)...), te.Constant("w", matrixOf(ndarray.Int8, w))
	y := ops.MatMul(ops.Cast(x, ndarray.Int32), ops.Transpose(ops.Cast(weights, ndarray.Int32)))
	s := xToY("ragged", x, y, testenv.Exact, matrixOf(ndarray.Int8, a), matrixOf(ndarray.Int32, product(a, mat.DenseCopyOf(w.T()))))
	forEachBackend(t, func(t *testing.T, b backend) { b.checkAll(t, compiler.Options{}, s) })
}

// LLVM reads the last three terms as four, which the emulator must allow.
func TestARowThatEndsInThreeWords(t *testing.T) {
	const depth, width = 31, 48
	a, w := normal(1, depth, 0, 1), extremeCodes(ndarray.Int8, depth, width)
	x := input("x", te.Const(1), te.Const(depth))
	y := ops.MatMul(x, ops.Cast(te.Constant("w", matrixOf(ndarray.Int8, w)), ndarray.Float32))
	forEach(t, []backend{backendNamed("gfx942")}, func(t *testing.T, b backend) {
		s := xToY("row", x, y, testenv.Float32, fromMatrix(a), fromMatrix(product(a, w)))
		s.calls = slices.Repeat(s.calls, len(trial.Placements)) // which take turns
		b.checkAll(t, compiler.Options{}, s)
	})
}

// tiedWeights multiplies rows of a table by all its rows, as a decoder's first and last layers do.
func tiedWeights(bits int) (s subject, bytes int) {
	const words, depth = 1000, 512
	codes := extremeCodes(ndarray.Uint8, words, depth*min(bits, 8)/8)
	stored, w := te.Constant("w", matrixOf(ndarray.Uint8, codes)), mat.NewDense(words, depth, nil)
	w.Apply(func(i, k int, _ float64) float64 {
		width := min(bits, 8)
		return float64(int(codes.At(i, k*width/8))>>(k*width%8)&(1<<width-1)-1<<(width-1)) / 4
	}, w)
	table := te.Constant("w", fromMatrix(w))
	if bits < 32 {
		table = te.Compute("decoded", te.Dims(words, depth), func(i, k te.Expr) te.Expr {
			perByte := te.Const(8 / bits)
			shift := k.Mod(perByte).Mul(te.Const(bits)).Cast(ndarray.Int32)
			code := stored.At(i, k.FloorDiv(perByte)).Cast(ndarray.Int32).Shr(shift).And(te.Const(1<<bits - 1))
			return code.Sub(te.Const(1 << (bits - 1))).Cast(ndarray.Float32).Mul(te.Const(0.25))
		})
	}
	x, ids := te.Placeholder("x", ndarray.Int64, n), []int64{999, 0, 17, 500}
	rows := mat.NewDense(len(ids), depth, nil)
	for i, id := range ids {
		rows.SetRow(i, w.RawRowView(int(id)))
	}
	given, _ := ndarray.FromSlice(ids, len(ids))
	y := ops.MatMul(ops.Gather(table, x, 0), ops.Transpose(table))
	return xToY("tied", x, y, testenv.Float32, given, fromMatrix(product(rows, w.T()))), words * depth * bits / 8
}

func TestATableThatIsAlsoWeightsIsStoredOnce(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b backend) {
		for _, bits := range shareOf(b, []int{4, 8, 32}) {
			s, bytes := tiedWeights(bits)
			b.checkAll(t, compiler.Options{}, s)
			file, err := os.Stat(b.compile(t, compiler.Options{}, s.fn))
			require.NoError(t, err)
			assert.Less(t, file.Size(), int64(2*bytes), "%d bits", bits)
		}
	})
}

func TestBFloat16OnTheCPU(t *testing.T) {
	forEachMultiplier(t, func(t *testing.T, b backend) {
		if b.vendor() != "cpu" || b.device == qemu {
			t.Skip("has no bfloat16 instructions")
		}
		s := denseByHand()
		if b.name == "amx" { // the others must stay as accurate as they were
			for i := range s.calls {
				s.calls[i].Tolerance = testenv.BFloat16
			}
		}
		b.checkAll(t, compiler.Options{CPUPrecision: "bf16"}, s)
	})
}
