package ops

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trivet/trivet/te"
)

// builder checks one operator's arguments. It keeps the first error, and the conditions on symbolic sizes that
// must wait for run time.
type builder struct {
	name   string
	err    error
	guards []guard
}

type guard struct {
	condition te.Expr
	message   string
}

func begin(name string, operands ...*te.Tensor) *builder {
	b := &builder{name: name}
	if slices.Contains(operands, nil) {
		b.adopt(errors.New(name + ": an operand is nil"))
	}
	b.optional(operands...)
	return b
}

// optional adopts the errors of operands that may be nil.
func (b *builder) optional(operands ...*te.Tensor) {
	for _, x := range operands {
		if x != nil {
			b.adopt(x.Err())
		}
	}
}

func (b *builder) adopt(err error) {
	if b.err == nil {
		b.err = err
	}
}

func (b *builder) ok() bool { return b.err == nil }

// check records an error unless holds, and reports whether all is well so far.
func (b *builder) check(holds bool, format string, args ...any) bool {
	if !holds && b.ok() {
		b.err = fmt.Errorf("%s: %s", b.name, fmt.Sprintf(format, args...))
	}
	return b.ok()
}

// require is check for a condition on sizes.
func (b *builder) require(condition te.Expr, format string, args ...any) {
	if b.adopt(condition.Err()); !b.check(!condition.Overflows(), "a size overflows 64 bits") {
		return
	}
	if holds, known := truth(condition); known {
		b.check(holds, format, args...)
		return
	}
	b.guards = append(b.guards, guard{condition, b.name + ": " + fmt.Sprintf(format, args...)})
}

// equal requires two sizes to agree, and returns the one that says more: a constant, or else the shorter.
func (b *builder) equal(x, y te.Expr, what string) te.Expr {
	if x.Same(y) && !x.Overflows() && !y.Overflows() {
		return x
	}
	b.require(x.Eq(y), "%s differ: %v and %v", what, x, y)
	return plainer(x, y)
}

func (b *builder) equalShapes(x, y te.Shape, what string) {
	if b.check(len(x) == len(y), "%s differ: %v and %v", what, x, y) {
		for i := range x {
			b.equal(x[i], y[i], what)
		}
	}
}

// constant returns a size that cannot be symbolic.
func (b *builder) constant(size te.Expr, what string) int {
	n, ok := size.Int()
	b.check(ok, "%s must be a constant, not %v", what, size)
	return n
}

func (b *builder) rank(x *te.Tensor, want int, what string) bool {
	return b.ok() && b.check(x.Rank() == want, "%s has shape %v, want %d axes", what, x.Shape(), want)
}

func (b *builder) minRank(x *te.Tensor, want int, what string) bool {
	return b.ok() && b.check(x.Rank() >= want, "%s has shape %v, want at least %d axes", what, x.Shape(), want)
}

func (b *builder) float(x *te.Tensor) bool {
	return b.ok() && b.check(x.DType().IsFloat(), "the input is %v, want a floating-point type", x.DType())
}

func (b *builder) integer(x *te.Tensor, what string) bool {
	return b.ok() && b.check(x.DType().IsInt(), "%s are %v, want an integer type", what, x.DType())
}

func (b *builder) sameType(x, y *te.Tensor) bool {
	return b.ok() && b.check(x.DType() == y.DType(), "types differ: %v and %v", x.DType(), y.DType())
}

// axis resolves *axis against the rank of x.
func (b *builder) axis(axis *int, x *te.Tensor) bool {
	return b.ok() && b.axisOf(axis, x.Rank())
}

func (b *builder) axisOf(axis *int, rank int) bool {
	if b.check(*axis >= -rank && *axis < rank, "axis %d is out of range for %d axes", *axis, rank) && *axis < 0 {
		*axis += rank
	}
	return b.ok()
}

// axisSet marks which of rank axes are listed.
func (b *builder) axisSet(axes []int, rank int) []bool {
	listed := make([]bool, rank)
	for _, axis := range axes {
		if b.axisOf(&axis, rank) && b.check(!listed[axis], "axis %d is listed twice", axis) {
			listed[axis] = true
		}
	}
	return listed
}

func (b *builder) failed() *te.Tensor { return te.Failed(b.err) }

// finish attaches the run-time conditions to the operator's result.
func (b *builder) finish(result *te.Tensor) *te.Tensor {
	if !b.ok() {
		return b.failed()
	}
	for _, g := range b.guards {
		result = result.Require(g.condition, g.message)
	}
	return result
}

// compute finishes with a tensor named after the operator.
func (b *builder) compute(shape te.Shape, element func(index []te.Expr) te.Expr) *te.Tensor {
	if !b.ok() {
		return b.failed()
	}
	return b.finish(te.Compute(b.name, shape, element))
}
