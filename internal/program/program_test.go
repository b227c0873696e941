package program

import (
	"math"
	"math/big"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestSizesAreExactOrRefused(t *testing.T) {
	numbers := rapid.OneOf(rapid.Int64(), rapid.Int64Range(-9, 9), rapid.SampledFrom([]int64{math.MinInt64, math.MaxInt64, -1, 1 << 32}))
	rapid.Check(t, func(t *rapid.T) {
		a, b := numbers.Draw(t, "a"), numbers.Draw(t, "b")
		x, y, floor, rest := big.NewInt(a), big.NewInt(b), new(big.Int), new(big.Int)
		if b != 0 {
			ratio := new(big.Rat).SetFrac(x, y) // its denominator is positive, so Div rounds down
			rest.Sub(x, new(big.Int).Mul(floor.Div(ratio.Num(), ratio.Denom()), y))
		}
		for code, want := range map[SizeCode]*big.Int{SizeAdd: new(big.Int).Add(x, y), SizeMul: new(big.Int).Mul(x, y), SizeDiv: floor, SizeMod: rest} {
			f := Function{Sizes: []SizeOp{{Code: SizeSymbol}, {Code: SizeConst, A: b}, {Code: code, A: 0, B: 1}}}
			values, err := f.Evaluate([]int64{a})
			if !want.IsInt64() {
				require.ErrorIs(t, err, errOverflow, "operation %d", code)
				continue
			}
			require.NoError(t, err)
			require.Equal(t, want.Int64(), values[2], "operation %d", code)
		}
	})
}

func TestAFormulaStaysShort(t *testing.T) {
	f := Function{Symbols: []Symbol{{Name: "n"}}, Sizes: []SizeOp{{Code: SizeSymbol}}}
	for i := range int64(100) {
		f.Sizes = append(f.Sizes, SizeOp{Code: SizeAdd, A: i, B: i})
	}
	assert.Equal(t, "(n + n) + (n + n)", f.Formula(2))
	assert.Less(t, len(f.Formula(100)), 500)
}
