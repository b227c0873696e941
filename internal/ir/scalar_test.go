package ir_test

import (
	"math"
	"math/big"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

func floorDivide[T integer](a, b T) T {
	exact := func(x T) *big.Int {
		if x < 0 {
			return big.NewInt(int64(x))
		}
		return new(big.Int).SetUint64(uint64(x))
	}
	ratio := new(big.Rat).SetFrac(exact(a), exact(b))
	floor := new(big.Int).Div(ratio.Num(), ratio.Denom()) // Euclidean, and the denominator is positive
	if floor.Sign() < 0 {
		return T(floor.Int64())
	}
	return T(floor.Uint64())
}

func checkAgainstGo[T integer](t *testing.T) {
	dtype := ndarray.DTypeOf[T]()
	truth := func(holds bool) T { return map[bool]T{true: 1}[holds] }
	for _, x := range extremes {
		for _, y := range extremes {
			a, b := T(x), T(y)
			count := uint64(b) % uint64(8*dtype.Size())
			want := map[ir.Op]T{
				ir.OpAdd: a + b, ir.OpSub: a - b, ir.OpMul: a * b, ir.OpMin: min(a, b), ir.OpMax: max(a, b),
				ir.OpAnd: a & b, ir.OpOr: a | b, ir.OpXor: a ^ b, ir.OpShl: a << count, ir.OpShr: a >> count,
				ir.OpEq: truth(a == b), ir.OpLt: truth(a < b), ir.OpLe: truth(a <= b), ir.OpNeg: -a, ir.OpNot: ^a,
				ir.OpAbs: a - 2*min(a, 0), ir.OpDiv: 0, ir.OpRem: 0, ir.OpFloorDiv: 0, ir.OpMod: 0,
			}
			if b != 0 {
				want[ir.OpDiv], want[ir.OpRem], want[ir.OpFloorDiv], want[ir.OpMod] = a/b, a%b, floorDivide(a, b), a-b*floorDivide(a, b)
			}
			for op, value := range want {
				require.Equal(t, uint64(value), ir.Apply(op, dtype, uint64(a), uint64(b)), "%v of the %v values %d and %d", op, dtype, a, b)
			}
		}
	}
}

func TestIntegersBehaveAsGos(t *testing.T) {
	checkAgainstGo[int8](t)
	checkAgainstGo[int16](t)
	checkAgainstGo[int32](t)
	checkAgainstGo[int64](t)
	checkAgainstGo[uint8](t)
	checkAgainstGo[uint16](t)
	checkAgainstGo[uint32](t)
	checkAgainstGo[uint64](t)
}

func TestFloatsBecomeIntegersBySaturating(t *testing.T) {
	for _, c := range []struct {
		from float64
		to   ndarray.DType
		want int64
	}{
		{-1.9, ndarray.Int8, -1}, {127.9, ndarray.Int8, 127}, {300, ndarray.Int8, 127}, {-300, ndarray.Int8, -128},
		{-1, ndarray.Uint8, 0}, {math.NaN(), ndarray.Int32, 0}, {math.Inf(1), ndarray.Int64, math.MaxInt64},
		{1 << 63, ndarray.Int64, math.MaxInt64}, {1 << 63, ndarray.Uint64, math.MinInt64}, {1 << 64, ndarray.Uint64, -1},
		{math.NaN(), ndarray.Bool, 1}, {0.1, ndarray.Bool, 1},
	} {
		assert.Equal(t, c.want, int64(ir.Convert(ndarray.Float64, c.to, math.Float64bits(c.from))), "%v as %v", c.from, c.to)
	}
}

func TestEveryHalfSurvivesDecodingAndEncoding(t *testing.T) {
	for _, half := range []ndarray.DType{ndarray.Float16, ndarray.BFloat16} {
		for bits := range uint64(1 << 16) {
			x := ir.Decode(half, bits)
			if again := ir.Encode(half, x); math.IsNaN(math.Float64frombits(x)) {
				require.True(t, math.IsNaN(math.Float64frombits(ir.Decode(half, again))))
			} else if again != bits {
				t.Fatalf("the %v %#x came back as %#x", half, bits, again)
			}
		}
	}
}
