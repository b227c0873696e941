package passes_test

import (
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/serialize"
	"github.com/trivet/trivet/te"
)

type (
	pair   = [2]int
	arrays = map[string]*ndarray.NDArray
)

// recorder is a library that notes its calls, and answers them in te.
type recorder struct {
	convolutions []te.Conv2DParams
	products     int
	operands     []*te.Tensor
}

func (r *recorder) library() te.Library {
	return te.Library{
		Name: "recorder",
		Conv2D: func(x, w *te.Tensor, p te.Conv2DParams) *te.Tensor {
			r.convolutions, r.operands = append(r.convolutions, p), append(r.operands, x, w)
			window := ops.Window{Strides: p.Stride[:], Dilations: p.Dilation[:], Before: p.Padding[:], After: p.Padding[:]}
			return ops.Conv(x, w, ops.ConvOptions{Window: window, Groups: p.Groups}).Materialize()
		},
		MatMul: func(a, b *te.Tensor) *te.Tensor {
			r.products, r.operands = r.products+1, append(r.operands, a, b)
			return ops.MatMul(a, b).Materialize()
		},
	}
}

func withExterns(t *testing.T, fn *te.Func, half ndarray.DType, libraries ...te.Library) (*ir.Func, error) {
	node, err := (*ir.Handle)(fn).Func()
	require.NoError(t, err)
	node, err = passes.Check(node)
	require.NoError(t, err)
	return passes.Externs(node, libraries, ndarray.CPU, half)
}

func eval(t *testing.T, fn *ir.Func, inputs arrays) (arrays, error) {
	return (*te.Func)(ir.NewHandle(fn, nil)).Eval(t.Context(), inputs)
}

func floats(name string, shape ...int) *te.Tensor {
	return te.Placeholder(name, ndarray.Float32, te.Dims(shape...)...)
}

// noise fills the inputs, with 7 for every symbolic size.
func noise(t *testing.T, inputs ...*te.Tensor) arrays {
	random, filled := rand.New(rand.NewPCG(1, 2)), arrays{}
	for _, in := range inputs {
		array, err := ndarray.New(ndarray.Float32, ir.Map(in.Shape(), func(size te.Expr) int {
			if n, constant := size.Int(); constant {
				return n
			}
			return 7
		})...)
		require.NoError(t, err)
		values, err := ndarray.Data[float32](array)
		require.NoError(t, err)
		for i := range values {
			values[i] = float32(random.NormFloat64())
		}
		filled[in.Name()] = array
	}
	return filled
}

// offered lowers y, checks that its values stay the same, and returns what the library was asked for.
func offered(t *testing.T, y *te.Tensor, inputs ...*te.Tensor) *recorder {
	t.Helper()
	fn, r := te.NewFunc("f", inputs, y.Named("y")), new(recorder)
	lowered, err := withExterns(t, fn, 0, r.library())
	require.NoError(t, err)
	values := noise(t, inputs...)
	want, err := fn.Eval(t.Context(), values)
	require.NoError(t, err)
	got, err := eval(t, lowered, values)
	require.NoError(t, err)
	testenv.CloseArrays(t, want["y"], got["y"], testenv.Float32)
	return r
}

func TestConvolutionIsOfferedAsWritten(t *testing.T) {
	want := te.Conv2DParams{Stride: pair{2, 3}, Padding: pair{1, 2}, Dilation: pair{2, 1}, Groups: 2}
	symbolic := te.Placeholder("x", ndarray.Float32, te.Size("n"), te.Const(6), te.Size("h"), te.Size("w"))
	for _, x := range []*te.Tensor{floats("x", 2, 6, 9, 11), symbolic} {
		w := floats("w", 4, 3, 3, 4)
		r := offered(t, new(recorder).library().Conv2D(x.Named("alias"), w, want), x, w)
		assert.Equal(t, []te.Conv2DParams{want}, r.convolutions)
		assert.Equal(t, []*te.Tensor{x, w}, r.operands, "operands are not copied")
	}
}

func TestEveryGeometry(t *testing.T) {
	random := testenv.Random(t, 3, 4)
	upTo := func(n int) int { return 1 + random.IntN(n) }
	for range testenv.Draws(300) {
		groups, channels, kernel := upTo(3), upTo(3), pair{upTo(3), upTo(3)}
		window := ops.Window{
			Strides: []int{upTo(3), upTo(3)}, Dilations: []int{upTo(2), upTo(2)},
			Before: []int{upTo(3) - 1, upTo(3) - 1}, After: []int{upTo(3) - 1, upTo(3) - 1},
		}
		x, w := floats("x", upTo(2), groups*channels, upTo(7), upTo(7)), floats("w", groups*upTo(3), channels, kernel[0], kernel[1])
		y := ops.Conv(x, w, ops.ConvOptions{Window: window, Groups: groups})
		if y.Err() != nil {
			continue
		}
		node, err := (*ir.TensorHandle)(y).Tensor()
		require.NoError(t, err)
		// A window that lies in the padding, or of one element, leaves no sum of products.
		if r := offered(t, y, x, w); len(node.Reads()) == 2 && node.Body.HasReduce() {
			assert.Len(t, r.convolutions, 1, "%v and %v with %+v in %d groups", x, w, window, groups)
		}
	}
}

