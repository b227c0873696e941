package tests

import (
	"testing"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// The expected values are numpy.pad's. The lengths lie on both sides of the one from which a border folds only once.
func TestBordersWiderAndNarrowerThanASymbolicAxis(t *testing.T) {
	x := input("x", n)
	padded := func(border ops.Border) *te.Tensor {
		return ops.Pad(x, ops.PadOptions{Before: te.Dims(3), After: te.Dims(2), Border: border})
	}
	subjects := []subject{
		xToY("reflect", x, padded(ops.BorderReflect), 0,
			vector(1), vector(1, 1, 1, 1, 1, 1), vector(1, 2, 3), vector(2, 3, 2, 1, 2, 3, 2, 1), vector(1, 2, 3, 4), vector(4, 3, 2, 1, 2, 3, 4, 3, 2)),
		xToY("wrap", x, padded(ops.BorderWrap), 0,
			vector(1, 2), vector(2, 1, 2, 1, 2, 1, 2), vector(1, 2, 3, 4), vector(2, 3, 4, 1, 2, 3, 4, 1, 2)),
	}
	for _, s := range subjects {
		s.interpret(t)
	}
	forEachBackend(t, func(t *testing.T, b backend) { b.check(t, compiler.Options{}, subjects...) })
}
