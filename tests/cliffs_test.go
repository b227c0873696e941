package tests

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/dsp/fourier"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/te"
)

// atSizes applies a layer to an input whose extents are symbolic wherever the calls differ.
func atSizes(l layer, calls ...[]int) application {
	shape := te.Dims(calls[0]...)
	for axis := range shape {
		for _, call := range calls {
			if call[axis] != calls[0][axis] {
				shape[axis] = te.Size(string(rune('a' + axis)))
			}
		}
	}
	return application{l, input("x", shape...), calls}
}

func bordered(border ops.Border, before, after int) layer {
	return func(x *te.Tensor) *te.Tensor {
		return ops.Pad(x, ops.PadOptions{Before: te.Dims(0, before), After: te.Dims(0, after), Border: border})
	}
}

func resized(o ops.ResizeOptions, height, width int) layer {
	return func(x *te.Tensor) *te.Tensor {
		return ops.Resize(x, te.Shape{x.Dim(0), te.Const(height), te.Const(width)}, o)
	}
}

// halves applies a function to the first rows of x and to all of them, so that both operands come from data.
func halves(f func(few, all *te.Tensor) *te.Tensor) layer {
	return func(x *te.Tensor) *te.Tensor {
		few := te.Compute("few", te.Shape{x.Dim(0).FloorDiv(te.Const(8)), x.Dim(1)}, func(i, j te.Expr) te.Expr { return x.At(i, j).Neg() })
		return f(few.Materialize(), x)
	}
}

func groupNorm(x *te.Tensor) *te.Tensor {
	y := conv(24, 1, 0, 1)(x)
	groups := ops.Reshape(y, te.Shape{y.Dim(0), te.Const(4), y.Dim(2).Mul(y.Dim(3)).Mul(te.Const(6))})
	centred := ops.Map(te.Expr.Sub, groups, ops.Unsqueeze(ops.Mean(groups, 2), 2))
	return conv(17, 1, 0, 1)(ops.Reshape(centred, y.Shape()))
}

func selfAttention(x *te.Tensor) *te.Tensor {
	return ops.MatMul(ops.Softmax(ops.MatMul(x, ops.Transpose(x, 0, 2, 1)), 2), x)
}

// unrolled reads another row of x at each of many steps, and multiplies by other weights.
func unrolled(x *te.Tensor) *te.Tensor {
	row := func(i int) *te.Tensor {
		return te.Compute("row", x.Shape()[1:], func(j, k te.Expr) te.Expr { return x.At(te.Const(i), j, k) })
	}
	state := row(0)
	for step := range 70 {
		weights := tetest.Fill(ndarray.Float32, dims(5, 5), func(i int) float64 { return math.Cos(float64(i+step)) / 4 })
		state = ops.Map(func(a, b te.Expr) te.Expr { return a.Add(b).Tanh() }, ops.MatMul(state, te.Constant("w", weights)), row(69-step))
	}
	return state
}

func repeatedly(count int, l layer) layer {
	return func(x *te.Tensor) *te.Tensor {
		for range count {
			x = l(x)
		}
		return x
	}
}

func reversedInPieces(x *te.Tensor) *te.Tensor {
	var pieces []*te.Tensor
	for i := range 300 {
		pieces = append(pieces, te.Compute("piece", te.Dims(1, 3), func(_, j te.Expr) te.Expr { return x.At(te.Const(299-i), j) }))
	}
	return ops.Concat(0, pieces...)
}

// sortedRamps sorts lines that rise, fall and stay level for long stretches.
func sortedRamps(x *te.Tensor) *te.Tensor {
	ramps := te.Compute("ramps", x.Shape(), func(i, j te.Expr) te.Expr {
		slope := i.Add(j.FloorDiv(te.Const(48))).Mod(te.Const(3)).Sub(te.Const(1))
		return slope.Mul(j).Cast(ndarray.Float32).Mul(x.At(i, te.Const(0)))
	})
	return te.ArgSort("y", ramps, 1, false)
}

