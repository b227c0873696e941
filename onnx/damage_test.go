package onnx

import (
	"flag"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
)

var damageRounds = flag.Int("damage", 3, "how many damaged copies of each node test to import")

// checkDamagedCases spoils numbers in valid models. Each must then be imported or refused, without an internal error.
func checkDamagedCases(t *testing.T, cases []*testCase) {
	random := testenv.Random(t, 1, 2)
	awkward := []int64{0, 1, 2, 3, 7, -1, -2, -9, 1 << 20, 1 << 31, 1 << 47, math.MaxInt64, math.MinInt64}
	for _, c := range cases {
		if c.fn == nil || c.operator == "" {
			continue
		}
		for range testenv.Draws(*damageRounds) {
			model := c.decode(t)
			graph, numbers := model.Graph, []*int64{}
			for _, a := range graph.Nodes[0].Attributes {
				a.Ints = a.Ints[min(len(a.Ints), random.IntN(8)/7):]
				numbers = append(numbers, &a.Int)
				for i := range a.Ints {
					numbers = append(numbers, &a.Ints[i])
				}
			}
			var options []Option
			for _, in := range graph.Inputs {
				if !c.isBound(in.Name) {
					in.Dims = in.Dims[min(len(in.Dims), random.IntN(8)/7):]
					for i := range in.Dims {
						numbers = append(numbers, &in.Dims[i].Value)
					}
					continue
				}
				constant := c.sets[0].inputs[in.Name]
				if values, err := ndarray.Data[int64](constant); err == nil {
					values = slices.Clone(values)
					constant, err = ndarray.FromSlice(values, constant.Shape()...)
					require.NoError(t, err)
					for i := range values {
						numbers = append(numbers, &values[i])
					}
				}
				options = append(options, WithConstant(in.Name, constant))
			}
			for i := 0; i < 2 && len(numbers) > 0; i++ {
				*numbers[random.IntN(len(numbers))] = awkward[random.IntN(len(awkward))]
			}
			_, err := convertModel(model, nil, options)
			assert.NotErrorIs(t, err, errInternal, c.name)
		}
	}
}
