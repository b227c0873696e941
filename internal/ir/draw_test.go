package ir_test

import (
	"flag"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
)

var draws = flag.Int("draws", 1500, "how many cases each property test draws")

// point gives each size and variable a value.
type point map[*ir.Expr]ir.Scalar

// formula is an expression as it was written, beside what the constructors made of it.
type formula struct {
	node  *ir.Expr
	text  string
	value func(point) ir.Scalar
}

// space is two sizes, axes over them, and variables that stand for data.
type space struct {
	*rand.Rand
	sizes, axes, data []*ir.Expr
	// undefined is set by dividing by a size of zero, where the simplifier promises nothing.
	undefined bool
}

func forEachSpace(t *testing.T, check func(s *space)) {
	first := testenv.Seed(t)
	for seed := first; seed < first+testenv.Draws(*draws); seed++ {
		n, m := ir.Size("n"), ir.Size("m")
		s := &space{Rand: rand.New(rand.NewPCG(uint64(seed), 1)), sizes: []*ir.Expr{n, m}}
		extents := []*ir.Expr{
			n, m, ir.Int(1), ir.Int(2), ir.Int(3), ir.Int(4), ir.Int(6), ir.Int(12),
			ir.Mul(n, m), ir.MulAdd(n, 2, ir.Int(0)), ir.Sub(n, ir.Int(2)), ir.CeilDiv(m, ir.Int(2)),
		}
		for _, name := range []string{"i", "j", "k"} {
			s.axes = append(s.axes, ir.NewAxis(name, pick(s, extents...)))
		}
		if check(s); t.Failed() {
			t.Fatalf("seed %d, with i < %v, j < %v, k < %v", seed, s.axes[0].Extent, s.axes[1].Extent, s.axes[2].Extent)
		}
	}
}

func pick[T any](s *space, choices ...T) T { return choices[s.IntN(len(choices))] }

// extremes are the values at which arithmetic on data goes wrong, before they are wrapped to a type.
var extremes = []int64{
	0, 1, -1, 2, -2, 3, 7, -8, 127, -128, 255, 1<<15 - 1, -1 << 15, 1<<31 - 1, -1 << 31, 1 << 32, 1 << 47, 1 << 62, math.MaxInt64, math.MinInt64,
}

// points yields values of the sizes, with the axes at their ends and in between.
func (s *space) points() iter.Seq[point] {
	return func(yield func(point) bool) {
	draw:
		for range 150 {
			p := point{}
			for _, size := range s.sizes {
				p[size] = pick[uint64](s, 0, 1, 1, 2, 3, 4, 5, 6, 7, 12, 1000)
			}
			for _, v := range s.axes {
				extent := int64(evaluate(v.Extent, p))
				if extent <= 0 {
					continue draw
				}
				p[v] = uint64(pick(s, 0, extent-1, s.Int64N(extent), s.Int64N(extent)))
			}
			for _, v := range s.data {
				p[v] = ir.Convert(ndarray.Int64, v.Type, uint64(pick(s, extremes...)))
			}
			if s.undefined = false; !yield(p) {
				return
			}
		}
	}
}

func (s *space) describe(p point) (text string) {
	for _, group := range [][]*ir.Expr{s.sizes, s.axes, s.data} {
		for _, v := range group {
			text += fmt.Sprintf(" %s=%d", v.Name, int64(p[v]))
		}
	}
	return text
}

// evaluate walks a node, with none of the constructors' help.
func evaluate(e *ir.Expr, p point) ir.Scalar {
	switch e.Op {
	case ir.OpConst:
		return e.Bits
	case ir.OpVar, ir.OpSize:
		return p[e]
	case ir.OpSelect:
		return evaluate(e.Args[2-evaluate(e.Args[0], p)], p)
	case ir.OpCast:
		return ir.Convert(e.Args[0].Type, e.Type, evaluate(e.Args[0], p))
	}
	if e.Op.IsUnary() {
		return ir.Apply(e.Op, e.Type, evaluate(e.Args[0], p), 0)
	}
	return ir.Apply(e.Op, e.Args[0].Type, evaluate(e.Args[0], p), evaluate(e.Args[1], p))
}

func leaf(e *ir.Expr) formula {
	text := e.Name
	if text == "" {
		text = "(" + e.String() + ")"
	}
	return formula{e, text, func(p point) ir.Scalar { return evaluate(e, p) }}
}

func (s *space) binary(op ir.Op, a, b formula) formula {
	bySize := op >= ir.OpDiv && op <= ir.OpMod && b.node.IsSize() && b.node.Op != ir.OpConst
	return formula{ir.Binary(op, a.node, b.node), fmt.Sprintf("%v(%s, %s)", op, a.text, b.text), func(p point) ir.Scalar {
		x, y := a.value(p), b.value(p)
		s.undefined = s.undefined || bySize && y == 0
		return ir.Apply(op, a.node.Type, x, y)
	}}
}

