package tune

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/verify"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/plan"
)

// Rig holds random arguments on a device for a function with one output, at its typical sizes.
// It checks and times whatever the function is compiled to.
type Rig struct {
	device    ndarray.Device
	tolerance float64
	inputs    []guarded
	blank     *ndarray.NDArray // an output on the CPU, before anything is written to it
	output    guarded
	reference *verify.Reference
	accepted  *ndarray.NDArray // the first output that matched the reference, which may be only a sample
}

// guarded is an array in the middle of a larger one, with poison on both sides.
type guarded struct{ whole, array *ndarray.NDArray }

const (
	guardBytes = 256
	poison     = 0xff // NaN in every floating-point type, so that a stray read spoils the result
)

// NewRig computes fn's result in the interpreter. The tolerance is as for verify.Difference.
func NewRig(ctx context.Context, fn *ir.Func, device ndarray.Device, tolerance float64) (_ *Rig, err error) {
	r := &Rig{device: device, tolerance: tolerance}
	defer func() {
		if err != nil {
			err = errors.Join(err, r.Close())
		}
	}()
	random, named := rand.New(rand.NewPCG(1, 2)), map[string]*ndarray.NDArray{}
	for _, input := range fn.Inputs {
		if named[input.Name], err = filled(fn, input, func() ir.Scalar { return draw(random, input.Type) }); err != nil {
			return nil, err
		}
		placed, err := r.place(ctx, named[input.Name])
		if err != nil {
			return nil, err
		}
		r.inputs = append(r.inputs, placed)
	}
	output := fn.Outputs[0]
	if r.blank, err = filled(fn, output, func() ir.Scalar { return ir.Decode(output.Type, 1<<(8*output.Type.Size())-1) }); err != nil {
		return nil, err
	}
	if r.reference, err = verify.NewReference(ctx, fn, named); err != nil {
		return nil, err
	}
	return r, nil
}

// draw returns a float from -1 to 1, or else 0 or 1, which suit indices and masks alike.
func draw(random *rand.Rand, dtype ndarray.DType) ir.Scalar {
	if dtype.IsFloat() {
		return ir.FloatScalar(dtype, 2*random.Float64()-1)
	}
	return random.Uint64N(2)
}

func filled(fn *ir.Func, t *ir.Tensor, next func() ir.Scalar) (*ndarray.NDArray, error) {
	array, err := ndarray.New(t.Type, ir.Map(t.Shape, func(size *ir.Expr) int { return int(fn.Estimate(size)) })...)
	if err != nil {
		return nil, err
	}
	data, err := array.Bytes()
	for i := range len(data) / t.Type.Size() {
		ir.WriteScalar(t.Type, data, i, next())
	}
	return array, err
}

// place copies an array to the device, between guards.
func (r *Rig) place(ctx context.Context, array *ndarray.NDArray) (g guarded, err error) {
	data, err := array.Bytes()
	if err != nil {
		return g, err
	}
	host, err := ndarray.New(ndarray.Uint8, guardBytes+len(data)+guardBytes)
	if err != nil {
		return g, err
	}
	padded, err := host.Bytes()
	if err != nil {
		return g, err
	}
	copy(padded, guard)
	copy(padded[guardBytes:], data)
	copy(padded[guardBytes+len(data):], guard)
	if g.whole, err = host.To(ctx, r.device); err != nil {
		return g, err
	}
	if g.array, err = g.whole.View(guardBytes, array.DType(), array.Shape()...); err != nil {
		return guarded{}, errors.Join(err, g.whole.Close())
	}
	return g, nil
}

var guard = bytes.Repeat([]byte{poison}, guardBytes)

// fetch copies the array to the CPU, unless its guards have changed.
func (g guarded) fetch(ctx context.Context) (*ndarray.NDArray, error) {
	host, err := g.whole.To(ctx, ndarray.Device{})
	if err != nil {
		return nil, err
	}
	data, err := host.Bytes()
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(data, guard) || !bytes.HasSuffix(data, guard) {
		return nil, errors.New("it writes outside its output")
	}
	return ndarray.FromBytes(g.array.DType(), bytes.Clone(data[guardBytes:len(data)-guardBytes]), g.array.Shape()...)
}

func (g guarded) close() error {
	if g.whole == nil {
		return nil
	}
	return errors.Join(g.array.Close(), g.whole.Close())
}

func (r *Rig) arguments() (inputs, outputs []*ndarray.NDArray) {
	return ir.Map(r.inputs, func(g guarded) *ndarray.NDArray { return g.array }), []*ndarray.NDArray{r.output.array}
}

// Check runs f once, and says how its result is wrong.
func (r *Rig) Check(ctx context.Context, f *plan.Function) (err error) {
	if err := r.output.close(); err != nil {
		return err
	}
	if r.output, err = r.place(ctx, r.blank); err != nil {
		return err
	}
	inputs, outputs := r.arguments()
	if err := f.Run(ctx, inputs, outputs); err != nil {
		return err
	}
	got, err := r.output.fetch(ctx)
	if err != nil {
		return err
	}
	difference, err := r.reference.Compare(got)
	if err == nil && difference.Error <= r.tolerance && r.accepted != nil {
		difference, err = verify.Compare(r.accepted, got)
	}
	if err == nil && difference.Error > r.tolerance {
		err = fmt.Errorf("its result is wrong: %v", difference)
	}
	if err == nil && r.accepted == nil {
		r.accepted = got
	}
	return err
}

// Time returns the best time of a few runs of f, which has been checked.
func (r *Rig) Time(ctx context.Context, f *plan.Function) (time.Duration, error) {
	inputs, outputs := r.arguments()
	if r.device.Kind != ndarray.CPU { // launched one by one, small kernels would all take as long as the host does
		steps, err := f.Profile(ctx, inputs, 3)
		var total time.Duration
		for _, step := range steps {
			total += step.Time
		}
		return total, err
	}
	timing, err := f.Time(ctx, inputs, outputs, runtime.TimeOptions{Repeat: 3, MinSample: 500 * time.Microsecond, Span: 5 * time.Millisecond})
	if err != nil {
		return 0, err
	}
	return timing.Min(), nil
}

// Close frees the arguments.
func (r *Rig) Close() error { return errors.Join(ir.Map(append(r.inputs, r.output), guarded.close)...) }
