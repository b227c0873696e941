package quantize

import (
	"fmt"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// smallestPeak stands in for that of a row or a tensor of zeros. Its scale, and the inverse, are normal numbers.
const smallestPeak = 0x1p-100

// activations quantises the inputs of products, each once, while a function is rebuilt.
type activations struct {
	plan     *Plan
	current  map[*ir.Tensor]*ir.Tensor // by original
	original map[*ir.Tensor]*ir.Tensor // of each tensor that was not replaced
	decoded  map[activationKey]*ir.Tensor
	bounds   bounds // by original
}

type activationKey struct {
	how   treatment
	along string
}

func newActivations(p *Plan) *activations {
	return &activations{p, map[*ir.Tensor]*ir.Tensor{}, map[*ir.Tensor]*ir.Tensor{}, map[activationKey]*ir.Tensor{}, bounds{}}
}

// rebuilt notes that original has become t, and returns what its readers are to read.
func (a *activations) rebuilt(original, t *ir.Tensor) *ir.Tensor {
	if a.plan.replaced[original] {
		g := newGrid(a.plan.statistics[original])
		t = g.decoded(t, g.codesOf(t, a.hasOneReader))
	} else {
		a.original[t] = original
	}
	a.current[original] = t
	return t
}

// hasOneReader reports whether t's floats need not be kept once one tensor has their codes.
func (a *activations) hasOneReader(t *ir.Tensor) bool {
	return len(a.plan.readers[a.original[t]]) == 1
}

// quantised returns what p is to read in place of its input.
func (a *activations) quantised(p *product, how treatment) *ir.Tensor {
	x, key := a.current[how.source], activationKey{how: how}
	if how.scaling == unscaled || how.scaling == calibrated && a.plan.replaced[how.source] {
		return x
	}
	if how.scaling == eachRow {
		key.along = fmt.Sprint(p.summedAxes(p.input))
	}
	switch {
	case a.decoded[key] != nil:
	case how.scaling == eachRow:
		a.decoded[key] = byRows(x, rowsOf(x, p.summedAxes(p.input)), how.format)
	case how.scaling == bounded:
		a.decoded[key] = scaled(x, FP8, func([]*ir.Expr) *ir.Expr { return single(a.bounds[how.source].peak) })
	case how.format == FP8:
		peak := single(float8Headroom * a.plan.statistics[how.source].peak())
		a.decoded[key] = scaled(x, FP8, func([]*ir.Expr) *ir.Expr { return peak })
	default:
		g := newGrid(a.plan.statistics[how.source])
		a.decoded[key] = g.decoded(x, g.encoded(x))
	}
	return a.decoded[key]
}

// float8Headroom is how far past the samples' peak a value may go before it saturates. It takes two of E4M3's 15 binades
// from the smallest values, and no precision from the rest.
const float8Headroom = 4

// byRows quantises each row of x over its own peak. A NaN or an infinity goes into the scale, and so reaches the results
// of that row and no other.
func byRows(x *ir.Tensor, r rows, format Format) *ir.Tensor {
	peaks := ir.NewCompute(x.Name+".peak", r.row(x.Shape), func(row []*ir.Expr) *ir.Expr {
		place := ir.NewAxes("k", r.place(x.Shape))
		size := ir.Unary(ir.OpAbs, element(x, r.index(row, place)))
		return ir.Max(ir.Reduce(ir.Maximum, size, place...), single(smallestPeak))
	})
	return scaled(x, format, func(index []*ir.Expr) *ir.Expr { return ir.Load(peaks, r.row(index)...) })
}

// scaled returns x decoded from codes, the largest of which stands for peak.
func scaled(x *ir.Tensor, format Format, peak func(index []*ir.Expr) *ir.Expr) *ir.Tensor {
	codes := ir.NewCompute(x.Name+".codes", x.Shape, func(index []*ir.Expr) *ir.Expr {
		return format.encode(ir.Mul(element(x, index), ir.Div(single(format.largest()), peak(index))))
	})
	return ir.NewCompute(x.Name, x.Shape, func(index []*ir.Expr) *ir.Expr {
		scale := ir.Mul(peak(index), single(1/format.largest()))
		return ir.Cast(x.Type, ir.Mul(format.decode(ir.Load(codes, index...)), scale))
	})
}

func element(t *ir.Tensor, index []*ir.Expr) *ir.Expr {
	return ir.Cast(ndarray.Float32, ir.Load(t, index...))
}