func unary(op ir.Op, a formula) formula {
	return formula{ir.Unary(op, a.node), fmt.Sprintf("%v(%s)", op, a.text), func(p point) ir.Scalar {
		return ir.Apply(op, a.node.Type, a.value(p), 0)
	}}
}

func cast(to ndarray.DType, a formula) formula {
	return formula{ir.Cast(to, a.node), fmt.Sprintf("%v(%s)", to, a.text), func(p point) ir.Scalar {
		return ir.Convert(a.node.Type, to, a.value(p))
	}}
}

func choose(cond, a, b formula) formula {
	return formula{ir.Select(cond.node, a.node, b.node), fmt.Sprintf("select(%s, %s, %s)", cond.text, a.text, b.text), func(p point) ir.Scalar {
		return [...]ir.Scalar{b.value(p), a.value(p)}[cond.value(p)]
	}}
}

// scale draws what indices are multiplied and divided by.
func (s *space) scale() formula {
	switch s.IntN(6) {
	case 0:
		return leaf(pick(s, s.sizes...))
	case 1:
		return leaf(pick(s, s.axes...).Extent)
	}
	return leaf(ir.Int(pick(s, -3, -1, 2, 2, 3, 4, 4, 6, 8, 12)))
}

// index draws the arithmetic of reshapes, windows, padding and tiling.
func (s *space) index(depth int) formula {
	if depth == 0 {
		if s.IntN(4) == 0 {
			return pick(s, s.scale(), leaf(ir.Int(s.IntN(7)-3)))
		}
		return leaf(pick(s, s.axes...))
	}
	a, b, d := s.index(depth-1), s.index(s.IntN(depth)), s.scale()
	switch s.IntN(10) {
	case 0, 1:
		return s.binary(ir.OpAdd, s.binary(ir.OpMul, a, d), b)
	case 2, 3, 4:
		return s.binary(pick(s, ir.OpFloorDiv, ir.OpFloorDiv, ir.OpMod, ir.OpMod, ir.OpDiv, ir.OpRem), a, d)
	case 5:
		high := s.binary(ir.OpFloorDiv, a, d)
		high = pick(s, high, s.binary(ir.OpMod, high, s.scale()))
		return s.binary(ir.OpAdd, s.binary(ir.OpMul, high, pick(s, d, d, s.scale())), s.binary(ir.OpMod, a, d))
	case 6:
		return choose(s.condition(depth-1), a, b)
	case 7:
		return pick(s, unary(ir.OpNeg, a), unary(ir.OpAbs, a), s.binary(pick(s, ir.OpFloorDiv, ir.OpMod, ir.OpAnd, ir.OpOr), a, b))
	}
	return s.binary(pick(s, ir.OpAdd, ir.OpSub, ir.OpMin, ir.OpMax), a, b)
}

func (s *space) condition(depth int) formula {
	switch s.IntN(6) {
	case 0:
		return unary(ir.OpNot, s.condition(depth))
	case 1:
		return s.binary(pick(s, ir.OpAnd, ir.OpAnd, ir.OpOr, ir.OpXor), s.condition(depth/2), s.condition(depth/2))
	}
	return s.binary(pick(s, ir.OpLt, ir.OpLt, ir.OpLe, ir.OpLe, ir.OpEq), s.index(depth), pick(s, s.index(depth/2), s.scale()))
}

var integers = []ndarray.DType{
	ndarray.Int8, ndarray.Uint8, ndarray.Int16, ndarray.Uint16, ndarray.Int32, ndarray.Uint32, ndarray.Int64, ndarray.Int64, ndarray.Int64, ndarray.Uint64,
}

// number draws arithmetic on data, which may wrap.
func (s *space) number(t ndarray.DType, depth int) formula {
	if depth == 0 {
		switch s.IntN(5) {
		case 0:
			return leaf(ir.Number(t, pick(s, extremes...)))
		case 1:
			return cast(t, s.index(0))
		case 2:
			if len(s.data) > 0 {
				return cast(t, leaf(pick(s, s.data...)))
			}
		}
		s.data = append(s.data, ir.NewVar(fmt.Sprint("x", len(s.data)), t))
		return leaf(s.data[len(s.data)-1])
	}
	a, b := s.number(t, depth-1), s.number(t, s.IntN(depth))
	switch s.IntN(8) {
	case 0:
		return cast(t, s.number(pick(s, pick(s, integers...), ndarray.Bool), depth-1))
	case 1:
		return choose(s.binary(pick(s, ir.OpEq, ir.OpLt, ir.OpLe), a, s.number(t, depth-1)), a, b)
	case 2:
		if t != ndarray.Bool {
			return unary(pick(s, ir.OpNeg, ir.OpAbs, ir.OpNot), a)
		}
	}
	if t == ndarray.Bool {
		return s.binary(pick(s, ir.OpMin, ir.OpMax, ir.OpAnd, ir.OpOr, ir.OpXor, ir.OpEq, ir.OpLt, ir.OpLe), a, b)
	}
	return s.binary(ir.OpAdd+ir.Op(s.IntN(int(ir.OpShr-ir.OpAdd)+1)), a, b)
}