// bySize lists graphs whose kernels depend on their sizes, each with calls on both sides of every such choice.
func bySize() map[string]application {
	transposed := func(few, all *te.Tensor) *te.Tensor { return ops.MatMul(few, ops.Transpose(all)) }
	plain := func(few, all *te.Tensor) *te.Tensor { return ops.MatMul(few, ops.Transpose(all).Materialize()) }
	columns := func(few, all *te.Tensor) *te.Tensor { return ops.MatMul(all, ops.Transpose(few).Materialize()) }
	tiled := func(x *te.Tensor) *te.Tensor { return ops.Tile(x, te.Dims(2, 3)...) }
	apart := func(x *te.Tensor) *te.Tensor { return ops.Sum(x, 0, 2) }
	spread := func(x *te.Tensor) *te.Tensor {
		window := ops.Window{Strides: dims(2, 2), Before: dims(1, 0), After: dims(0, 1)}
		return ops.ConvTranspose(x, te.Constant("w", wavy(5, 1, 3, 4)), ops.ConvTransposeOptions{ConvOptions: ops.ConvOptions{Window: window}})
	}
	strided := func(x *te.Tensor) *te.Tensor {
		window := padded(3, 1)
		window.Strides = dims(2, 2)
		return ops.Conv(x, te.Constant("w", wavy(16, 1, 7, 7)), ops.ConvOptions{Window: window, Groups: 16})
	}
	warped := func(x *te.Tensor) *te.Tensor {
		return ops.GridSample(x, ops.Transpose(ops.Map(te.Expr.Add, x, x), 0, 2, 3, 1), ops.GridSampleOptions{})
	}
	inLongs := func(few, all *te.Tensor) *te.Tensor {
		long := func(e te.Expr) te.Expr { return e.Mul(te.Const(1 << 20)).Cast(ndarray.Int64) }
		return plain(ops.Map(long, few).Materialize(), ops.Map(long, all))
	}
	thin := [][]int{{8, 40}, {33, 35}, {50, 7}, {130, 33}, {420, 34}}
	return map[string]application{
		"reflection":   atSizes(bordered(ops.BorderReflect, 37, 20), dims(2, 90), dims(1, 38), dims(3, 5)),
		"edge":         atSizes(bordered(ops.BorderEdge, 40, 35), dims(2, 90), dims(3, 1)),
		"wrap":         atSizes(bordered(ops.BorderWrap, 33, 50), dims(2, 90), dims(3, 7)),
		"reflections":  atSizes(repeatedly(40, bordered(ops.BorderReflect, 3, -2)), dims(2, 70), dims(1, 6)),
		"tile":         atSizes(tiled, dims(3, 21), dims(2, 1), dims(0, 0)),
		"bilinear":     atSizes(resized(ops.ResizeOptions{}, 9, 21), dims(3, 5, 8), dims(4, 40, 77)),
		"antialiased":  atSizes(resized(ops.ResizeOptions{Antialias: true}, 5, 19), dims(3, 4, 8), dims(4, 31, 90)),
		"transposed":   atSizes(halves(transposed), thin...),
		"few_rows":     atSizes(halves(plain), thin...),
		"few_columns":  atSizes(halves(columns), thin...),
		"short_rows":   atSizes(func(x *te.Tensor) *te.Tensor { return ops.LogSoftmax(x, 1) }, dims(37, 1), dims(5, 3), dims(33, 16), dims(2, 17)),
		"short_texts":  atSizes(selfAttention, dims(3, 1, 32), dims(2, 8, 32), dims(2, 9, 32)),
		"axes_apart":   atSizes(apart, dims(9, 3, 70), dims(11, 2, 5)),
		"group_norm":   atSizes(groupNorm, dims(1, 3, 9, 11), dims(2, 3, 4, 5)),
		"scan_down":    atSizes(func(x *te.Tensor) *te.Tensor { return ops.CumSum(x, 0, ops.CumulativeOptions{}) }, dims(3, 4100), dims(9, 5)),
		"tiny_image":   atSizes(conv(96, 3, 1, 1), dims(1, 96, 2, 2), dims(1, 96, 9, 8), dims(2, 96, 1, 1), dims(1, 96, 1, 5), dims(1, 96, 4, 1)),
		"by_lines":     atSizes(conv(29, 3, 1, 2), dims(1, 2, 3, 4), dims(2, 2, 5, 119)),
		"by_images":    atSizes(conv(19, 2, 1, 1), dims(1, 9, 1, 2), dims(3, 9, 17, 23)),
		"grid_sample":  atSizes(warped, dims(1, 2, 3, 4), dims(2, 2, 9, 21)),
		"long_product": atSizes(halves(inLongs), thin[:4]...),
		"few_outputs":  atSizes(spread, dims(1, 5, 3, 4), dims(2, 5, 9, 11)),
		"planar_image": atSizes(strided, dims(1, 16, 5, 4), dims(2, 16, 23, 39)),
		"unrolled":     atSizes(unrolled, dims(70, 1, 5), dims(70, 9, 5)),
		"ordered_runs": atSizes(sortedRamps, dims(3, 131), dims(2, 64), dims(1, 9)),
		"many_pieces":  at(reversedInPieces, 300, 3),
	}
}

