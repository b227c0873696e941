package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/trivet/trivet/internal/pool"
	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/internal/seed"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
)

// Function is a compiled function that is ready to run on one device. It is safe to use from any goroutine.
type Function struct {
	host      *host
	code      *program.Function
	device    ndarray.Device
	params    []program.Param // the inputs, then the outputs
	places    []program.Place
	callees   []callee
	constants *placement
	parts     []*Function // of its flow
	forms     []*Function
	// lanes bounds how many runs are under way, and so their memory. Other callers wait their turn.
	lanes *pool.Pool[*lane]
}

func newFunction(h *host, code *program.Function, device ndarray.Device, callees []callee, placed *placement) *Function {
	f := &Function{
		host: h, code: code, device: device, params: slices.Concat(code.Inputs, code.Outputs),
		places: code.Places(), callees: callees, constants: placed,
	}
	f.lanes = pool.New(maxLanes(device), f.newLane)
	return f
}

// Device returns where the function runs.
func (f *Function) Device() ndarray.Device { return f.device }

// Target returns which of the module's code it runs, such as "cpu:avx2" or "rocm:gfx942".
func (f *Function) Target() string { return f.host.plan.Target }

// Signature describes the function's inputs and outputs.
func (f *Function) Signature() Signature { return signatureOf(f.code) }

// Form returns another way to run the function, over the same weights, or nil if it has none of that name.
func (f *Function) Form(name string) *Function {
	for _, form := range f.forms {
		if form.code.Name == name {
			return form
		}
	}
	return nil
}

// Run computes the outputs from the inputs, both in the signature's order. Each array is on the function's
// device or on the CPU, and a nil output is replaced by a new array on the CPU. An output may share memory with
// no other argument, except that it may be the input that [Signature.InPlace] names. One whose shape depends on data is checked when
// that is known. After an error, the outputs hold anything.
func (f *Function) Run(ctx context.Context, inputs, outputs []*ndarray.NDArray) error {
	return f.with(ctx, inputs, outputs, (*lane).run)
}

// with checks the arguments and calls action with a lane that is bound to them.
func (f *Function) with(ctx context.Context, inputs, outputs []*ndarray.NDArray, action func(*lane, context.Context) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("call %s: %w", f.code.Name, err)
		}
	}()
	if !f.host.guard.Enter() {
		return runtime.ErrClosed
	}
	defer f.host.guard.Leave()
	if want := len(f.code.CallerInputs()); len(inputs) != want || len(outputs) != len(f.code.Outputs) {
		return fmt.Errorf("want %d inputs and %d outputs, got %d and %d", want, len(f.code.Outputs), len(inputs), len(outputs))
	}
	if f.code.Seeded {
		drawn, err := seed.Array(ctx)
		if err != nil {
			return err
		}
		inputs = append(slices.Clip(inputs), drawn)
	}
	l, err := f.lanes.Get(ctx)
	if err != nil {
		return err
	}
	defer f.lanes.Put(l)
	defer l.unbind()
	if l.flow != nil {
		return l.flow.serve(ctx, inputs, outputs, action)
	}
	if err := l.bind(inputs, outputs); err != nil {
		return err
	}
	err = l.session(ctx, action)
	copy(outputs, l.args[len(inputs):])
	return err
}

// label names an argument in messages.
func (f *Function) label(position int) string {
	if position < len(f.code.Inputs) {
		return fmt.Sprintf("input %q", f.params[position].Name)
	}
	return fmt.Sprintf("output %q", f.params[position].Name)
}

// checkType checks all of an argument but its extents.
func (f *Function) checkType(position int, a *ndarray.NDArray) error {
	switch param := f.params[position]; {
	case a == nil:
		return fmt.Errorf("%s is nil: want %s", f.label(position), f.typeOf(position))
	case a.DType() != param.DType:
		return fmt.Errorf("%s has dtype %v: want %s", f.label(position), a.DType(), f.typeOf(position))
	case a.Rank() != len(param.Shape):
		return fmt.Errorf("%s has shape %v, of rank %d: want rank %d, %s", f.label(position), a.Shape(), a.Rank(), len(param.Shape), f.typeOf(position))
	case a.Device() != f.device && a.Device().Kind != ndarray.CPU:
		return fmt.Errorf("%s is on device %v, and the function runs on %v", f.label(position), a.Device(), f.device)
	}
	return nil
}

func (f *Function) checkExtents(position int, a *ndarray.NDArray, sizes []int64) error {
	for axis, size := range f.params[position].Shape {
		if int64(a.Dim(axis)) == sizes[size] {
			continue
		}
		why := ""
		if op := f.code.Sizes[size]; op.Code == program.SizeSymbol && f.places[op.A].Input >= 0 {
			place := f.places[op.A]
			why = fmt.Sprintf(", as axis %d of %s is", place.Axis, f.label(place.Input))
		}
		return fmt.Errorf("%s has shape %v: want %s, so axis %d must be %d%s", f.label(position), a.Shape(), f.typeOf(position), axis, sizes[size], why)
	}
	return nil
}

func (f *Function) checkGuards(symbols, sizes []int64) error {
	var failed []program.Guard
	for _, guard := range f.code.Guards {
		if sizes[guard.Holds] == 0 {
			failed = append(failed, guard)
		}
	}
	if failed == nil {
		return nil
	}
	return f.given(symbols).Refusal(failed[0].Message, func(others []int64) bool {
		sizes, err := f.code.Evaluate(others)
		return err == nil && allHold(failed, sizes)
	})
}

func allHold(guards []program.Guard, sizes []int64) bool {
	return !slices.ContainsFunc(guards, func(guard program.Guard) bool { return sizes[guard.Holds] == 0 })
}

// given names the symbols' values, to follow a message.
func (f *Function) given(symbols []int64) program.Sizing {
	names := make([]string, len(symbols))
	for i := range names {
		names[i] = f.code.Symbols[i].Name
	}
	return program.Sizing{Names: names, Values: symbols}
}

func (f *Function) typeOf(position int) string { return paramOf(f.code, f.params[position]).Type() }

func paramNames(params []program.Param) []string {
	names := make([]string, len(params))
	for i, param := range params {
		names[i] = param.Name
	}
	return names
}

func extents(shape []program.Size, sizes []int64) []int {
	values := make([]int, len(shape))
	for i, size := range shape {
		values[i] = int(sizes[size])
	}
	return values
}
