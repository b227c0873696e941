package onnx_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

const draws = 20000

// drawn runs a model with a seed, and returns an output.
func drawn(t *testing.T, fn *te.Func, seed uint64, x *ndarray.NDArray, name string) []float64 {
	outputs, err := fn.Eval(trivet.ContextWithSeed(t.Context(), seed), arrays{"x": x})
	require.NoError(t, err)
	wide, err := outputs[name].Cast(ndarray.Float64)
	require.NoError(t, err)
	values, err := ndarray.Data[float64](wide)
	require.NoError(t, err)
	return values
}

func TestRandomOperatorsHaveTheirDistributions(t *testing.T) {
	x, shape := list(t, slices.Repeat([]float32{0.3}, draws)...), intsAttribute("shape", 2, draws/2)
	const columns = 4
	for name, c := range map[string]struct {
		graph []fields
		cdf   func(float64) float64
	}{
		"normal":       {[]fields{node("y = RandomNormal", shape, floatAttribute("mean", 3), floatAttribute("scale", 2))}, distuv.Normal{Mu: 3, Sigma: 2}.CDF},
		"normal like":  {[]fields{node("y = RandomNormalLike x", intAttribute("dtype", typeDouble))}, distuv.UnitNormal.CDF},
		"uniform":      {[]fields{node("y = RandomUniform", shape, floatAttribute("low", -1), floatAttribute("high", 4))}, distuv.Uniform{Min: -1, Max: 4}.CDF},
		"uniform like": {[]fields{node("y = RandomUniformLike x")}, distuv.UnitUniform.CDF},
		"coins":        {[]fields{node("y = Bernoulli x")}, distuv.Bernoulli{P: 0.3}.CDF},
		"classes": {
			[]fields{
				floatList(t, "odds", 1, 0, 6, 3), intList("row", 1, columns), node("logs = Log odds"), node("logits = Reshape logs row"),
				node("y = Multinomial logits", intAttribute("sample_size", draws)),
			},
			distuv.NewCategorical([]float64{1, 0, 6, 3}, nil).CDF,
		},
	} {
		values := drawn(t, read(t, xToY(c.graph...)), 1, x, "y")
		require.Len(t, values, draws, name)
		slices.Sort(values)
		distance := 0.0
		for i, v := range values {
			if i+1 == draws || values[i+1] != v {
				distance = max(distance, math.Abs(float64(i+1)/draws-c.cdf(v)))
			}
		}
		assert.Less(t, distance, 2/math.Sqrt(draws), name) // Kolmogorov's statistic passes this once in 1,500 seeds
	}
}

func TestRandomNodesAreIndependent(t *testing.T) {
	x := zeros(t, ndarray.Float32, draws)
	fn := read(t, xToY(output("z"), output("fixed"), node("y = RandomNormalLike x"), node("z = RandomNormalLike x"),
		node("fixed = RandomNormalLike x", floatAttribute("seed", 5))))
	y := drawn(t, fn, 1, x, "y")
	for _, other := range [][]float64{drawn(t, fn, 1, x, "z"), drawn(t, fn, 2, x, "y"), append(y[1:], y[0])} {
		assert.InDelta(t, 0, stat.Correlation(y, other, nil), 4/math.Sqrt(draws))
	}
	assert.Equal(t, y, drawn(t, fn, 1, x, "y"))
	assert.Equal(t, drawn(t, fn, 1, x, "fixed"), drawn(t, fn, 2, x, "fixed"))
}
