package mathfn_test

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/mathfn"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
)

const samples = 6000

// expansion evaluates an expanded function, with or without fusing each product into the sum that uses it.
type expansion struct {
	dtype    ndarray.DType
	fused    bool
	nodes    []*ir.Expr // the arguments, then every other node after its operands
	operands [][]int
	values   []ir.Scalar
}

func expand(op ir.Op, dtype ndarray.DType, fused bool) *expansion {
	e := &expansion{dtype: dtype, fused: fused, nodes: []*ir.Expr{ir.NewVar("x", dtype)}, operands: [][]int{nil}}
	if op.IsBinary() {
		e.nodes, e.operands = append(e.nodes, ir.NewVar("y", dtype)), append(e.operands, nil)
	}
	e.add(mathfn.Expand(op, e.nodes...))
	e.values = make([]ir.Scalar, len(e.nodes))
	return e
}

func (e *expansion) add(node *ir.Expr) int {
	if at := slices.Index(e.nodes, node); at >= 0 {
		return at
	}
	operands := ir.Map(node.Args, e.add)
	e.nodes, e.operands = append(e.nodes, node), append(e.operands, operands)
	return len(e.nodes) - 1
}

func (e *expansion) at(args ...float64) float64 {
	for i, node := range e.nodes {
		var in [3]ir.Scalar
		for k, operand := range e.operands[i] {
			in[k] = e.values[operand]
		}
		switch node.Op {
		case ir.OpVar:
			e.values[i] = ir.FloatScalar(e.dtype, args[i])
		case ir.OpConst:
			e.values[i] = node.Bits
		case ir.OpSelect:
			e.values[i] = in[2-in[0]]
		case ir.OpCast:
			e.values[i] = ir.Convert(node.Args[0].Type, node.Type, in[0])
		case ir.OpBitcast:
			e.values[i] = ir.Decode(node.Type, ir.Encode(node.Args[0].Type, in[0]))
		default:
			e.values[i] = ir.Apply(node.Op, node.Args[0].Type, in[0], in[1])
			e.fuse(i)
		}
	}
	return e.value(len(e.nodes) - 1)
}

func (e *expansion) value(i int) float64 { return math.Float64frombits(e.values[i]) }

func (e *expansion) fuse(i int) {
	node := e.nodes[i]
	side := slices.IndexFunc(node.Args, func(arg *ir.Expr) bool { return arg.Op == ir.OpMul })
	if !e.fused || !node.Type.IsFloat() || side < 0 || node.Op != ir.OpAdd && node.Op != ir.OpSub {
		return
	}
	signs := [2]float64{1, 1}
	if node.Op == ir.OpSub {
		signs[1] = -1
	}
	factors, other := e.operands[e.operands[i][side]], e.operands[i][1-side]
	e.values[i] = ir.FloatScalar(node.Type, math.FMA(signs[side]*e.value(factors[0]), e.value(factors[1]), signs[1-side]*e.value(other)))
}

func (e *expansion) rounded(x float64) float64 {
	return math.Float64frombits(ir.FloatScalar(e.dtype, x))
}

// ulps is infinite unless zeros, infinities and NaN are just as wanted.
func (e *expansion) ulps(want, got float64) float64 {
	switch nearest := e.rounded(want); {
	case math.IsNaN(want) && math.IsNaN(got), math.IsInf(nearest, 0) && got == nearest:
		return 0
	case math.IsNaN(want - got), math.IsInf(want, 0), math.Signbit(want) != math.Signbit(got), want == 0 && got != 0:
		return math.Inf(1)
	case e.dtype == ndarray.Float32:
		return math.Abs(got-want) / math.Ldexp(1, max(math.Ilogb(want), -126)-23)
	}
	return math.Abs(got-want) / math.Ldexp(1, max(math.Ilogb(want), -1022)-52)
}

func eachVariant(t *testing.T, op ir.Op, test func(*testing.T, *expansion)) {
	for _, dtype := range []ndarray.DType{ndarray.Float32, ndarray.Float64} {
		for _, fused := range []bool{false, true} {
			t.Run(fmt.Sprintf("%v/%v/fused=%v", op, dtype, fused), func(t *testing.T) { test(t, expand(op, dtype, fused)) })
		}
	}
}

func specialValues() []float64 {
	values := []float64{
		0, 5e-324, 1e-310, 0x1p-1022, 1e-45, 1e-40, 0x1p-126, 1e-20, 0.5, 1 - 0x1p-24, 1, 1 + 0x1p-23, 1.5, 2, 3, 4, 9, 20,
		86.9, 88.5, 88.72, 88.73, 104, 709.7, 709.8, 740, 745, 746, 1e6, 1<<24 - 1, 1<<53 - 1, 1e30,
		math.MaxFloat32, 1e300, math.MaxFloat64, math.Inf(1), math.NaN(),
	}
	return append(values, ir.Map(values, func(x float64) float64 { return -x })...)
}

