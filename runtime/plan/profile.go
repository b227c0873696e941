package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/packed"
)

// Time is [runtime.Time] for the function on its own device, leaving out copies to and from the CPU.
// The arguments are as for Run.
func (f *Function) Time(ctx context.Context, inputs, outputs []*ndarray.NDArray, options runtime.TimeOptions) (timing runtime.Timing, err error) {
	options.Device = f.device
	err = f.with(ctx, inputs, outputs, func(l *lane, ctx context.Context) error {
		if err := l.run(ctx); err != nil { // runtime.Time does the other warm-up
			return err
		}
		run := func(ctx context.Context, _ []packed.Value) (packed.Value, error) {
			launch.Rest(l.stream) // each run gathers its threads, as a caller's does
			return packed.Value{}, l.run(ctx)
		}
		timing, err = runtime.Time(ctx, run, nil, options)
		return err
	})
	return timing, err
}

// warmUps is two because a GPU records its graph the second time that it meets the same work.
const warmUps = 2

// StepProfile is one step's part in a run.
type StepProfile struct {
	Name    string   // of the kernel or the extern function
	Sources []string // the tensors that it computes
	Time    time.Duration
	Flops   int64
	Bytes   int64 // read and written
}

// Profile runs the function one step at a time, rounds times over, and returns the best time of each step.
// A step of a loop is listed once, with the sum over its trips.
func (f *Function) Profile(ctx context.Context, inputs []*ndarray.NDArray, rounds int) (profile []StepProfile, err error) {
	if rounds < 1 {
		return nil, fmt.Errorf("cannot profile %d rounds", rounds)
	}
	outputs := make([]*ndarray.NDArray, len(f.code.Outputs))
	err = f.with(ctx, inputs, outputs, func(l *lane, ctx context.Context) (err error) {
		profile, err = l.profile(ctx, rounds)
		return err
	})
	return profile, err
}

func (l *lane) profile(ctx context.Context, rounds int) (profile []StepProfile, err error) {
	if l.flow != nil {
		return l.flow.profile(ctx, rounds)
	}
	// The CPU times each step once in its place, with the caches as a run leaves them. On a GPU, one launch
	// would measure mostly its own latency.
	const gpuCopies = 16
	copies := 1
	if l.device.Kind != ndarray.CPU {
		copies = gpuCopies
	}
	var stages [][]stage
	defer func() { err = errors.Join(err, closeStages(slices.Concat(stages...))) }()
	sizes := l.schedule.sizes
	for _, number := range l.activeSteps(l.schedule) {
		alone, err := l.newStages(l.schedule, slices.Repeat([]int{number}, copies))
		if err != nil {
			return nil, err
		}
		step := &l.code.Steps[number]
		stages = append(stages, alone)
		profile = append(profile, StepProfile{Name: step.Name, Sources: slices.Clone(step.Sources), Flops: sizes[step.Flops], Bytes: sizes[step.Bytes]})
	}
	for round := -warmUps; round < rounds; round++ {
		for i := range profile {
			run := func() error { return l.runStages(ctx, stages[i]) }
			if copies > 1 { // the GPU is then busy while the host queues what is timed
				if err := run(); err != nil {
					return nil, err
				}
			}
			elapsed, err := l.stream.Time(run)
			if err != nil {
				return nil, err
			}
			if elapsed /= time.Duration(copies); round <= 0 || elapsed < profile[i].Time {
				profile[i].Time = elapsed
			}
		}
	}
	return profile, nil
}

// profile times each part when it first meets a set of sizes, and counts that for each call with them.
func (f *flow) profile(ctx context.Context, rounds int) (profile []StepProfile, err error) {
	type stepOfPart struct {
		part *lane
		step int
	}
	timed, rows := map[*schedule][]StepProfile{}, map[stepOfPart]int{}
	defer func() { f.observe = nil }()
	f.observe = func(ctx context.Context, part *lane) (err error) {
		if timed[part.schedule] == nil {
			if timed[part.schedule], err = part.profile(ctx, rounds); err != nil {
				return err
			}
		}
		for i, number := range part.activeSteps(part.schedule) {
			step, key := timed[part.schedule][i], stepOfPart{part, number}
			if row, listed := rows[key]; listed {
				total := &profile[row]
				total.Time, total.Flops, total.Bytes = total.Time+step.Time, total.Flops+step.Flops, total.Bytes+step.Bytes
			} else {
				rows[key], profile = len(profile), append(profile, step)
			}
		}
		return nil
	}
	err = f.run(ctx)
	return profile, err
}
