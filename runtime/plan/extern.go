package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/packed"
)

// externCall is an extern step with its arguments kept ready from run to run.
type externCall struct {
	name     string
	function packed.Func
	values   []packed.Value
	buffers  []externBuffer
}

// externBuffer is an argument that is an array.
type externBuffer struct {
	position int
	arg      *program.Arg
	shape    []int
	asIs     bool // it is an input or output in that one's own type and shape

	// The view that values holds, if it is of the lane's own memory.
	memory *ndarray.NDArray
	offset int
}

func (f *Function) newExternCall(s *schedule, number int) *externCall {
	step := &f.code.Steps[number]
	call := &externCall{name: step.Name, function: f.callees[number].extern, values: make([]packed.Value, len(step.Args))}
	for i := range step.Args {
		switch arg := &step.Args[i]; arg.Kind {
		case program.ArgSize:
			call.values[i] = packed.Int(s.sizes[arg.Index])
		case program.ArgFloat:
			call.values[i] = packed.Float(arg.Float)
		case program.ArgString:
			call.values[i] = packed.String(arg.Text)
		default:
			buffer := externBuffer{position: i, arg: arg, shape: extents(arg.Shape, s.sizes)}
			if arg.Kind == program.ArgInput || arg.Kind == program.ArgOutput {
				param := f.params[f.position(arg)]
				buffer.asIs = param.DType == arg.DType && slices.Equal(extents(param.Shape, s.sizes), buffer.shape)
			}
			call.buffers = append(call.buffers, buffer)
		}
	}
	return call
}

func (l *lane) callExtern(ctx context.Context, call *externCall) (err error) {
	defer func() {
		for _, b := range call.buffers {
			if b.memory == nil { // the caller's array, which the schedule must not keep alive
				call.values[b.position] = packed.Value{}
			}
		}
		switch cause := recover().(type) {
		case nil:
		case error:
			err = fmt.Errorf("panic: %w", cause)
		default:
			err = fmt.Errorf("panic: %v", cause)
		}
		if err != nil {
			err = fmt.Errorf("extern %s: %w", call.name, err)
		}
	}()
	for i := range call.buffers {
		if err := l.bindBuffer(&call.buffers[i], call.values); err != nil {
			return err
		}
	}
	_, err = call.function(ctx, call.values)
	return err
}

func (l *lane) bindBuffer(b *externBuffer, values []packed.Value) error {
	memory, offset, own := l.locate(b.arg)
	if own && memory == b.memory && offset == b.offset {
		return nil
	}
	view := memory
	if own || !b.asIs {
		var err error
		if view, err = memory.View(offset, b.arg.DType, b.shape...); err != nil {
			return fmt.Errorf("argument %d: %w", b.position, err)
		}
	}
	values[b.position], b.memory = packed.Array(view), nil
	if own {
		b.memory, b.offset = memory, offset
	}
	return nil
}

// locate returns where a buffer is on the device, and whether that memory is the module's own.
func (l *lane) locate(arg *program.Arg) (memory *ndarray.NDArray, offset int, own bool) {
	switch arg.Kind {
	case program.ArgScratch:
		return l.scratch, l.schedule.offsets[arg.Index], true
	case program.ArgConstant:
		return l.constants.memory, l.constants.offsets[arg.Index], true
	}
	position := l.position(arg)
	switch a := l.args[position]; {
	case a != nil && a.Len() == 0:
		return l.scratch, 0, true
	case l.isStaged(a):
		return l.staging, l.stagingOffset(position), true
	default:
		return a, 0, false
	}
}
