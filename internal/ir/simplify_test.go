package ir_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
)

// checkValueAndBounds compares f as written with f simplified, and with the bounds of the result.
func checkValueAndBounds(t *testing.T, s *space, f formula) {
	t.Helper()
	for p := range s.points() {
		want, got := int64(f.value(p)), int64(evaluate(f.node, p))
		switch {
		case s.undefined:
		case got != want:
			t.Errorf("%s\nbecame %v\nwhich is %d, not %d, at%s", f.text, f.node, got, want, s.describe(p))
			return
		case got < f.node.Min || got > f.node.Max:
			t.Errorf("%s\nbecame %v\nwhich is %d, outside [%d, %d], at%s", f.text, f.node, got, f.node.Min, f.node.Max, s.describe(p))
			return
		}
	}
}

func TestSimplifyingKeepsIndices(t *testing.T) {
	forEachSpace(t, func(s *space) {
		checkValueAndBounds(t, s, s.index(1+s.IntN(3)))
		checkValueAndBounds(t, s, s.condition(1+s.IntN(2)))
	})
}

func TestSimplifyingKeepsDataThatWraps(t *testing.T) {
	forEachSpace(t, func(s *space) { checkValueAndBounds(t, s, s.number(pick(s, integers...), 1+s.IntN(3))) })
}

func TestWhatIsProvedHolds(t *testing.T) {
	proved := 0
	forEachSpace(t, func(s *space) {
		known, holds := s.condition(1), s.IntN(3) > 0
		facts := ir.Facts{}.Given(known.node, holds)
		// Claims near the fact are the ones that it can decide.
		sides := []formula{s.index(1), s.index(2), s.scale(), leaf(ir.Int(0))}
		for _, comparison := range append(ir.Find(ir.OpLt, known.node), ir.Find(ir.OpLe, known.node)...) {
			for _, side := range comparison.Args {
				sides = append(sides, leaf(side), s.binary(pick(s, ir.OpAdd, ir.OpFloorDiv, ir.OpMul, ir.OpMin), leaf(side), s.scale()))
			}
		}
		for range 8 {
			a, b, strict := pick(s, sides...), pick(s, sides...), s.IntN(2) == 0
			if strict && !facts.Less(a.node, b.node) || !strict && !facts.LessEq(a.node, b.node) {
				continue
			}
			proved++
			for p := range s.points() {
				x, y := int64(a.value(p)), int64(b.value(p))
				if (known.value(p) == 1) == holds && !s.undefined && (x > y || strict && x == y) {
					t.Errorf("given that %s is %t, proved %v below %v (strictly: %t); they are %d and %d at%s",
						known.text, holds, a.node, b.node, strict, x, y, s.describe(p))
					return
				}
			}
		}
	})
	assert.Greater(t, proved, testenv.Draws(*draws), "a prover that proves nothing would pass")
}

func TestIndicesComeApartIntoTheirParts(t *testing.T) {
	forEachSpace(t, func(s *space) {
		f, v := s.index(2), pick(s, s.axes...)
		stride, rest, linear := ir.Linear(f.node, v)
		using, other := ir.Separate(f.node, v)
		least, most, bounded := ir.Extremes(f.node)
		divisor := ir.Divisor(f.node)
		assert.False(t, other.Uses(v), f.text)
		for p := range s.points() {
			at := func(e *ir.Expr) int64 { return int64(evaluate(e, p)) }
			want := int64(f.value(p))
			right := at(using)+at(other) == want && (!linear || at(stride)*at(v)+at(rest) == want) &&
				(!bounded || at(least) <= want && want <= at(most)) && (want == 0 || want%divisor == 0)
			if !right && !s.undefined {
				t.Errorf("%s became %v, and is %d at%s: stride %v and %v; parts %v and %v; from %v to %v; divisor %d",
					f.text, f.node, want, s.describe(p), stride, rest, using, other, least, most, divisor)
				return
			}
		}
	})
}

