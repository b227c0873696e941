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

// A symbolic length that is typically 1 gets a kernel for that, which has no pixels to put last.
func TestAConvolutionThatUsuallyHasOnePixel(t *testing.T) {
	const channels, filters, taps = 20, 15, 3
	convolution := atAnyLength(func(x *te.Tensor) *te.Tensor {
		return ops.Conv(x, te.Constant("w", wavy(filters, channels, taps)), ops.ConvOptions{Window: ops.Window{Before: []int{1}, After: []int{1}}})
	}, channels, 1, 9)
	s := convolution.subject(t, "one_pixel")
	s.fn = s.fn.Typical(map[string]int{n.String(): 1})
	forEach(t, []backend{backendNamed("avx2")}, func(t *testing.T, b backend) { b.checkAll(t, compiler.Options{Strict: true}, s) })
}