// arguments mixes special values, numbers of every size, and many of ordinary size.
func (e *expansion) arguments(t *testing.T) []float64 {
	random := testenv.Random(t, 1, 2)
	values := specialValues()
	for range samples / 4 {
		anything := math.Float64frombits(ir.Decode(e.dtype, random.Uint64()))
		values = append(values, anything, random.NormFloat64()/2, 8*random.Float64()-4, 60*random.NormFloat64())
	}
	return ir.Map(values, e.rounded)
}

func TestUnaryFunctions(t *testing.T) {
	for op, reference := range map[ir.Op]func(float64) float64{
		ir.OpExp: preciseExp, ir.OpExpm1: math.Expm1, ir.OpLog: preciseLog, ir.OpLog1p: math.Log1p,
		ir.OpTanh: math.Tanh, ir.OpErf: math.Erf, ir.OpAtan: math.Atan,
		ir.OpSin: func(x float64) float64 { return preciseSin(x, 0) },
		ir.OpCos: func(x float64) float64 { return preciseSin(x, 1) },
	} {
		eachVariant(t, op, func(t *testing.T, e *expansion) {
			worst, arguments := 0.0, e.arguments(t)
			if op == ir.OpSin || op == ir.OpCos { // the numbers of each type that are nearest to a multiple of pi/2
				arguments = append(arguments, e.rounded(math.Pi), e.rounded(math.Pi/2), 16367173*0x1p72, e.rounded(6381956970095103*0x1p797))
			}
			for _, x := range arguments {
				want, got := reference(x), e.at(x)
				if e.dtype == ndarray.Float32 && op == ir.OpExp && want < math.Exp2(-125.5) {
					want = 0
				}
				if e.dtype == ndarray.Float32 && op == ir.OpErf && math.Abs(got/want-1) < 4e-7 {
					continue
				}
				worst = max(worst, e.ulps(want, got))
				if worst > 5 {
					require.Failf(t, "inaccurate", "%v(%v) = %v, want %v: %.1f ulp", op, x, got, want, worst)
				}
			}
			t.Logf("%.2f ulp", worst)
		})
	}
}

func TestSmallAngles(t *testing.T) {
	for quarters, op := range []ir.Op{ir.OpSin, ir.OpCos} {
		for _, fused := range []bool{false, true} {
			e := &expansion{dtype: ndarray.Float32, fused: fused, nodes: []*ir.Expr{ir.NewVar("x", ndarray.Float32)}, operands: [][]int{nil}}
			e.add(mathfn.OfSmallAngle(op, e.nodes[0]))
			e.values = make([]ir.Scalar, len(e.nodes))
			arguments := e.arguments(t)
			for eighths := 1.0; eighths*math.Pi/4 < mathfn.SmallAngle; eighths++ { // where the most cancels, and the series are longest
				arguments = append(arguments, e.rounded(eighths*math.Pi/4), -e.rounded(eighths*math.Pi/4))
			}
			for _, x := range arguments {
				if math.Abs(x) < mathfn.SmallAngle {
					require.LessOrEqual(t, e.ulps(preciseSin(x, int64(quarters)), e.at(x)), 5.0, "%v(%v)", op, x)
				}
			}
		}
	}
}

func TestPow(t *testing.T) {
	eachVariant(t, ir.OpPow, func(t *testing.T, e *expansion) {
		check := func(x, y float64) {
			x, y = e.rounded(x), e.rounded(y)
			if want, got := precisePow(x, y), e.at(x, y); e.ulps(want, got) > 2 {
				require.Failf(t, "inaccurate", "pow(%v, %v) = %v, want %v", x, y, got, want)
			}
		}
		for _, x := range specialValues() {
			for _, y := range specialValues() {
				check(x, y)
			}
		}
		random := testenv.Random(t, 3, 4)
		for _, x := range e.arguments(t)[:samples/4] {
			y := (2*random.Float64() - 1) * map[ndarray.DType]float64{ndarray.Float32: 105, ndarray.Float64: 750}[e.dtype] / math.Log(math.Abs(x))
			check(math.Abs(x), y)
			check(x, math.Round(y))
		}
	})
}

func TestFmodIsExact(t *testing.T) {
	eachVariant(t, ir.OpFmod, func(t *testing.T, e *expansion) {
		check := func(x, y float64) {
			x, y = e.rounded(x), e.rounded(y)
			if want, got := math.Mod(x, y), e.at(x, y); e.ulps(want, got) > 0 {
				require.Failf(t, "inexact", "fmod(%v, %v) = %v, want %v", x, y, got, want)
			}
		}
		for _, x := range specialValues() {
			for _, y := range specialValues() {
				check(x, y)
			}
		}
		random := testenv.Random(t, 5, 6)
		for range samples {
			x, y := math.Float64frombits(ir.Decode(e.dtype, random.Uint64())), math.Float64frombits(ir.Decode(e.dtype, random.Uint64()))
			check(x, y)
			check(y*float64(random.IntN(1000)), y)
		}
	})
}

