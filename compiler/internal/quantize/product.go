package quantize

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Smaller products would gain nothing, and are often a change of coordinates or colours that has to be exact.
const (
	fewestWeights = 64
	fewestTerms   = 8
)

// product is a sum of products of an input and stored weights: a matmul or a convolution, however it was written.
type product struct {
	tensor         *ir.Tensor
	reduce         *ir.Expr
	input, weights *ir.Expr // loads
	// hasRows says that each sum reads one row of the input, as a matmul's does, so that each row can have its own scale.
	hasRows     bool
	isDepthwise bool
}

func asProduct(t *ir.Tensor) *product {
	reduce := family.OnlyReduction(t)
	if reduce == nil || t.IsConstant() || len(t.Schedules) > 0 { // whose loops are written for floats
		return nil
	}
	left, right, ok := family.Factors(reduce)
	if !ok || family.Size(reduce.Args[1:]).Min < fewestTerms {
		return nil
	}
	input, okInput := family.AsOperand(left)
	weights, okWeights := family.AsOperand(right)
	if !okInput || !okWeights {
		return nil
	}
	if input.Load.Tensor.IsConstant() {
		input, weights = weights, input
	}
	if !isSingleOrHalf(input.Load.Type) || input.Load.Tensor.IsConstant() || !isStored(weights.Load.Tensor, fewestWeights) {
		return nil
	}
	c := family.AsContraction(t)
	if c == nil && !family.IsWindow(t) {
		return nil
	}
	p := &product{tensor: t, reduce: reduce, input: input.Load, weights: weights.Load, isDepthwise: c == nil || c.IsThinWindow()}
	p.hasRows = input.Guard.Is(1) && p.sumsRows()
	return p
}

// sumsRows reports whether no window slides over the input, and its terms lie along its last axis or it is a matrix.
// That tells a matmul from a 1x1 convolution.
func (p *product) sumsRows() bool {
	index, summed := p.input.Args, p.summedAxes(p.input)
	slides := slices.ContainsFunc(summed, func(axis int) bool { return index[axis].Uses(p.tensor.Axes...) })
	return !slides && (len(index) <= 2 || slices.Contains(summed, len(index)-1))
}

// summedAxes lists the axes of a load's tensor that the sum moves along.
func (p *product) summedAxes(load *ir.Expr) (axes []int) {
	for axis, index := range load.Args {
		if index.Uses(p.reduce.Args[1:]...) {
			axes = append(axes, axis)
		}
	}
	return axes
}

// channels lists the axes of the input along which the weights differ, and no window slides.
func (p *product) channels() (axes []int) {
	for axis, index := range p.input.Args {
		isPosition := slices.ContainsFunc(index.Free(), func(v *ir.Expr) bool { return !p.weights.Uses(v) })
		if extent := p.input.Tensor.Shape[axis]; index.Op != ir.OpConst && !isPosition && !index.HasSize() && !extent.HasSize() {
			axes = append(axes, axis)
		}
	}
	return axes
}

// meanLoss returns what the rounding of the weights takes from the sum on average, given the mean of each channel. After
// a ReLU those are far from zero, and this is most of the weights' error. Adding it to the bias costs nothing.
func (p *product) meanLoss(means, decoded *ir.Tensor) *ir.Expr {
	lost := ir.Sub(ir.Cast(ndarray.Float32, p.weights), element(decoded, p.weights.Args))
	mean := ir.Load(means, ir.Permute(p.input.Args, p.channels())...)
	loss := ir.Reduce(ir.Sum, ir.Mul(mean, lost), p.reduce.Args[1:]...)
	axes := loss.Free()
	bias := ir.ComputeOver(decoded.Name+".bias", axes, loss)
	if !bias.IsConstant() || !(ir.Facts{}).IsInside(p.weights) || !(ir.Facts{}).IsInside(mean) {
		return ir.Number(p.reduce.Type, 0)
	}
	return ir.Cast(p.reduce.Type, ir.Load(bias, axes...))
}

// work returns the multiplications at typical sizes.
func (p *product) work(fn *ir.Func) float64 {
	return float64(fn.Estimate(p.tensor.Len())) * float64(fn.Estimate(family.Size(p.reduce.Args[1:])))
}

func isSingleOrHalf(t ndarray.DType) bool { return ir.Arithmetic(t) == ndarray.Float32 }

// isStored reports whether t is a float constant that comes from about as many stored floats. Weights that are
// quantised already do not, and neither does a table that is computed, such as a Fourier basis.
func isStored(t *ir.Tensor, fewest int64) bool {
	const mostPadding = 4 // as the phases of a transposed convolution have
	if !t.IsConstant() || !isSingleOrHalf(t.Type) || t.Len().Min < fewest {
		return false
	}
	var floats int64
	for _, source := range ir.Sorted(t) {
		if source.Kind == ir.Constant && source.Type.IsFloat() {
			floats += source.Len().Min
		}
	}
	return t.Len().Min <= mostPadding*floats
}
