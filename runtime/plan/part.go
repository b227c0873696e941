package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/program"
)

// part is a part of the function, which keeps the schedule of its last call.
type part struct {
	lane
	bytes      []int // of its outputs
	hasExterns bool
}

// init gives the part the stream and the status word of the whole function's lane.
func (p *part) init(function *Function, whole *lane) {
	p.Function, p.stream, p.status = function, whole.stream, whole.status
	p.symbols = make([]int64, len(function.code.Symbols))
	p.bases = make([]uintptr, launch.BaseParams+len(function.params))
	p.bases[launch.BaseStatus] = whole.bases[launch.BaseStatus]
	p.hasExterns = slices.ContainsFunc(function.code.Steps, func(step program.Step) bool { return step.Extern })
}

func (f *flow) call(ctx context.Context, op *program.Op) error {
	p := &f.parts[op.Part]
	for i, size := range op.Sizes {
		p.symbols[i] = f.now.sizes[size]
	}
	if p.schedule == nil || !slices.Equal(p.schedule.symbols, p.symbols) {
		if err := f.resize(ctx, p); err != nil {
			return err
		}
	}
	if err := f.reserve(ctx, &f.lane.scratch, p.schedule.scratch); err != nil {
		return fmt.Errorf("scratch memory%s: %w", p.given(p.symbols), err)
	}
	p.scratch, p.bases[launch.BaseScratch] = f.lane.scratch, f.lane.scratch.Address()
	bases := p.bases[launch.BaseParams:]
	for i, to := range op.To {
		if err := f.renew(ctx, &f.values[to], p.bytes[i]); err != nil {
			return fmt.Errorf("memory for %q%s: %w", p.code.Outputs[i].Name, p.given(p.symbols), err)
		}
		bases[len(op.From)+i] = f.addressOf(to)
	}
	for i, from := range op.From {
		bases[i] = f.addressOf(from)
	}
	if p.hasExterns || f.observe != nil {
		return f.callWithArrays(ctx, p, op)
	}
	return p.run(ctx)
}

// callWithArrays runs a part whose arguments an extern may want as arrays.
func (f *flow) callWithArrays(ctx context.Context, p *part, op *program.Op) error {
	defer func() { p.args = slices.Delete(p.args, 0, len(p.args)) }()
	for i, number := range slices.Concat(op.From, op.To) {
		param := p.params[i]
		view, err := f.view(f.values[number].buffer, 0, param.DType, extents(param.Shape, p.schedule.sizes)...)
		if err != nil {
			return err
		}
		p.args = append(p.args, view)
	}
	if f.observe != nil {
		if err := f.observe(ctx, &p.lane); err != nil {
			return err
		}
	}
	return p.run(ctx)
}

// resize checks a part's new symbols, and finds its schedule and the bytes of its outputs.
func (f *flow) resize(ctx context.Context, p *part) (err error) {
	defer func() {
		if err != nil {
			p.schedule = nil
		}
	}()
	if len(p.schedules) == maxSchedules { // the one that is evicted may be running
		if err := f.wait(ctx); err != nil {
			return err
		}
	}
	if err := p.findSchedule(); err != nil {
		return err
	}
	p.bytes = p.bytes[:0]
	for _, output := range p.code.Outputs {
		bytes, err := byteCount(int64(output.DType.Size()), output.Shape, p.schedule.sizes)
		if err != nil {
			return fmt.Errorf("%q%s: %w", output.Name, p.given(p.symbols), err)
		}
		p.bytes = append(p.bytes, bytes)
	}
	return nil
}
