package onnx

import (
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// The inputs that decide a shape are short lists. Each element is a constant, a formula of sizes, or data.

// operands returns an input's elements. Only their number must be known before the model runs.
func (n *node) operands(i int, dtype ndarray.DType, what string) []te.Expr {
	list, ok := n.valid(ops.Cast(n.input(i), dtype)).Terms()
	if !ok {
		n.failf("%w", &unboundError{what: "the length of " + what})
	}
	for j, e := range list {
		if dtype.IsInt() && isSize(e) {
			list[j] = te.SizeOf(n.name(), e)
		}
	}
	return list
}

func (n *node) operand(i int, dtype ndarray.DType, what string) te.Expr {
	return only(n, n.operands(i, dtype, what), what)
}

// isSize reports whether constants and sizes alone decide e.
func isSize(e te.Expr) bool {
	_, ok := filled(nil, e).Elements()
	return ok
}

func areSizes(list ...te.Expr) bool {
	for _, e := range list {
		if !isSize(e) {
			return false
		}
	}
	return true
}

// measure returns an integer as a size. One from data fails the run if it is negative, and is read back once for all
// the nodes that use it, which are then known to agree.
func (n *node) measure(e te.Expr) te.Expr {
	n.fail(e.Err())
	for s := n.scope; s != nil; s = s.outer {
		if size, ok := s.measures[e]; ok {
			return size
		}
	}
	n.scope.measures[e] = te.SizeOf(n.name(), e)
	return n.scope.measures[e]
}

// sizes returns the elements of an input that decides a shape. Those from data must not be negative.
func (n *node) sizes(i int, what string) []te.Expr {
	list := n.operands(i, ndarray.Int64, what)
	for j, e := range list {
		list[j] = n.measure(e)
	}
	return list
}

func (n *node) size(i int, what string) te.Expr { return only(n, n.sizes(i, what), what) }

// signedSizes is sizes for amounts that may be negative.
func (n *node) signedSizes(i int, what string) []te.Expr {
	list := n.operands(i, ndarray.Int64, what)
	for j, e := range list {
		if !isSize(e) {
			list[j] = n.measure(e.Max(zero)).Sub(n.measure(e.Min(zero).Neg()))
		}
	}
	return list
}

// farthest is past any extent, and arithmetic within it does not overflow.
var farthest = te.Const(1 << 55)

// stride returns the magnitude of an integer step, and fails the run if that is 0.
func (n *node) stride(step te.Expr) te.Expr {
	if is(step, 0) {
		n.failf("the step is 0")
	}
	magnitude := step.Max(farthest.Neg()).Min(farthest).Abs()
	return magnitude.Sub(one).Within(farthest, n.Operator.Name+": the step is 0").Add(one)
}

// beforeNarrowing returns the symbol that a size is, if that has only been through an int32. Such a size might have wrapped
// around, so nothing can be proved of an index below it.
func beforeNarrowing(size te.Expr) te.Expr {
	t, err := (*ir.TensorHandle)(filled(nil, size)).Tensor()
	if err != nil {
		return size
	}
	for _, symbol := range ir.Find(ir.OpSize, t.Exprs()...) {
		if wide := te.Size(symbol.Name); wide.Cast(ndarray.Int32).Cast(ndarray.Int64).Same(size) {
			return wide
		}
	}
	return size
}