func TestChannelsLastWithAnEpilogue(t *testing.T) {
	x, w := floats("x", 2, 8, 9, 3), floats("w", 3, 2, 3, 5)
	y := te.Compute("y", te.Dims(2, 3, 8, 5), func(n, i, j, k te.Expr) te.Expr {
		return te.Sum(te.Dims(3, 2, 3), func(r, s, c te.Expr) te.Expr {
			return w.At(r, s, c, k).Mul(x.At(n, i.Add(i).Add(r), j.Add(s), c))
		}).Max(te.Const(0))
	})
	assert.Equal(t, []te.Conv2DParams{{Stride: pair{2, 1}, Dilation: pair{1, 1}, Groups: 1}}, offered(t, y, x, w).convolutions)
}

func TestLookalikesAreGenerated(t *testing.T) {
	x, w := floats("x", 1, 4, 8, 8), floats("w", 4, 4, 3, 3)
	type reader = func(k, c, i, j, r, s te.Expr) te.Expr
	for name, read := range map[string]reader{
		"masked": func(_, c, i, j, r, s te.Expr) te.Expr {
			return te.Select(i.Add(r).Ge(te.Const(2)), x.At(te.Const(0), c, i.Add(r), j.Add(s)), te.Const(0))
		},
		"flipped": func(_, c, i, j, r, s te.Expr) te.Expr {
			return x.At(te.Const(0), c, i.Sub(r).Add(te.Const(2)), j.Add(s))
		},
		"diagonal": func(_, c, i, _, r, s te.Expr) te.Expr { return x.At(te.Const(0), c, i.Add(r), i.Add(s)) },
		"rotated": func(k, c, i, j, r, s te.Expr) te.Expr {
			return x.At(te.Const(0), c.Add(k).Mod(te.Const(4)), i.Add(r), j.Add(s))
		},
	} {
		y := te.Compute("y", te.Dims(4, 6, 6), func(k, i, j te.Expr) te.Expr {
			return te.Sum(te.Dims(4, 3, 3), func(c, r, s te.Expr) te.Expr { return read(k, c, i, j, r, s).Mul(w.At(k, c, r, s)) })
		})
		assert.Empty(t, offered(t, y, x, w).operands, name)
	}
}

func TestProducts(t *testing.T) {
	sizes := map[rune]te.Expr{'b': te.Size("b"), 'h': te.Const(2), 'm': te.Const(3), 'n': te.Const(4), 'k': te.Const(5)}
	for equation, want := range map[string]int{
		"mk,kn->mn": 1, "km,nk->nm": 1, "bmk,kn->bmn": 1, "bhmk,hkn->bnm": 1, "k,kn->n": 1, "mk,k->m": 1, "mb,bn->mn": 1,
		"bmk,bkn->bmn": 0, "bhmk,bhnk->bhmn": 0, "mk,mk->m": 0, "k,k->": 0,
	} {
		var inputs []*te.Tensor
		for i, term := range strings.Split(strings.Split(equation, "->")[0], ",") {
			shape := ir.Map([]rune(term), func(letter rune) te.Expr { return sizes[letter] })
			inputs = append(inputs, te.Placeholder("xy"[i:i+1], ndarray.Float32, shape...))
		}
		r := offered(t, ops.Einsum(equation, inputs...), inputs...)
		assert.Equal(t, want, r.products, equation)
		assert.Empty(t, r.convolutions, equation)
	}
}

func loadArrays(t *testing.T, folder string, tensors []*te.Tensor) arrays {
	loaded := arrays{}
	for _, tensor := range tensors {
		var err error
		loaded[tensor.Name()], err = serialize.LoadArray(filepath.Join(folder, tensor.Name()+".npy"))
		require.NoError(t, err)
	}
	return loaded
}

