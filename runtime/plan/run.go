package plan

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/ndarray"
)

// statusCancelled makes the CPU's task loop skip what is left. Kernels write only positive numbers.
const statusCancelled = -1

func (l *lane) interrupt() {
	atomic.CompareAndSwapInt32(l.status, 0, statusCancelled)
	l.cancelled <- struct{}{}
}

// session gives action what a run needs around it: the inputs on the device before, and the outputs back after.
func (l *lane) session(ctx context.Context, action func(*lane, context.Context) error) error {
	atomic.StoreInt32(l.status, 0)
	if l.device.Kind != ndarray.CPU {
		return l.gpuSession(ctx, action)
	}
	defer launch.Rest(l.stream)
	if ctx.Done() != nil {
		stop := context.AfterFunc(ctx, l.cancel)
		defer func() {
			if !stop() {
				<-l.cancelled // or it might strike the lane's next run
			}
		}()
	}
	if err := action(l, ctx); err != nil {
		return err
	}
	return l.fault(ctx)
}

func (l *lane) gpuSession(ctx context.Context, action func(*lane, context.Context) error) error {
	if theirs := ndarray.StreamFrom(ctx, l.device); theirs != nil { // it may still be producing the inputs
		if err := theirs.Synchronize(); err != nil {
			return err
		}
	}
	ctx = ndarray.WithStream(ctx, l.stream)
	inputs := len(l.code.Inputs)
	err := l.transfer(ctx, 0, inputs)
	if err == nil {
		err = action(l, ctx)
	}
	if err == nil && l.flow == nil { // a flow delivers its own
		err = l.transfer(ctx, inputs, len(l.args))
	}
	// Even after a failure, nothing may still be using the arguments.
	if waited := l.stream.Synchronize(); err == nil {
		err = waited
	}
	if err != nil {
		return err
	}
	return l.fault(ctx)
}

// transfer moves each of the arguments in [start, end) that is staged: inputs to their copies, outputs from theirs.
func (l *lane) transfer(ctx context.Context, start, end int) (err error) {
	for i := start; i < end; i++ {
		if l.args[i] == nil { // in Go's memory, which need not be acquired
			if l.args[i], err = l.newOutput(i); err != nil {
				return err
			}
		}
		if a := l.args[i]; a.Len() > 0 && l.isStaged(a) {
			if err := l.move(ctx, i); err != nil {
				return fmt.Errorf("copy %s: %w", l.label(i), err)
			}
		}
	}
	return nil
}

func (l *lane) move(ctx context.Context, position int) error {
	a, isInput := l.args[position], position < len(l.code.Inputs)
	if a.Device() == l.device {
		staged, err := l.staging.View(l.stagingOffset(position), a.DType(), a.Shape()...)
		switch {
		case err != nil:
			return err
		case isInput:
			return ndarray.Copy(ctx, staged, a)
		}
		return ndarray.Copy(ctx, a, staged)
	}
	data, err := a.Bytes()
	switch {
	case err != nil:
		return err
	case isInput:
		return l.stream.Upload(l.bases[launch.BaseParams+position], data)
	}
	return l.stream.Download(data, l.bases[launch.BaseParams+position])
}

// fault returns the error that the status word stands for.
func (l *lane) fault(ctx context.Context) error {
	switch status := int(atomic.LoadInt32(l.status)); {
	case status == 0:
		return nil
	case status == statusCancelled && ctx.Err() != nil:
		return ctx.Err()
	case status > 0 && status <= len(l.code.Faults):
		return errors.New(l.code.Faults[status-1])
	default:
		return fmt.Errorf("a kernel failed with status %d", status)
	}
}

func (l *lane) run(ctx context.Context) error {
	if l.flow != nil {
		return l.flow.run(ctx)
	}
	return l.runStages(ctx, l.schedule.stages)
}

func (l *lane) runStages(ctx context.Context, stages []stage) error {
	for i := range stages {
		err := l.fault(ctx)
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
		if s := &stages[i]; s.table != nil {
			err = launch.Run(ctx, l.stream, s.table, l.bases)
		} else {
			launch.Rest(l.stream) // the function may need threads of its own
			err = l.callExtern(ctx, s.extern)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
