package ir

import (
	"math"
	"math/bits"

	"github.com/trivet/trivet/ndarray"
)

// typeRange returns the bounds of a type. Those of uint64 and of floats say nothing.
func typeRange(t ndarray.DType) (lo, hi int64) {
	width := 8 * t.Size()
	switch {
	case t == ndarray.Bool:
		return 0, 1
	case t.IsFloat() || width == 64:
		return math.MinInt64, math.MaxInt64
	case t.IsUnsigned():
		return 0, 1<<width - 1
	}
	return -1 << (width - 1), 1<<(width-1) - 1
}

// hasBounds reports whether Min and Max order the values of a type.
func hasBounds(t ndarray.DType) bool { return !t.IsFloat() && t != ndarray.Uint64 }

func bounds(e *Expr) (lo, hi int64) {
	least, most := typeRange(e.Type)
	if !hasBounds(e.Type) {
		return least, most
	}
	lo, hi = unwrappedBounds(e)
	saturated := lo == math.MinInt64 || hi == math.MaxInt64
	arithmetic := e.Op == OpAdd || e.Op == OpMul
	if lo < least || hi > most || arithmetic && saturated && e.has&mayWrap != 0 {
		return least, most
	}
	return lo, hi
}

func unwrappedBounds(e *Expr) (lo, hi int64) {
	var a, b *Expr
	if len(e.Args) > 0 {
		a, b = e.Args[0], e.Args[len(e.Args)-1]
	}
	switch e.Op {
	case OpConst:
		return int64(e.Bits), int64(e.Bits)
	case OpSize:
		return 0, MaxSize
	case OpCheck:
		return 0, max(b.Max, 1) - 1
	case OpPlanned:
		return plannedBounds(a)
	case OpSelect:
		return min(e.Args[1].Min, b.Min), max(e.Args[1].Max, b.Max)
	case OpCast:
		if hasBounds(a.Type) && e.Type != ndarray.Bool {
			return a.Min, a.Max
		} else if a.Type.IsFloat() && CastIsInRange(e) {
			lo, hi, _ := FloatRange(a)
			return int64(lo), int64(hi)
		}
	case OpSub:
		if e.Type.Size() <= 4 {
			return a.Min - b.Max, a.Max - b.Min
		}
	case OpShr:
		if a.Min >= 0 && e.Type.Size() <= 4 && b.Min >= 0 && b.Max < int64(8*e.Type.Size()) {
			return a.Min >> b.Max, a.Max >> b.Min
		}
	case OpReduce:
		if e.Reducer().CarriesIndex() {
			return 0, b.Max
		}
	case OpAdd:
		return saturatingAdd(a.Min, b.Min), saturatingAdd(a.Max, b.Max)
	case OpMul:
		p, q := saturatingMul(a.Min, b.Min), saturatingMul(a.Min, b.Max)
		r, s := saturatingMul(a.Max, b.Min), saturatingMul(a.Max, b.Max)
		return min(p, q, r, s), max(p, q, r, s)
	case OpFloorDiv:
		switch {
		case b.Min > 0:
			return min(floorDiv(a.Min, b.Min), floorDiv(a.Min, b.Max)), max(floorDiv(a.Max, b.Min), floorDiv(a.Max, b.Max))
		case b.Min == 0:
			return min(a.Min, 0), max(a.Max, 0)
		}
	case OpMod:
		if b.Min >= 0 && a.Min >= 0 {
			return 0, min(max(b.Max, 1)-1, a.Max)
		} else if b.Min >= 0 {
			return 0, max(b.Max, 1) - 1
		}
	case OpMin:
		return min(a.Min, b.Min), min(a.Max, b.Max)
	case OpMax:
		return max(a.Min, b.Min), max(a.Max, b.Max)
	case OpAnd:
		if a.Min >= 0 && b.Min >= 0 {
			return 0, min(a.Max, b.Max)
		} else if b.Min >= 0 {
			return 0, b.Max
		}
	case OpOr, OpXor:
		if a.Min >= 0 && b.Min >= 0 {
			return 0, int64(uint64(1)<<bits.Len64(uint64(a.Max|b.Max)) - 1)
		}
	}
	return typeRange(e.Type)
}

// saturatingAdd treats the extreme values as infinities.
func saturatingAdd(a, b int64) int64 {
	switch sum := a + b; {
	case a == math.MinInt64 || b == math.MinInt64 || a < 0 && b < 0 && sum >= 0:
		return math.MinInt64
	case a == math.MaxInt64 || b == math.MaxInt64 || a > 0 && b > 0 && sum < 0:
		return math.MaxInt64
	default:
		return sum
	}
}

func saturatingMul(a, b int64) int64 {
	switch product := float64(a) * float64(b); {
	case product >= 1<<62:
		return math.MaxInt64
	case product <= -(1 << 62):
		return math.MinInt64
	}
	return a * b
}

func floorDiv(a, b int64) int64 {
	if b == 0 {
		return 0
	}
	q := a / b
	if a%b != 0 && (a < 0) != (b < 0) {
		q--
	}
	return q
}

func floorMod(a, b int64) int64 {
	if b == 0 {
		return 0
	}
	return a - floorDiv(a, b)*b
}
