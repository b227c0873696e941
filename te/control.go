package te

import (
	"cmp"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// SizeOf returns a size that is computed from data: the value of an integer expression that uses no index, such as
// count.At(). A run fails if that is negative. A value that depends on sizes alone stays a formula of them, which
// may pass through float32 or float64 arithmetic, square roots and rounding.
//
// Otherwise each call makes a new size, which is not known to equal any other. Its name is for messages and [Func.Typical].
// A GPU has to wait for the value, so where only a position depends on data, use that as an index instead.
func SizeOf(name string, value Expr) Expr {
	nodes, err := indexNodes([]Expr{value})
	switch {
	case err != nil:
		return Expr{err: err}
	case name == "":
		return Errorf("a size needs a name")
	case nodes[0].IsSize():
		if size, ok := ir.ThroughFloats(nodes[0]); ok {
			return Expr{node: size, overflows: value.overflows}
		}
	}
	held, err := scalar(name, "the size", ndarray.Int64, Expr{node: nodes[0]})
	if err != nil {
		return Expr{err: err}
	}
	return Expr{node: ir.NewMeasure(name, held)}
}

// scalar returns the tensor whose one element is value.
func scalar(name, what string, dtype ndarray.DType, value Expr) (*ir.Tensor, error) {
	body, err := ofType(what+" of "+name, dtype, value)
	return define(ir.Tensor{Kind: ir.Compute, Name: name, Type: dtype, Body: body}, err).node()
}

// If returns the tensors of then where cond, a bool that uses no index, is true, and those of otherwise where it is not.
// Only the chosen side is computed, so only its indices and conditions can fail a run. A side may use any tensor
// made before If was called; those are computed in either case.
//
// The sides give equally many tensors, of the same types and ranks. An extent that differs is a size from data.
// After a mistake If returns at least one tensor, and each carries the error.
func If(name string, cond Expr, then, otherwise func() []*Tensor) []*Tensor {
	if then == nil || otherwise == nil {
		return []*Tensor{failf("the branch %q needs two functions", name)}
	}
	condition, err := scalar(name, "the condition", ndarray.Bool, cond)
	switch {
	case err == nil && condition.Body.Is(1):
		return then()
	case err == nil && condition.Body.Is(0):
		return otherwise()
	}
	since := ir.Now()
	first, firstErr := nodesOf(then())
	second, secondErr := nodesOf(otherwise())
	if err = cmp.Or(err, firstErr, secondErr); err == nil {
		err = checkAlike(name, "one side gives", first, "the other", second)
	}
	if err != nil {
		return allFailed(err, max(len(first), len(second), 1))
	}
	branch := ir.NewBranch(name, ir.BranchParts{Condition: condition, Then: first, Else: second}, since)
	results := make([]*Tensor, len(first))
	for i, t := range first {
		results[i] = wrap(ir.NewResult(branch, i, t, func(axis int) bool { return t.Shape[axis] == second[i].Shape[axis] }), nil)
	}
	return results
}

// nodesOf returns a node for each tensor, and the first error that any carries.
func nodesOf(tensors []*Tensor) (nodes []*ir.Tensor, err error) {
	for _, t := range tensors {
		node, failure := t.node()
		nodes, err = append(nodes, node), cmp.Or(err, failure)
	}
	return nodes, err
}

func allFailed(err error, count int) []*Tensor { return slices.Repeat([]*Tensor{Failed(err)}, count) }

// checkAlike refuses two lists that differ in more than their extents.
func checkAlike(name, firstIs string, first []*ir.Tensor, secondIs string, second []*ir.Tensor) error {
	if len(first) != len(second) {
		return mistakef("in %q, %s %d tensors and %s %d", name, firstIs, len(first), secondIs, len(second))
	}
	for i, a := range first {
		if b := second[i]; a.Type != b.Type || len(a.Shape) != len(b.Shape) {
			return mistakef("in %q, %s %v%s as tensor %d and %s %v%s: want one type and one rank",
				name, firstIs, a.Type, ir.ShapeString(a.Shape), i, secondIs, b.Type, ir.ShapeString(b.Shape))
		}
	}
	return nil
}
