package interp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/runtime/registry"
)

// array is the value of a tensor.
type array struct {
	dtype      ndarray.DType
	shape      []int
	data       []byte
	outOfRange []error  // for each axis
	results    []*array // of a branch, a loop or a trip, which has no elements
}

func newArray(t *ir.Tensor, shape []int, data []byte) *array {
	a := &array{dtype: t.Type, shape: shape, data: data}
	for axis, extent := range shape {
		a.outOfRange = append(a.outOfRange, fmt.Errorf("an index is out of range for axis %d of %q, whose size is %d", axis, t.Name, extent))
	}
	return a
}

func (a *array) ndarray() (*ndarray.NDArray, error) {
	return ndarray.FromBytes(a.dtype, a.data, a.shape...)
}

func count(shape []int) int {
	n := 1
	for _, extent := range shape {
		n *= extent
	}
	return n
}

// maxBytes is the largest tensor that the interpreter makes, since a failed allocation would end the process.
const maxBytes = 16 << 30

func (r *run) compute(ctx context.Context, t *ir.Tensor) (*array, error) {
	shape := r.shape(t.Shape)
	switch {
	case t.IsControl():
		return r.control(ctx, t)
	case t.Kind == ir.Result:
		return newArray(t, shape, r.arrays[t.Operands[0]].results[t.Position].data), nil
	case t.Kind == ir.Constant:
		return newArray(t, shape, t.Data), nil
	}
	if source := t.Aliased(); source != nil {
		return newArray(t, shape, r.arrays[source].data), nil
	}
	if bytes, err := ndarray.ByteSize(t.Type, shape...); err != nil {
		return nil, err
	} else if bytes > maxBytes {
		return nil, fmt.Errorf("its %d bytes exceed the interpreter's limit of %d", bytes, maxBytes)
	}
	result, err := ndarray.New(t.Type, shape...)
	if err != nil {
		return nil, err
	}
	data, err := result.Bytes()
	if err != nil {
		return nil, err
	}
	out := newArray(t, shape, data)
	switch t.Kind {
	case ir.Scan:
		err = r.scan(ctx, t, out)
	case ir.Sort:
		sortAlong(t.Axis, t.Descending, r.arrays[t.Operands[0]], out)
	case ir.Scatter:
		err = r.scatter(ctx, t, out)
	case ir.Extern:
		err = r.call(ctx, t, result)
	default:
		err = r.points(ctx, t, out, count(shape), func(i int) int { return i })
	}
	return out, err
}

// points sets element i of out to t's value at position(i), for i below n.
func (r *run) points(ctx context.Context, t *ir.Tensor, out *array, n int, position func(int) int) error {
	shape := r.shape(t.Shape)
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range min(runtime.GOMAXPROCS(0), (n+batchSize-1)/batchSize) {
		group.Go(func() error {
			b := r.newBatch(ctx)
			positions := make([]int, 0, min(n, batchSize))
			for {
				first := int(next.Add(batchSize)) - batchSize
				if first >= n {
					return nil
				}
				positions = positions[:0]
				for i := first; i < min(first+batchSize, n); i++ {
					positions = append(positions, position(i))
				}
				b.begin(t.Axes, shape, positions)
				values, err := b.results(t.Body)
				if err != nil {
					return err
				}
				for p, x := range values {
					ir.WriteScalar(t.Type, out.data, first+p, x)
				}
			}
		})
	}
	return group.Wait()
}

// lines returns where each line along the axis starts, and the step from one element of a line to the next.
func lines(shape []int, axis int) (starts []int, step int) {
	step = count(shape[axis+1:])
	for outer := range count(shape[:axis]) {
		for inner := range step {
			starts = append(starts, outer*step*shape[axis]+inner)
		}
	}
	return starts, step
}

func (r *run) scan(ctx context.Context, t *ir.Tensor, out *array) error {
	starts, step := lines(out.shape, t.Axis)
	length := out.shape[t.Axis]
	b := r.newBatch(ctx)
	// The running value keeps the precision of its arithmetic; only what is stored is rounded.
	exact := make([]ir.Scalar, count(out.shape))
	for chunk := range slices.Chunk(starts, batchSize) {
		b.earlier = func(p int, position []*cell) ir.Scalar {
			if at := position[0].values[p]; at < uint64(length) {
				return exact[chunk[p]+int(at)*step]
			}
			return 0
		}
		for i := range length {
			positions := ir.Map(chunk, func(start int) int { return start + i*step })
			b.begin(t.Axes, out.shape, positions)
			values, err := b.results(t.Body)
			if err != nil {
				return err
			}
			for p, x := range values {
				exact[positions[p]] = x
				ir.WriteScalar(t.Type, out.data, positions[p], x)
			}
		}
	}
	return nil
}

func sortAlong(axis int, descending bool, keys, out *array) {
	ascending := func(a, b ir.Scalar) int {
		switch x, y := math.Float64frombits(a), math.Float64frombits(b); {
		case keys.dtype.IsFloat():
			return cmp.Compare(-y, -x) // cmp puts NaN first
		case keys.dtype.IsUnsigned():
			return cmp.Compare(a, b)
		}
		return cmp.Compare(int64(a), int64(b))
	}
	starts, step := lines(out.shape, axis)
	order := make([]int, out.shape[axis])
	for _, start := range starts {
		for i := range order {
			order[i] = i
		}
		slices.SortStableFunc(order, func(i, j int) int {
			if descending {
				i, j = j, i
			}
			return ascending(ir.ReadScalar(keys.dtype, keys.data, start+i*step), ir.ReadScalar(keys.dtype, keys.data, start+j*step))
		})
		for i, position := range order {
			ir.WriteScalar(out.dtype, out.data, start+i*step, uint64(position))
		}
	}
}

func (r *run) scatter(ctx context.Context, t *ir.Tensor, out *array) error {
	copy(out.data, r.arrays[t.Operands[0]].data)
	updates := r.shape(ir.Extents(t.Axes))
	b, at := r.newBatch(ctx), 0
	b.earlier = func(int, []*cell) ir.Scalar { return ir.ReadScalar(t.Type, out.data, at) }
	for i := range count(updates) {
		b.begin(t.Axes, updates, []int{i})
		at = 0
		for axis, e := range t.Destination {
			index, err := b.results(e)
			if err != nil {
				return err
			}
			if index[0] >= uint64(out.shape[axis]) {
				return out.outOfRange[axis]
			}
			at = at*out.shape[axis] + int(index[0])
		}
		value, err := b.results(t.Body)
		if err != nil {
			return err
		}
		ir.WriteScalar(t.Type, out.data, at, value[0])
	}
	return nil
}

func (r *run) call(ctx context.Context, t *ir.Tensor, result *ndarray.NDArray) error {
	function, err := registry.Get(t.Function)
	if err != nil {
		return err
	}
	args := make([]packed.Value, len(t.Args))
	for i, arg := range t.Args {
		switch arg.Kind {
		case ir.ArgOperand:
			operand, failure := r.arrays[t.Operands[arg.Operand]].ndarray()
			args[i], err = packed.Array(operand), errors.Join(err, failure)
		case ir.ArgResult:
			args[i] = packed.Array(result)
		case ir.ArgText:
			args[i] = packed.String(arg.Text)
		case ir.ArgScalar:
			if f, ok := arg.Scalar.Float(); ok {
				args[i] = packed.Float(f)
			} else {
				args[i] = packed.Int(int64(r.size(arg.Scalar)))
			}
		}
	}
	if err == nil {
		_, err = function.Invoke(ctx, args)
	}
	return err
}
