// Package verify checks what compiled code computed against the reference interpreter.
package verify

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/trivet/trivet/internal/interp"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Reference holds the right values of a tensor: all of them, or a sample if that would take long.
type Reference struct {
	positions []int
	values    *ndarray.NDArray
}

const (
	maxTerms   = 1 << 21 // about a tenth of a second of the interpreter
	minSamples = 256
	endSamples = 32 // at each end, where ragged tiles are
)

// NewReference computes elements of fn's first output, whose symbolic sizes must have their typical values.
func NewReference(ctx context.Context, fn *ir.Func, inputs map[string]*ndarray.NDArray) (*Reference, error) {
	depth := int64(1)
	for _, t := range ir.Sorted(fn.Outputs[0]) {
		for _, reduce := range ir.Find(ir.OpReduce, t.Exprs()...) {
			depth = max(depth, fn.Estimate(ir.Product(ir.Extents(reduce.Args[1:]))))
		}
	}
	positions := choose(int(max(maxTerms/depth, minSamples)), int(fn.Estimate(fn.Outputs[0].Len())))
	values, err := interp.Sample(ctx, fn, inputs, fn.Outputs[0], positions)
	return &Reference{positions, values}, err
}

// choose returns about count positions below length: both ends, and one at random from each equal part.
func choose(count, length int) (positions []int) {
	count = min(count, length)
	random, step := rand.New(rand.NewPCG(1, 2)), float64(length)/float64(count)
	for i := range count {
		first, end := int(float64(i)*step), min(int(float64(i+1)*step), length)
		positions = append(positions, first+random.IntN(max(end-first, 1)))
	}
	for i := range min(endSamples, length) {
		positions = append(positions, i, length-1-i)
	}
	slices.Sort(positions)
	return slices.Compact(positions)
}

// Len returns how many elements Compare looks at.
func (r *Reference) Len() int { return len(r.positions) }

// Compare returns the largest difference of got, which is the whole tensor, from the reference.
func (r *Reference) Compare(got *ndarray.NDArray) (Difference, error) {
	data, err := got.Bytes()
	if err != nil {
		return Difference{}, err
	}
	size := got.DType().Size()
	picked := make([]byte, 0, len(r.positions)*size)
	for _, at := range r.positions {
		picked = append(picked, data[at*size:][:size]...)
	}
	sample, err := ndarray.FromBytes(got.DType(), picked, len(r.positions))
	if err != nil {
		return Difference{}, err
	}
	difference, err := Compare(r.values, sample)
	if difference.Error > 0 {
		difference.Position = r.positions[difference.Position]
	}
	return difference, err
}

// Tolerance returns the Error that rounding and the order of sums explain in one operator
// with a result of type dtype, compiled with a precision.
func Tolerance(precision string, dtype ndarray.DType) float64 {
	switch {
	case precision == "bf16" || dtype == ndarray.BFloat16:
		return 3e-2
	case precision == "f16" || precision == "tf32" || dtype == ndarray.Float16:
		return 5e-3
	case dtype == ndarray.Float64:
		return 1e-9
	}
	return 5e-4
}
