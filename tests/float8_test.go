package tests

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/tests/internal/trial"
)

// awkwardForFloat8 has every value and tie of every format with the float32 on each side, and some of any other kind.
func awkwardForFloat8() []float32 {
	values := []float32{0, math.MaxFloat32, math.SmallestNonzeroFloat32, float32(math.Inf(1))}
	for exponent := -19; exponent <= 17; exponent++ {
		for sixteenths := 16; sixteenths < 32; sixteenths++ {
			x := float32(math.Ldexp(float64(sixteenths)/16, exponent))
			values = append(values, x, math.Nextafter32(x, 0), math.Nextafter32(x, 2*x))
		}
	}
	for _, x := range values {
		values = append(values, -x)
	}
	random := rand.New(rand.NewPCG(8, 8))
	for range 300 {
		values = append(values, math.Float32frombits(random.Uint32()))
	}
	return append(values, float32(math.NaN()))
}

// float8Subject takes its codes from the interpreter, which package onnx holds to ml_dtypes.
func float8Subject(t *testing.T) subject {
	every, values := make([]uint8, 256), awkwardForFloat8()
	for i := range every {
		every[i] = uint8(i)
	}
	codes, x := te.Placeholder("codes", ndarray.Uint8, te.Size("m")), te.Placeholder("x", ndarray.Float32, te.Size("n"))
	var outputs []*te.Tensor
	for _, format := range []te.Float8{te.E4M3FN, te.E4M3FNUZ, te.E5M2, te.E5M2FNUZ} {
		outputs = append(outputs, ops.Map(format.Decode, codes).Named(fmt.Sprint("decoded", format)))
		for _, saturate := range []bool{false, true} {
			encode := func(e te.Expr) te.Expr { return format.Encode(e, saturate) }
			outputs = append(outputs, ops.Map(encode, x).Named(fmt.Sprint("encoded", format, saturate)))
		}
	}
	fn, inputs := te.NewFunc("float8", []*te.Tensor{codes, x}, outputs...), trial.Arrays{}
	var err error
	inputs["codes"], err = ndarray.FromSlice(every, len(every))
	require.NoError(t, err)
	inputs["x"], err = ndarray.FromSlice(values, len(values))
	require.NoError(t, err)
	want, err := fn.Eval(t.Context(), inputs)
	require.NoError(t, err)
	return subject{fn: fn, calls: []trial.Call{{Inputs: inputs, Want: want}}}
}

func TestFloat8IsExact(t *testing.T) {
	s := float8Subject(t)
	forEachBackend(t, func(t *testing.T, b backend) { b.check(t, compiler.Options{}, s) })
}
