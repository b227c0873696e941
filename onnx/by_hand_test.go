package onnx_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/te"
)

const handDepth, handWidth, handBlock = 1536, 384, 32

func randomCodes(dtype ndarray.DType, shape ...int) (*ndarray.NDArray, []byte) {
	data := make([]byte, shape[0]*shape[1])
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	if dtype == ndarray.Int8 {
		return tetest.Fill(dtype, shape, func(i int) int8 { return int8(data[i]) }), data
	}
	return tetest.Fill(dtype, shape, func(i int) uint8 { return data[i] }), data
}

func integerProducts(b *testing.B, rows int) (imported, byHand *te.Func) {
	codes, data := randomCodes(ndarray.Int8, handDepth, handWidth)
	imported = read(b, model(25, input("x", typeUint8, fmt.Sprint(rows, " ", handDepth)), output("y"),
		initializer("w", typeInt8, []int{handDepth, handWidth}, nested(9, data)), node("y = MatMulInteger x w")))

	x, w := te.Placeholder("x", ndarray.Uint8, te.Dims(rows, handDepth)...), te.Constant("w", codes)
	y := te.Compute("y", te.Dims(rows, handWidth), func(i, j te.Expr) te.Expr {
		return te.Sum(te.Dims(handDepth), func(k te.Expr) te.Expr { return x.At(i, k).Cast(ndarray.Int32).Mul(w.At(k, j).Cast(ndarray.Int32)) })
	})
	return imported, te.NewFunc("f", []*te.Tensor{x}, y)
}

func fourBitProducts(b *testing.B, rows int) (imported, byHand *te.Func) {
	const blocks = handDepth / handBlock
	codes, data := randomCodes(ndarray.Uint8, handWidth, handDepth/2)
	scales := tetest.Fill(ndarray.Float32, []int{handWidth, blocks}, func(i int) float64 { return float64(i%5+1) / 64 })
	scaleBytes, err := scales.Bytes()
	require.NoError(b, err)
	sizes := slices.Concat(intAttribute("N", handWidth), intAttribute("K", handDepth), intAttribute("block_size", handBlock))
	imported = read(b, model(25, input("x", typeFloat, fmt.Sprint(rows, " ", handDepth)), output("y"),
		initializer("w", typeUint8, []int{handWidth, blocks, handBlock / 2}, nested(9, data)),
		initializer("s", typeFloat, []int{handWidth, blocks}, nested(9, scaleBytes)), node("y = com.microsoft.MatMulNBits x w s", sizes)))

	x, w, s := te.Placeholder("x", ndarray.Float32, te.Dims(rows, handDepth)...), te.Constant("w", codes), te.Constant("s", scales)
	decoded := te.Compute("decoded", te.Dims(handDepth, handWidth), func(k, j te.Expr) te.Expr {
		shift := k.Mod(te.Const(2)).Mul(te.Const(4)).Cast(ndarray.Int32)
		code := w.At(j, k.FloorDiv(te.Const(2))).Cast(ndarray.Int32).Shr(shift).And(te.Const(15))
		return code.Sub(te.Const(8)).Cast(ndarray.Float32).Mul(s.At(j, k.FloorDiv(te.Const(handBlock))))
	})
	return imported, te.NewFunc("f", []*te.Tensor{x}, ops.MatMul(x, decoded))
}

// BenchmarkByHand reports the time of a quantised product written in te, over that of the operator that ONNX has for it.
func BenchmarkByHand(b *testing.B) {
	for name, products := range map[string]func(*testing.B, int) (*te.Func, *te.Func){"int8": integerProducts, "int4": fourBitProducts} {
		for _, rows := range []int{1, 128} {
			b.Run(fmt.Sprint(name, "/", rows), func(b *testing.B) {
				imported, byHand := products(b, rows)
				x := tetest.Fill(byHand.Inputs()[0].DType(), []int{rows, handDepth}, func(i int) float64 { return float64(i % 251) })
				runImported, want := runner(b, imported, x)
				runByHand, got := runner(b, byHand, x)
				testenv.CloseArrays(b, want, got, testenv.Float32)
				bestImported, bestByHand := math.Inf(1), math.Inf(1)
				for b.Loop() {
					bestImported, bestByHand = min(bestImported, runImported()), min(bestByHand, runByHand())
				}
				b.ReportMetric(bestByHand/bestImported, "ratio")
			})
		}
	}
}

// runner compiles a function and runs it once. It returns the result, and what runs it again and gives the seconds.
func runner(b *testing.B, fn *te.Func, x *ndarray.NDArray) (func() float64, *ndarray.NDArray) {
	module, err := compiler.Build(b.Context(), compiler.Options{Targets: []string{"cpu:native"}}, fn)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, module.Close()) })
	function, err := plan.Find(module, "", "cpu")
	require.NoError(b, err)
	inputs, outputs := []*ndarray.NDArray{x}, make([]*ndarray.NDArray, 1)
	run := func() float64 {
		start := time.Now()
		require.NoError(b, function.Run(b.Context(), inputs, outputs))
		return time.Since(start).Seconds()
	}
	run()
	return run, outputs[0]
}