func TestModels(t *testing.T) {
	testenv.Slow(t)
	for _, c := range []struct {
		name                   string
		half                   ndarray.DType
		tolerance              testenv.Tolerance
		convolutions, products int
	}{
		{"resnet_tiny", 0, testenv.Model, 15, 1},
		{"resnet_tiny", ndarray.Float16, testenv.BFloat16, 15, 1},
		{"mobilenet_tiny", 0, testenv.Model, 22, 2},
		{"bert_tiny", 0, testenv.Model, 0, 13}, // all but attention's four, which are batches
	} {
		folder := testenv.Testdata(t, "onnx", c.name)
		fn, err := onnx.ReadFile(filepath.Join(folder, "model.onnx"))
		require.NoError(t, err)
		r := new(recorder)
		lowered, err := withExterns(t, fn, c.half, r.library())
		require.NoError(t, err)
		assert.Equal(t, pair{c.convolutions, c.products}, pair{len(r.convolutions), r.products}, c.name)
		got, err := eval(t, passes.Fuse(lowered), loadArrays(t, filepath.Join(folder, "inputs"), fn.Inputs()))
		require.NoError(t, err)
		for name, want := range loadArrays(t, filepath.Join(folder, "outputs"), fn.Outputs()) {
			testenv.CloseArrays(t, want, got[name], c.tolerance)
		}
	}
}

// calling returns a library of extern products, for the given types only.
func calling(function string, dtypes ...ndarray.DType) te.Library {
	return te.Library{Name: function, MatMul: func(a, b *te.Tensor) *te.Tensor {
		if !slices.Contains(dtypes, a.DType()) {
			return nil
		}
		return te.Extern(function, a.DType(), te.Shape{a.Dim(0), b.Dim(1)}, a, b)
	}}
}

// steps lists what is stored once fn is fused: each tensor's extern function, if any, and its type.
func steps(fn *ir.Func) (listed []string) {
	for _, t := range ir.Sorted(passes.Fuse(fn).Outputs...) {
		if t.Kind != ir.Input && !t.IsConstant() {
			listed = append(listed, strings.TrimSpace(t.Function+" "+t.Type.String()))
		}
	}
	return listed
}

func TestChoiceOfLibraryAndType(t *testing.T) {
	x, w := floats("x", 3, 3), te.Constant("w", noise(t, floats("w", 3, 3))["w"])
	hidden := ops.Map(te.Expr.Add, ops.MatMul(x, w), w)
	fn := te.NewFunc("residual", []*te.Tensor{x}, ops.Map(te.Expr.Add, ops.MatMul(hidden, w), hidden))
	both, wide := calling("both", ndarray.Float16, ndarray.Float32), calling("wide", ndarray.Float32)
	elsewhere := both
	elsewhere.Device = ndarray.CUDA
	for _, c := range []struct {
		half      ndarray.DType
		libraries []te.Library
		want      []string
	}{
		{0, []te.Library{elsewhere, {}, calling("none")}, []string{"float32", "float32"}},
		{0, []te.Library{both, wide}, []string{"both float32", "float32", "both float32", "float32"}},
		{ndarray.Float16, []te.Library{wide, both}, []string{"wide float32", "float32", "wide float32", "float32"}},
		// The hidden layer is stored once, though a generated kernel reads it too.
		{ndarray.Float16, []te.Library{both}, []string{"float16", "both float16", "float16", "both float16", "float32"}},
	} {
		lowered, err := withExterns(t, fn, c.half, c.libraries...)
		require.NoError(t, err)
		assert.Equal(t, c.want, steps(lowered))
	}
}

func TestLibraryMistakes(t *testing.T) {
	x := floats("x", 3, 3)
	fn := te.NewFunc("square", []*te.Tensor{x}, ops.MatMul(x, x))
	for message, result := range map[string]*te.Tensor{
		`library faulty, given "x" and "x": no licence`: te.Failed(errors.New("no licence")),
		"want float32 with 2 axes":                      te.Extern("f", ndarray.Float32, te.Dims(9)),
		"its result is int32":                           te.Extern("f", ndarray.Int32, te.Dims(3, 3)),
		"out of range":                                  te.Extern("f", ndarray.Float32, te.Dims(3, 2)),
	} {
		_, err := withExterns(t, fn, 0, te.Library{Name: "faulty", MatMul: func(_, _ *te.Tensor) *te.Tensor { return result }})
		assert.ErrorContains(t, err, message)
	}
}

func TestLibraryConditionsBecomeGuards(t *testing.T) {
	n := te.Size("n")
	x := te.Placeholder("x", ndarray.Float32, n, n)
	lowered, err := withExterns(t, te.NewFunc("square", []*te.Tensor{x}, ops.MatMul(x, x)), 0, te.Library{MatMul: func(a, b *te.Tensor) *te.Tensor {
		return ops.MatMul(a, b).Require(n.Lt(te.Const(5)), "too many rows")
	}})
	require.NoError(t, err)
	_, err = eval(t, passes.Fuse(lowered), noise(t, x))
	assert.ErrorContains(t, err, "too many rows")
}