func TestExactResults(t *testing.T) {
	for op, cases := range map[ir.Op][][2]float64{
		ir.OpExp:   {{0, 1}, {-1000, 0}},
		ir.OpExpm1: {{-100, -1}},
		ir.OpCos:   {{0, 1}},
		ir.OpTanh:  {{20, 1}, {math.Inf(1), 1}, {math.Inf(-1), -1}},
		ir.OpErf:   {{6, 1}, {math.Inf(1), 1}, {math.Inf(-1), -1}},
	} {
		eachVariant(t, op, func(t *testing.T, e *expansion) {
			for _, c := range cases {
				assert.Equal(t, c[1], e.at(c[0]), "at %v", c[0])
			}
		})
	}
	eachVariant(t, ir.OpPow, func(t *testing.T, e *expansion) {
		for x := -12.0; x <= 12; x++ {
			for y, want := 0.0, 1.0; y <= 6; y, want = y+1, want*x {
				assert.Equal(t, want, e.at(x, y), "%v^%v", x, y)
			}
		}
	})
}

func TestExpMeetsNoDenormal(t *testing.T) {
	e := expand(ir.OpExp, ndarray.Float32, false)
	for x := -110.0; x < -80; x += 0.01 {
		e.at(x)
		for i, node := range e.nodes {
			size := math.Abs(e.value(i))
			require.False(t, node.Type == ndarray.Float32 && size > 0 && size < 0x1p-126, "at %v", x)
		}
	}
}

func TestHotFunctionsAreShort(t *testing.T) {
	for op, limit := range map[ir.Op]int{ir.OpExp: 13, ir.OpTanh: 15, ir.OpErf: 17} {
		count, divisions := 0, 0
		for _, node := range expand(op, ndarray.Float32, true).nodes {
			fuses := (node.Op == ir.OpAdd || node.Op == ir.OpSub) && (node.Args[0].Op == ir.OpMul || node.Args[1].Op == ir.OpMul)
			if len(node.Args) > 0 && node.Op != ir.OpBitcast && !fuses {
				count++
			}
			if node.Op == ir.OpDiv {
				divisions++
			}
		}
		assert.Equal(t, limit, count, op)
		assert.LessOrEqual(t, divisions, 1, op)
	}
}

// Package math loses bits in Pow and near the zeros of Sin and, on amd64, at the ends of the range of Exp and Log.
// The references below use it for special values only.

func wide(x float64) *big.Float { return new(big.Float).SetPrec(128).SetFloat64(x) }

func narrow(x *big.Float) float64 {
	result, _ := x.Float64()
	return result
}

func wideExp(x *big.Float) *big.Float {
	const halvings = 20
	small, term, sum := wide(0).SetMantExp(x, -halvings), wide(1), wide(1)
	for k := 1.0; k < 10; k++ {
		sum.Add(sum, term.Quo(term.Mul(term, small), wide(k)))
	}
	for range halvings {
		sum.Mul(sum, sum)
	}
	return sum
}

// wideLog takes one step of Newton's method.
func wideLog(x float64) *big.Float {
	guess := preciseLog(x)
	step := wide(x).Mul(wide(x), wideExp(wide(-guess)))
	return step.Add(step.Sub(step, wide(1)), wide(guess))
}

func preciseExp(x float64) float64 {
	if math.Abs(x) < 800 {
		return narrow(wideExp(wide(x)))
	}
	return math.Exp(x)
}

func preciseLog(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p100) - 100*math.Ln2
	}
	return math.Log(x)
}

func precisePow(x, y float64) float64 {
	rough := math.Pow(x, y)
	if size := math.Abs(y * preciseLog(math.Abs(x))); !(size > 0 && size < 800) || math.IsNaN(rough) {
		return rough
	}
	return math.Copysign(narrow(wideExp(wide(0).Mul(wideLog(math.Abs(x)), wide(y)))), rough)
}

// halfPi has 1,300 bits, from pi/2 = 1 + 1/3 + (1*2)/(3*5) + ...
var halfPi = func() *big.Float {
	term, sum := wide(1).SetPrec(1300), wide(1).SetPrec(1300)
	for k := 1.0; k < 1300; k++ {
		sum.Add(sum, term.Quo(term.Mul(term, wide(k)), wide(2*k+1)))
	}
	return sum
}()

func preciseSin(x float64, quarters int64) float64 {
	turns, r := new(big.Int), x
	if size := math.Abs(x); size > 1 && size <= math.MaxFloat64 {
		quotient := new(big.Float).Quo(wide(x), halfPi)
		quotient.Add(quotient, wide(math.Copysign(0.5, x))).Int(turns)
		r = narrow(quotient.Sub(wide(x), quotient.Mul(quotient.SetInt(turns), halfPi)))
	}
	quadrant := turns.Add(turns, big.NewInt(quarters)).Mod(turns, big.NewInt(4)).Int64()
	return [...]float64{math.Sin(r), math.Cos(r), -math.Sin(r), -math.Cos(r)}[quadrant]
}
