package tests

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/decodertest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// open returns a model on a backend whose code runs in this process.
func (b backend) open(t *testing.T, options compiler.Options, fn *te.Func) *trivet.Model {
	if b.device == "" || b.device == qemu {
		t.Skip("its code does not run in this process")
	}
	model, err := trivet.Open(b.compile(t, options, fn), trivet.WithDevice(b.device))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	return model
}

func (b backend) checkGreedy(t *testing.T, options compiler.Options, name string) {
	fn, err := onnx.ReadFile(decodertest.Path(t, name))
	require.NoError(t, err)
	model := b.open(t, options, fn)
	for _, form := range []string{"prompt", "step"} {
		require.NotNil(t, model.Form(form), "%s of %s", form, name)
		assert.Len(t, model.Form(form).InPlace(), len(model.Outputs())-1, "%s of %s", form, name)
	}
	takes := func(input string) bool {
		return slices.ContainsFunc(model.Form("step").Inputs(), func(p trivet.Param) bool { return p.Name == input })
	}
	assert.Equal(t, takes("past_room"), takes("past_length"), "the step of %s takes its length as data", name)
	prompt, want := decodertest.Greedy(t, name)
	assert.Equal(t, want, greedy(t, model, prompt, len(want)), name)
}

func TestDecodersWriteTheirGreedyTokens(t *testing.T) {
	testenv.Slow(t)
	forEachBackend(t, func(t *testing.T, b backend) {
		names := decodertest.Names
		if every := b.isRealGPU() || b.name == "avx2" || b.name == "gfx942" || b.name == "lavapipe"; !every {
			names = names[:1]
		}
		for _, name := range names {
			b.checkGreedy(t, compiler.Options{}, name)
		}
		if b.isRealGPU() || b.name == "gfx942" { // this one's choices are far enough from ties
			b.checkGreedy(t, compiler.Options{Precision: "f16"}, "llama_genai_int4")
		}
	})
}

func TestAScatterUpdatesItsInputInPlace(t *testing.T) {
	cache := te.Placeholder("cache", ndarray.Float32, te.Const(1), te.Size("capacity"))
	fresh, start := te.Placeholder("fresh", ndarray.Float32, te.Dims(1, 2)...), te.Placeholder("start", ndarray.Int64, te.Const(1))
	updated := ops.UpdateCache(cache, fresh, start, 1, ops.BorderConstant).Named("updated")
	fn := te.NewFunc("update", []*te.Tensor{cache, fresh, start}, updated, ops.Sum(updated, 1).Named("total"))
	forEachBackend(t, func(t *testing.T, b backend) {
		model := b.open(t, compiler.Options{}, fn)
		require.Equal(t, map[string]string{"updated": "cache"}, model.InPlace())
		for _, device := range []ndarray.Device{model.Device(), {}} {
			held, other, total := arrayOn(t, device, []float32{1, 2, 3, 4}, 1, 4), arrayOn(t, device, make([]float32, 4), 1, 4), arrayOn(t, device, []float32{0}, 1)
			run := func(start int64, into *ndarray.NDArray) []float32 {
				inputs := map[string]*ndarray.NDArray{"cache": held, "fresh": arrayOn(t, device, []float32{10, 20}, 1, 2), "start": arrayOn(t, device, []int64{start}, 1)}
				require.NoError(t, model.RunInto(t.Context(), inputs, map[string]*ndarray.NDArray{"updated": into, "total": total}))
				return append(valuesOf(t, into), valuesOf(t, total)...)
			}
			assert.Equal(t, []float32{1, 10, 20, 4, 35}, run(1, held))
			assert.Equal(t, []float32{1, 10, 10, 20, 41}, run(2, other), "the same sizes, but another array")
			assert.Equal(t, []float32{10, 20, 20, 4, 54}, run(0, held))
		}
	})
}

func TestAnOutputMayOverlapOnlyTheWholeInputThatItUpdates(t *testing.T) {
	cache, fresh := te.Placeholder("cache", ndarray.Float32, te.Dims(1, 4)...), te.Placeholder("fresh", ndarray.Float32, te.Dims(1, 2)...)
	start := te.Placeholder("start", ndarray.Int64, te.Const(1))
	inputs, portable := []*te.Tensor{cache, fresh, start}, backendNamed("portable")
	updated := ops.UpdateCache(cache, fresh, start, 1, ops.BorderConstant).Named("updated")
	values := make([]float32, 5)
	over := func(from, to int) *ndarray.NDArray {
		array, err := ndarray.FromSlice(values[from:to], 1, to-from)
		require.NoError(t, err)
		return array
	}
	given := map[string]*ndarray.NDArray{"cache": over(0, 4), "fresh": arrayOn(t, ndarray.Device{}, []float32{1, 2}, 1, 2), "start": arrayOn(t, ndarray.Device{}, []int64{0}, 1)}
	model := portable.open(t, compiler.Options{}, te.NewFunc("update", inputs, updated))
	assert.ErrorContains(t, model.RunInto(t.Context(), given, map[string]*ndarray.NDArray{"updated": over(1, 5)}), `shares memory with input "cache"`)
	given["fresh"] = over(2, 4)
	assert.ErrorContains(t, model.RunInto(t.Context(), given, map[string]*ndarray.NDArray{"updated": over(0, 4)}), `shares memory with input "fresh"`)

	change := ops.Map(te.Expr.Sub, updated, cache).Named("change")
	assert.Empty(t, portable.open(t, compiler.Options{}, te.NewFunc("update", inputs, updated, change)).InPlace(), "the old values are read afterwards")
}

func arrayOn[T ndarray.Element](t *testing.T, device ndarray.Device, values []T, shape ...int) *ndarray.NDArray {
	array, err := ndarray.FromSlice(values, shape...)
	require.NoError(t, err)
	array, err = array.To(t.Context(), device)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, array.Close()) })
	return array
}

func valuesOf(t *testing.T, array *ndarray.NDArray) []float32 {
	array, err := array.To(t.Context(), ndarray.Device{})
	require.NoError(t, err)
	values, err := ndarray.Data[float32](array)
	require.NoError(t, err)
	return values
}
