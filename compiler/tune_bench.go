package compiler

import (
	"context"
	"errors"
	"time"

	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/compiler/internal/tune"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/verify"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/plan"
)

// bench compiles an isolated kernel with one schedule after another.
type bench struct {
	*tune.Rig
	kernel  *ir.Func
	target  target.Target
	options Options
	device  ndarray.Device
}

func openBench(ctx context.Context, kernel *ir.Func, t target.Target, o Options, device ndarray.Device) (tune.Bench, error) {
	kernel, err := tune.Folded(ctx, kernel)
	if err != nil {
		return nil, err
	}
	rig, err := tune.NewRig(ctx, kernel, device, verify.Tolerance(o.precisionOn(t), kernel.Outputs[0].Type))
	if err != nil {
		return nil, err
	}
	forBackend := Options{Precision: o.Precision, Strict: o.Strict} // the target has CPUPrecision in it
	return bench{rig, kernel, t, forBackend, device}, nil
}

func (b bench) Compile(ctx context.Context, candidate schedule.Schedule) (_ tune.Trial, err error) {
	defer reportPanic(&err)
	own := &build{Options: b.options, choose: func(s lowering) schedule.Schedule {
		if s.tensor == b.kernel.Outputs[0] {
			return candidate
		}
		return s.candidates[0]
	}}
	j := own.newJob(b.target)
	if err := own.lower(ctx, j, b.kernel); err != nil {
		return nil, err
	}
	j.units = j.backend.units(j.assembly.Kernels)
	part, err := own.finish(ctx, j)
	if err != nil {
		return nil, err
	}
	module, err := join([]Part{part})
	if err != nil {
		return nil, err
	}
	function, err := plan.Find(module, "", b.device.String())
	if err != nil {
		return nil, errors.Join(err, module.Close())
	}
	return trial{module, b.Rig, function}, nil
}

type trial struct {
	*runtime.Module
	rig      *tune.Rig
	function *plan.Function
}

func (t trial) Check(ctx context.Context) error { return t.rig.Check(ctx, t.function) }

func (t trial) Time(ctx context.Context) (time.Duration, error) { return t.rig.Time(ctx, t.function) }