func TestKernelsThatDependOnSizes(t *testing.T) {
	var subjects []subject
	all := bySize()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		subjects = append(subjects, all[name].subject(t, name))
	}
	forEachBackend(t, func(t *testing.T, b backend) {
		if b.device != "cpu" && !b.isRealGPU() && b.name != "lavapipe" {
			t.Skip("these are too many to emulate")
		}
		b.check(t, compiler.Options{}, subjects...)
	})
}

func TestTransformsOfAnyLength(t *testing.T) {
	spectra := func(lengths ...int) (pairs []*ndarray.NDArray) {
		for _, length := range lengths {
			signal, want := normal(length, 2, 0, 1), mat.NewDense(length, 2, nil)
			points := make([]complex128, length)
			for i := range points {
				points[i] = complex(signal.At(i, 0), signal.At(i, 1))
			}
			for i, c := range fourier.NewCmplxFFT(length).Coefficients(nil, points) {
				want.SetRow(i, []float64{real(c), imag(c)})
			}
			pairs = append(pairs, fromMatrix(signal), fromMatrix(want))
		}
		return pairs
	}
	open, prime := input("x", n, te.Const(2)), input("x", te.Dims(2*263, 2)...)
	subjects := []subject{
		xToY("symbolic", open, ops.Fourier(open, 0, ops.FourierOptions{}), testenv.Model, spectra(1, 2, 3, 100, 256, 1031)...),
		xToY("prime", prime, ops.Fourier(prime, 0, ops.FourierOptions{}), testenv.Model, spectra(2*263)...),
	}
	forEachBackend(t, func(t *testing.T, b backend) {
		if b.name != "avx2" && !b.isRealGPU() || testing.Short() {
			t.Skip("a transform has many kernels")
		}
		b.checkAll(t, compiler.Options{}, subjects...)
	})
}

func TestDistancesAreTiled(t *testing.T) {
	centres, x := normal(45, 70, 0, 1), input("x", n, te.Const(70))
	stored := te.Constant("centres", fromMatrix(centres))
	y := te.Compute("y", te.Shape{n, te.Const(45)}, func(i, j te.Expr) te.Expr {
		return te.Sum(te.Dims(70), func(k te.Expr) te.Expr { return stored.At(j, k).Sub(x.At(i, k).Mul(te.Const(2))).Abs() })
	})
	var pairs []*ndarray.NDArray
	for _, rows := range []int{1, 37} {
		points, want := normal(rows, 70, 0, 1), mat.NewDense(rows, 45, nil)
		want.Apply(func(i, j int, _ float64) float64 {
			return floats.Distance(centres.RawRowView(j), floats.ScaleTo(make([]float64, 70), 2, points.RawRowView(i)), 1)
		}, want)
		pairs = append(pairs, fromMatrix(points), fromMatrix(want))
	}
	forEachBackend(t, func(t *testing.T, b backend) {
		options := compiler.Options{Dump: t.TempDir()}
		b.checkAll(t, options, xToY("distances", x, y, testenv.Float32, pairs...))
		assert.Contains(t, string(printedIR(t, options.Dump)), "contraction(")
	})
}

