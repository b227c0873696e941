// Package quantize turns a float function into a quantised one. It writes what an imported quantised model has: codes,
// and maps that decode them in front of each product. The passes then make integer sums and narrow weights of those.
package quantize

import (
	"context"
	"slices"

	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/ir"
)

// Format is a kind of code.
type Format string

// The formats. FP8 is E4M3FN.
const (
	Int8 Format = "int8"
	Int4 Format = "int4"
	FP8  Format = "fp8"
)

// scaling says where the scale of a product's input comes from.
type scaling uint8

const (
	unscaled   scaling = iota // the input stays as it is
	eachRow                   // from the row's own peak, as the function runs
	calibrated                // from the range that samples gave the whole tensor
	bounded                   // from a limit that holds for any input
)

// treatment is what becomes of one product.
type treatment struct {
	format  Format
	scaling scaling
	source  *ir.Tensor // the input, under its first name
}

// Plan says which of a function's products are quantised, and how.
type Plan struct {
	// Left lists the convolutions that stay in floats for want of a range, and LeftShare is their part of the work of
	// all products with weights.
	Left      []*ir.Tensor
	LeftShare float64

	fn         *ir.Func
	readers    map[*ir.Tensor][]*ir.Tensor
	treatments map[*ir.Tensor]treatment
	observed   []*statistics
	statistics map[*ir.Tensor]*statistics
	// replaced holds the tensors that all their readers take from codes, so that no floats are stored for them.
	replaced map[*ir.Tensor]bool
}

// New plans the quantisation of fn.
func New(fn *ir.Func, format Format, hasSamples bool) *Plan {
	fn = passes.Sums(fn)
	p := &Plan{
		fn: fn, readers: fn.Readers(),
		treatments: map[*ir.Tensor]treatment{}, statistics: map[*ir.Tensor]*statistics{}, replaced: map[*ir.Tensor]bool{},
	}
	observable := map[*ir.Tensor]bool{} // what is not inside a branch or a loop
	for _, t := range ir.SortedBy(fn.Outputs, (*ir.Tensor).Prerequisites) {
		observable[t] = hasSamples
	}
	var work, leftWork float64
	afterConvolution := map[*ir.Tensor]bool{}
	for _, t := range ir.Sorted(fn.Outputs...) {
		afterConvolution[t] = slices.ContainsFunc(t.Reads(), func(read *ir.Tensor) bool { return afterConvolution[read] })
		product := asProduct(t)
		if product == nil || format == FP8 && product.isDepthwise {
			continue
		}
		work += product.work(fn)
		source := p.sourceOf(product.input.Tensor)
		how := treatmentOf(product, format, observable[source])
		if how.scaling == calibrated && !observable[source] {
			p.Left, leftWork = append(p.Left, t), leftWork+product.work(fn)
			continue
		}
		how.source = source
		p.treatments[t] = how
		if how.scaling == calibrated && p.statistics[source] == nil {
			p.statistics[source] = newStatistics(source, product.channels())
			p.observed = append(p.observed, p.statistics[source])
		}
		if how.scaling == calibrated && how.format == Int8 {
			p.replaced[source], afterConvolution[t] = afterConvolution[source] && !p.isExposed(source), true
		}
	}
	if leftWork > 0 {
		p.LeftShare = leftWork / work
	}
	return p
}

func treatmentOf(p *product, format Format, hasRange bool) treatment {
	switch {
	case format == FP8 && (hasRange || !p.hasRows): // an exponent serves small values as well as a row's own scale would
		return treatment{format: FP8, scaling: calibrated}
	case !p.hasRows:
		return treatment{format: Int8, scaling: calibrated}
	case format == Int4:
		return treatment{format: Int4, scaling: unscaled}
	}
	return treatment{format: format, scaling: eachRow}
}

// sourceOf looks through the tensors that only rename t, or put a condition on it.
func (p *Plan) sourceOf(t *ir.Tensor) *ir.Tensor {
	for t.Aliased() != nil && !t.Materialize && !p.isHandedOver(t) {
		t = t.Aliased()
	}
	return t
}

// isHandedOver reports whether t is an output, or is given whole to a branch, a loop, an extern or the like.
func (p *Plan) isHandedOver(t *ir.Tensor) bool {
	return slices.ContainsFunc(p.readers[t], func(r *ir.Tensor) bool { return r == nil || slices.Contains(r.Operands, t) })
}

// isExposed reports whether t is handed over under any name.
func (p *Plan) isExposed(t *ir.Tensor) bool {
	return p.isHandedOver(t) || slices.ContainsFunc(p.readers[t], func(r *ir.Tensor) bool { return r.Aliased() == t && p.isExposed(r) })
}

// Outcome is a quantised function.
type Outcome struct {
	Func *ir.Func
	// Weights counts the constants that were quantised. NonFinite names those that could not be.
	Weights   int
	NonFinite []string
}

// Apply quantises the function. If there is a Probe, its outputs must have been observed.
func (p *Plan) Apply(ctx context.Context) (Outcome, error) {
	w := &weights{decoded: map[weightsKey]*ir.Tensor{}}
	a := newActivations(p)
	var err error
	fn := p.fn.Transformed(func(original, t *ir.Tensor) *ir.Tensor {
		if err == nil {
			t, err = w.withTables(ctx, t)
		}
		if how, ok := p.treatments[original]; ok && err == nil {
			t, err = how.apply(ctx, t, w, a)
		}
		return a.rebuilt(original, t)
	})
	return Outcome{fn, w.count, w.nonFinite}, err
}

// apply returns the product t with operands that are decoded from codes.
func (how treatment) apply(ctx context.Context, t *ir.Tensor, w *weights, a *activations) (*ir.Tensor, error) {
	p := asProduct(t)
	decoded, err := w.quantised(ctx, p.weights.Tensor, p.summedAxes(p.weights), how.format)
	if decoded == nil {
		return t, err
	}
	if how.format == FP8 && how.scaling == eachRow && a.bounds.of(ctx, how.source).isUseful() {
		how.scaling = bounded
	}
	input := a.quantised(p, how)
	operands := ir.Bindings{p.weights: ir.Load(decoded, p.weights.Args...), p.input: ir.Load(input, p.input.Args...)}
	sum := ir.Substitute(p.reduce, operands)
	if s := a.plan.statistics[how.source]; !p.hasRows && slices.Equal(s.rows.across, p.channels()) {
		sum = ir.Add(sum, p.meanLoss(s.means(), decoded))
	}
	rewritten := *t
	rewritten.Body = ir.Substitute(t.Body, ir.Bindings{p.reduce: sum})
	for name := p.input.Tensor; name != a.current[how.source]; name = name.Aliased() {
		rewritten.Guards = slices.Concat(name.Guards, rewritten.Guards)
	}
	return ir.Seal(rewritten), nil
}