func TestReshapingThereAndBackCancels(t *testing.T) {
	n, m := ir.Size("n"), ir.Size("m")
	ints := func(sizes ...int) []*ir.Expr { return ir.Map(sizes, ir.Int) }
	for _, shapes := range [][2][]*ir.Expr{
		{ints(6, 4), ints(2, 3, 4)},
		{ints(2, 3, 4), ints(4, 6)},
		{ints(5, 1, 7), ints(35)},
		{{n, m, ir.Int(64)}, {n, m, ir.Int(4), ir.Int(16)}},
		{{n, m, ir.Int(64)}, {ir.Mul(n, m), ir.Int(64)}},
		{{ir.Mul(n, m), ir.Int(12)}, {n, m, ir.Int(3), ir.Int(4)}},
	} {
		from, to := shapes[0], shapes[1]
		address := ir.Flatten(ir.NewAxes("i", from), from)
		assert.Same(t, address, ir.Flatten(ir.Unflatten(address, to), to), "%v as %v", from, to)
	}
}

func TestWhatKernelsNeedIsProved(t *testing.T) {
	n := ir.Size("n")
	var none ir.Facts
	row, tap := ir.NewAxis("row", ir.Add(ir.FloorDiv(ir.Sub(n, ir.Int(3)), ir.Int(2)), ir.Int(1))), ir.NewAxis("tap", ir.Int(3))
	window := ir.MulAdd(row, 2, tap)
	assert.True(t, none.InRange(window, n), "a strided window")

	padded := ir.Sub(window, ir.Int(1))
	assert.False(t, none.InRange(padded, n))
	assert.True(t, none.Given(ir.Lt(padded, ir.Int(0)), false).InRange(padded, n), "a padded window")

	i := ir.NewAxis("i", n)
	assert.True(t, none.InRange(ir.Sub(ir.Sub(n, ir.Int(1)), i), n), "a reversal")
	assert.Same(t, i, ir.Check(i, n, "idle"))

	data := ir.NewVar("x", ndarray.Int64)
	assert.True(t, ir.Check(data, n, "needed").HasCheck())
	assert.True(t, none.InRange(ir.Min(ir.Max(data, ir.Int(0)), ir.Int(9)), ir.Int(10)), "a clamp")
	assert.True(t, none.Given(ir.And(ir.Le(ir.Int(0), data), ir.Lt(data, n)), true).InRange(data, n), "a guarded gather")
}

// Proofs multiply divisors together. An overflow there once took the edge off a loop.
func TestHugeDivisorsProveNothingFalse(t *testing.T) {
	const n, lanes, tile = 10, 8, 5000
	size := ir.Size("n")
	for shift := 4; shift < 63; shift++ {
		for _, step := range []int{1 << shift, 1<<shift - 3} {
			extent := ir.CeilDiv(ir.CeilDiv(size, ir.Int(step)), ir.Int(lanes))
			tasks := ir.CeilDiv(extent, ir.Int(tile))
			task := ir.NewAxis("task", tasks)
			end := ir.Min(ir.MulAdd(task, tile, ir.Int(tile)), extent)
			for _, e := range []*ir.Expr{extent, tasks, end} {
				assert.Same(t, ir.Int(1), ir.Substitute(e, ir.Bindings{size: ir.Int(n), task: ir.Int(0)}), "%v, with a step of %d", e, step)
			}
		}
	}
}

func TestFloatsAreNotSimplifiedAsIntegersAre(t *testing.T) {
	x, zero := ir.NewVar("x", ndarray.Float32), ir.Float(ndarray.Float32, 0)
	for _, e := range []*ir.Expr{ir.Mul(x, zero), ir.Sub(x, x), ir.Eq(x, x), ir.Le(x, x), ir.Div(x, x)} {
		assert.NotEqual(t, ir.OpConst, e.Op, "NaN tells %v from a constant", e)
	}
	assert.NotSame(t, x, ir.Add(x, zero), "-0 + 0 is 0")
	assert.NotSame(t, x, ir.Cast(ndarray.Float32, ir.Cast(ndarray.Float16, x)))
}

func TestSharedPartsCostNoMoreThanOnce(t *testing.T) {
	x := ir.NewVar("x", ndarray.Int64)
	e := x
	for range 200 {
		e = ir.Mul(ir.Add(e, ir.Int(1)), e)
	}
	require.Less(t, len(e.String()), 1<<16)
	want := int64(3)
	for range 200 {
		want *= want + 1
	}
	assert.Same(t, ir.Int(want), ir.Substitute(e, ir.Bindings{x: ir.Int(3)}))
}