func TestSubnormalWeightsAreZeroUnlessStrict(t *testing.T) {
	const tiny, huge = 0x1p-130, 0x1p120
	x := input("x", te.Dims(1, 2)...)
	y := ops.MatMul(x, te.Constant("w", f32(dims(2, 2), tiny, 0x1p-126, 0, 0)))
	for strict, first := range map[bool]float64{false: 0, true: tiny * huge} {
		s := xToY("subnormal", x, y, testenv.Exact, f32(dims(1, 2), huge, 1), f32(dims(1, 2), first, 0x1p-6))
		backendNamed("portable").checkAll(t, compiler.Options{Strict: strict}, s)
	}
}

func TestASizeThatAGuardFixesIsAConstant(t *testing.T) {
	x := input("x", te.Const(1), te.Size("channels"), n)
	y := ops.Conv(x, te.Constant("w", wavy(4, 3, 1)), ops.ConvOptions{})
	model := backendNamed("portable").open(t, compiler.Options{}, te.NewFunc("f", []*te.Tensor{x}, y))
	assert.Equal(t, "float32[1, 3, n]", model.Inputs()[0].Type())
}

func TestAHeavyKernelOfNoFamilyIsNamed(t *testing.T) {
	x := input("x", te.Dims(600, 600)...)
	warningsOf := func(reduce func(te.Shape, func(te.Expr) te.Expr) te.Expr) (warnings []string) {
		y := te.Compute("paths", x.Shape(), func(i, j te.Expr) te.Expr {
			return reduce(te.Dims(600), func(k te.Expr) te.Expr { return x.At(i, k).Mul(x.At(k, j)) })
		})
		options := compiler.Options{Warn: func(message string) { warnings = append(warnings, message) }}
		backendNamed("portable").build(t, options, te.NewFunc("f", []*te.Tensor{x}, y))
		return warnings
	}
	assert.Empty(t, warningsOf(te.Sum[func(te.Expr) te.Expr]))
	warnings := warningsOf(te.Min[func(te.Expr) te.Expr])
	require.Len(t, warnings, 1)
	assert.Regexp(t, `"paths" .* schedule by hand`, warnings[0])
}

func TestAHeavyConstantIsFoldedByAKernel(t *testing.T) {
	const side = 600
	a, b, row := normal(side, side, 0, 1), normal(side, side, 0, 1), normal(1, side, 0, 1)
	x := input("x", te.Dims(1, side)...)
	y := ops.MatMul(x, ops.MatMul(te.Constant("a", fromMatrix(a)), te.Constant("b", fromMatrix(b))))
	backendNamed("portable").checkAll(t, compiler.Options{}, xToY("folded", x, y, testenv.Model, fromMatrix(row), fromMatrix(product(product(row, a), b))))
}

func TestStepsForOtherSizesDoNotRun(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	attention := bySize()["short_texts"].function("f")
	b := backend{target: "cpu:portable", device: "cpu"}
	b.require(t)
	function, err := plan.Find(b.reassemble(t, b.build(t, compiler.Options{}, attention)), "f", b.device)
	require.NoError(t, err)
	families := func(length int) (names []string) {
		steps, err := function.Profile(t.Context(), []*ndarray.NDArray{wavy(2, length, 32)}, 1)
		require.NoError(t, err)
		for _, step := range steps {
			name, _, _ := strings.Cut(step.Name, "_")
			names = append(names, name)
		}
		return slices.DeleteFunc(names, func(name string) bool { return name == "map" })
	}
	assert.Equal(t, []string{"rows", "rows", "contraction"}, families(3))
	assert.Equal(t, []string{"attention"}, families(40))
}
