package passes

import (
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Integers turns each sum of products of dequantised 8-bit values into an exact sum of products of their codes:
//
//	Σ sa(a − za)·sb(b − zb) = sa·sb·(Σ a·b − za·Σ(b − zb) − zb·Σ a)
//
// The contraction's A gets the type rows, int8 or uint8, and its B int8, which is what dot instructions take. If rows
// is zero, the machine takes any pair of types.
func Integers(fn *ir.Func, rows ndarray.DType) *ir.Func {
	if !slices.ContainsFunc(ir.Sorted(fn.Outputs...), func(t *ir.Tensor) bool { return family.IsByte(t.Type) }) {
		return fn
	}
	copies := flips{}
	return storeAsMultiplied(fn, rows).Transformed(func(_, t *ir.Tensor) *ir.Tensor {
		p := asIntegerProduct(t)
		if p == nil {
			return t
		}
		sum := p.windowSum()
		if p.contracts {
			a, b := p.types(rows)
			p.a, p.b = copies.as(a, p.a), copies.as(b, p.b)
			sum = p.dotSum(t.Name)
		}
		if scale := ir.Mul(p.a.scale, p.b.scale); !scale.Is(1) {
			sum = ir.Mul(ir.Cast(ndarray.Float32, sum), folded(t.Name, scale))
		}
		return replacing(t, p.reduce, ir.Cast(p.reduce.Type, sum))
	})
}

// integerProduct is a sum of products of quantised factors.
type integerProduct struct {
	reduce    *ir.Expr
	a, b      quantised
	contracts bool // and a and b are then the contraction's A and B
}

func asIntegerProduct(t *ir.Tensor) *integerProduct {
	reduce := family.OnlyReduction(t)
	if reduce == nil || t.IsConstant() {
		return nil
	}
	left, right, ok := family.Factors(reduce)
	if !ok {
		return nil
	}
	a, okA := asQuantised(left, reduce.Args[1:], 0)
	b, okB := asQuantised(right, reduce.Args[1:], 0)
	if !okA || !okB || a.format != 0 || b.format != 0 {
		return nil
	}
	p := &integerProduct{reduce: reduce, a: a, b: b}
	if wrapsAlike := reduce.Type.IsInt() && reduce.Type.Size() <= 4; !wrapsAlike && p.magnitude() > math.MaxInt32 {
		return nil
	}
	var c *family.Contraction
	if a.canPad() && b.canPad() {
		c = family.AsContraction(ir.Seal(ir.Tensor{Kind: ir.Compute, Type: ndarray.Int32, Shape: t.Shape, Axes: t.Axes, Body: p.sum(a.padded(), b.padded())}))
	}
	p.contracts = c != nil && !c.IsThinWindow()
	if p.contracts && c.A.Load.Tensor != a.code.Tensor || !p.contracts && a.code.Tensor.IsConstant() {
		p.a, p.b = b, a
	}
	return p
}

// types returns those in which the codes are multiplied. Where any will do, a type is changed only to make a zero point
// 0: that of B, which spares the sums of A's rows, or that of a padded A, which spares a copy with its padding.
func (p *integerProduct) types(rows ndarray.DType) (a, b ndarray.DType) {
	if rows != 0 {
		return rows, ndarray.Int8
	}
	a, b = p.a.code.Type, p.b.code.Type
	if !p.a.guard.Is(1) && ir.Add(p.a.zero, flipOffset(a)).Is(0) {
		a = flipped(a)
	}
	if ir.Add(p.b.zero, flipOffset(b)).Is(0) {
		b = flipped(b)
	}
	return a, b
}

func (p *integerProduct) over(term *ir.Expr) *ir.Expr {
	return ir.Reduce(ir.Sum, term, p.reduce.Args[1:]...)
}

func (p *integerProduct) sum(a, b *ir.Expr) *ir.Expr { return p.over(ir.Mul(a, b)) }

// magnitude bounds the sum.
func (p *integerProduct) magnitude() float64 {
	return float64(family.Size(p.reduce.Args[1:]).Max) * p.a.magnitude() * p.b.magnitude()
}

// dotSum keeps the zero points out of the contraction. The sums over a constant B are made at compile time.
func (p *integerProduct) dotSum(name string) *ir.Expr {
	sum := p.sum(p.a.padded(), p.b.padded())
	if !p.a.zero.Is(0) {
		columnSums := hoisted(name, p.over(p.b.centred(ndarray.Int32)))
		sum = ir.Sub(sum, folded(name, ir.Mul(columnSums, p.a.zero)))
	}
	if !p.b.zero.Is(0) {
		rowSums := hoisted(name, p.rowSum(name))
		sum = ir.Sub(sum, ir.Mul(rowSums, p.b.zero))
	}
	return sum
}

// rowSum is the sum of A's codes. Windows overlap, so a convolution first sums the channels, once for each position.
func (p *integerProduct) rowSum(name string) *ir.Expr {
	code, axes := p.a.code, p.reduce.Args[1:]
	isChannel := func(v *ir.Expr) bool {
		uses := slices.DeleteFunc(slices.Clone(code.Args), func(index *ir.Expr) bool { return !index.Uses(v) })
		return slices.Equal(uses, []*ir.Expr{v}) && !p.a.guard.Uses(v)
	}
	at := slices.IndexFunc(axes, isChannel)
	if at < 0 {
		return p.over(p.a.padded())
	}
	taps, axis := slices.Delete(slices.Clone(axes), at, at+1), slices.Index(code.Args, axes[at])
	if family.Size(taps).Max <= 1 {
		return p.over(p.a.padded())
	}
	others := func(list []*ir.Expr) []*ir.Expr { return slices.Delete(slices.Clone(list), axis, axis+1) }
	sums := ir.NewCompute(name, others(code.Tensor.Shape), func(index []*ir.Expr) *ir.Expr {
		k := ir.NewAxis("k", axes[at].Extent)
		return ir.Reduce(ir.Sum, ir.Cast(ndarray.Int32, ir.Load(code.Tensor, slices.Insert(slices.Clone(index), axis, k)...)), k)
	})
	padding := ir.Mul(p.a.zero, ir.Cast(ndarray.Int32, axes[at].Extent))
	return ir.Reduce(ir.Sum, ir.Select(p.a.guard, ir.Load(sums, others(code.Args)...), padding), taps...)
}

// windowSum is for a sum that no dot instruction fits, such as a depthwise convolution's. Float32 is as exact for
// a short one, and multiplies faster than int32.
func (p *integerProduct) windowSum() *ir.Expr {
	const exactInFloat32 = 1 << 24
	t := ndarray.Int32
	if p.magnitude() <= exactInFloat32 {
		t = ndarray.Float32
	}
	b := p.b.centred(t)
	if code := p.b.code; code.Tensor.IsConstant() && p.b.guard.Is(1) && !slices.ContainsFunc(code.Free(), hasSymbolicExtent) {
		b = folded(code.Tensor.Name, b)
	}
	return p.sum(p.a.centred(t), b)
}

func hasSymbolicExtent(axis *ir.Expr) bool { return axis.Extent.HasSize() }

// flipped is the other byte type. A value's code in it differs by flipOffset.
func flipped(t ndarray.DType) ndarray.DType {
	return map[ndarray.DType]ndarray.DType{ndarray.Int8: ndarray.Uint8, ndarray.Uint8: ndarray.Int8}[t]
}

func flipOffset(from ndarray.DType) *ir.Expr {
	return ir.Number(ndarray.Int32, map[ndarray.DType]int64{ndarray.Int8: 128, ndarray.Uint8: -128}[from])
}

func flip(code *ir.Expr) *ir.Expr {
	return ir.Cast(flipped(code.Type), ir.Add(ir.Cast(ndarray.Int32, code), flipOffset(code.Type)))
}

// flips holds the copy of each tensor in the other byte type.
type flips map[*ir.Tensor]*ir.Tensor

// as returns q with codes of the given type.
func (f flips) as(codes ndarray.DType, q quantised) quantised {
	t := q.code.Tensor
	if t.Type == codes {
		return q
	}
	if f[t] == nil {
		f[t] = ir.NewCompute(t.Name, t.Shape, func(index []*ir.Expr) *ir.Expr { return flip(ir.Load(t, index...)) })
	}
	q.code, q.zero = ir.Load(f[t], q.code.Args...), ir.Add(q.zero, flipOffset(t.Type))
	return q
}

// storeAsMultiplied gives intermediates the type in which products want them, which spares a copy. Their other readers
// flip them back, and that cancels against their zero points.
func storeAsMultiplied(fn *ir.Func, rows ndarray.DType) *ir.Func {
	wanted := map[*ir.Tensor]ndarray.DType{}
	for _, t := range ir.Sorted(fn.Outputs...) {
		if p := asIntegerProduct(t); p != nil {
			a, b := p.types(rows)
			wanted[p.b.code.Tensor] = b
			if rows != 0 || a != p.a.code.Type {
				wanted[p.a.code.Tensor] = a
			}
		}
	}
	return restore(fn, func(original, t *ir.Tensor, _ []*ir.Tensor) (*ir.Tensor, elementAt) {
		if !family.IsByte(t.Type) || wanted[original] != flipped(t.Type) {
			return t, nil
		}
		other := *t
		other.Type, other.Body = flipped(t.Type), flip(t.Body)
		stored := ir.Seal(other)
		return stored, func(index []*ir.Expr) *ir.Expr { return flip(ir.Load(stored, index...)) }
	})
}
