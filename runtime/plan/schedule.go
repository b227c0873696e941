package plan

import (
	"errors"
	"slices"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/ndarray"
)

// schedule is a function resolved for one set of sizes.
type schedule struct {
	symbols  []int64
	sizes    []int64
	needless []int // steps that are left out
	offsets  []int // of the scratch buffers
	scratch  int   // bytes
	stages   []stage
}

// stage is a stretch of kernels, or a call of an extern. A GPU's takes in every library, and so is one graph.
type stage struct {
	table  launch.Table
	extern *externCall
}

func (f *Function) newSchedule(symbols, sizes []int64, needless []int) (s *schedule, err error) {
	s = &schedule{symbols: symbols, sizes: sizes, needless: needless}
	if s.offsets, s.scratch, err = layOut(f.code.Scratch, sizes); err != nil {
		return nil, err
	}
	s.stages, err = f.newStages(s, f.activeSteps(s))
	return s, err
}

// activeSteps returns the numbers of the steps that have work to do.
func (f *Function) activeSteps(s *schedule) []int {
	sizes, axes := s.sizes, 3
	if f.device.Kind == ndarray.CPU {
		axes = 1
	}
	var active []int
	for i := range f.code.Steps {
		step := &f.code.Steps[i]
		runs := sizes[step.When] != 0
		for _, extent := range step.Grid[:axes] {
			runs = runs && (step.Extern || sizes[extent] > 0)
		}
		if runs && !slices.Contains(s.needless, i) {
			active = append(active, i)
		}
	}
	return active
}

func (f *Function) newStages(s *schedule, steps []int) ([]stage, error) {
	var stages []stage
	for len(steps) > 0 {
		library := f.callees[steps[0]].library
		if library == nil {
			stages, steps = append(stages, stage{extern: f.newExternCall(s, steps[0])}), steps[1:]
			continue
		}
		var launches []launch.Launch
		for ; len(steps) > 0; steps = steps[1:] {
			holder := f.callees[steps[0]].library
			if holder == nil || holder != library && f.device.Kind == ndarray.CPU {
				break
			}
			next := f.resolve(s, &f.code.Steps[steps[0]])
			next.Library = holder
			launches = append(launches, next)
		}
		table, err := library.NewTable(f.device, launches)
		if err != nil {
			return nil, errors.Join(err, closeStages(stages))
		}
		stages = append(stages, stage{table: table})
	}
	return stages, nil
}

func (f *Function) resolve(s *schedule, step *program.Step) launch.Launch {
	l := launch.Launch{
		Kernel: step.Name, Args: make([]launch.Arg, len(step.Args)), Block: step.Block,
		Local: max(s.sizes[step.Local], 0), Overlap: step.Overlap,
	}
	for axis, extent := range step.Grid {
		l.Grid[axis] = s.sizes[extent]
	}
	for i := range step.Args {
		l.Args[i] = f.resolveArg(s, &step.Args[i])
	}
	return l
}

func (f *Function) resolveArg(s *schedule, arg *program.Arg) launch.Arg {
	switch arg.Kind {
	case program.ArgInput, program.ArgOutput:
		return launch.Arg{Base: launch.BaseParams + f.position(arg)}
	case program.ArgScratch:
		return launch.Arg{Base: launch.BaseScratch, Value: uint64(s.offsets[arg.Index])}
	case program.ArgConstant:
		return launch.Arg{Value: uint64(f.constants.memory.Address()) + uint64(f.constants.offsets[arg.Index])}
	case program.ArgStatus:
		return launch.Arg{Base: launch.BaseStatus}
	case program.ArgTensorMap:
		m := arg.Map
		resolved := f.resolveArg(s, &m.Buffer)
		resolved.Value += uint64(s.sizes[m.Offset])
		resolved.Map = &launch.TensorMap{
			DType: m.DType, Dims: s.values(m.Dims), Strides: s.values(m.Strides),
			Box: m.Box, Steps: m.Steps, Swizzle: m.Swizzle, Lower: m.Lower, Upper: m.Upper,
		}
		return resolved
	default:
		return launch.Arg{Value: uint64(s.sizes[arg.Index])}
	}
}

// position returns where an input or an output is among a call's arguments.
func (f *Function) position(arg *program.Arg) int {
	if arg.Kind == program.ArgOutput {
		return len(f.code.Inputs) + arg.Index
	}
	return arg.Index
}

func (s *schedule) values(sizes []program.Size) []int64 {
	values := make([]int64, len(sizes))
	for i, size := range sizes {
		values[i] = s.sizes[size]
	}
	return values
}

func closeStages(stages []stage) (err error) {
	for _, s := range stages {
		if s.table != nil {
			err = errors.Join(err, s.table.Close())
		}
	}
	return err
}

func closeSchedules(schedules []*schedule) (err error) {
	for _, s := range schedules {
		err = errors.Join(err, closeStages(s.stages))
	}
	return err
}
