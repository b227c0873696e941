package gpu

import (
	"maps"
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/matmul"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// No one schedule suits both a batch that leaves most of a GPU idle and one that fills it many times over. So a tensor
// of symbolic size gets kernels for a few sizes, variantRatio apart, and each run launches the nearest.
const (
	variantRatio = 6
	variantSteps = 2 // each way from the typical size

)

// variant is how a tensor is computed when it has about the given number of elements.
type variant struct {
	method   simt.Method
	schedule schedule.Schedule
	elements int
}

// variantsOf lists t's variants, the smallest first. They differ in the first of its symbols, which is usually a batch.
func (l *Lowerer) variantsOf(t *ir.Tensor, s schedule.Schedule) []variant {
	typical := variant{l.methodOf(t), s, l.estimate(t.Len())}
	all, symbols, own := []variant{typical}, l.fn.Symbols(), ir.Find(ir.OpSize, t.Len())
	at := slices.IndexFunc(symbols, func(symbol *ir.Expr) bool { return slices.Contains(own, symbol) })
	if at < 0 || typical.hasParts() {
		return all
	}
	for _, ratio := range []float64{1.0 / variantRatio, variantRatio} {
		previous, size := typical, float64(l.estimate(symbols[at]))
		for range variantSteps {
			size *= ratio
			next, ok := l.resized(symbols[at], int64(max(size, 1))).variantLike(t, typical, previous.elements)
			if ok && next.schedule != previous.schedule {
				all, previous = append(all, next), next
			}
		}
	}
	slices.SortFunc(all, func(a, b variant) int { return a.elements - b.elements })
	return all
}

func (l *Lowerer) estimate(size *ir.Expr) int { return int(l.fn.Estimate(size)) }

// resized returns a lowerer for which a symbol has another typical value.
func (l *Lowerer) resized(symbol *ir.Expr, typical int64) *Lowerer {
	other, fn := *l, *l.fn
	other.fn, fn.Typical = &fn, map[string]int64{}
	maps.Copy(fn.Typical, l.fn.Typical)
	fn.Typical[symbol.Name] = typical
	return &other
}

// variantLike returns the variant for l's sizes, unless one for the neighbouring number of elements will do.
func (l *Lowerer) variantLike(t *ir.Tensor, typical variant, neighbour int) (v variant, ok bool) {
	v.elements = l.estimate(t.Len())
	larger := max(v.elements, neighbour)
	launchBound := larger < l.gpu.Units*l.gpu.Costs.LaunchBoundElements
	if v.elements <= 0 || v.elements == neighbour || launchBound || larger > passes.MaxNarrow {
		return v, false
	}
	if c, ok := typical.method.(*matmul.Contraction); ok { // the copies of its operands are made once for all
		v.method = c.Resized(l.fn)
	} else {
		v.method = l.methodOf(t)
	}
	v.schedule = v.method.Schedules()[0]
	return v, !v.hasParts()
}

// hasParts reports whether the variant reads a tensor of partial results, which would be computed at every size.
func (v variant) hasParts() bool {
	_, isRows := v.method.(*rows)
	return isRows && v.schedule.Split > 1
}

// lowerVariants gives each variant a range of sizes. loop.Variants would also test the bounds of all the smaller ranges.
func lowerVariants(t *ir.Tensor, variants []variant) (kernels []*loop.Kernel) {
	for _, v := range variants {
		if c, ok := v.method.(*matmul.Contraction); ok {
			c.Reserve(v.schedule)
		}
	}
	if len(variants) == 1 {
		return variants[0].method.Lower(variants[0].schedule)
	}
	largeEnough := ix.Always
	for i, v := range variants {
		smallEnough := ix.Always
		if i+1 < len(variants) {
			between := math.Sqrt(float64(v.elements) * float64(variants[i+1].elements))
			smallEnough = ir.Le(t.Len(), ir.Int(int(between)))
		}
		own := v.method.Lower(v.schedule)
		for _, k := range own {
			k.OnlyWhen(ir.And(largeEnough, smallEnough))
			k.Brief = false
		}
		own[0].Variant = true
		kernels, largeEnough = append(kernels, own...), ir.Not(smallEnough)
	}
	return kernels
}
