// Command gpuworker is Trivet's side of bench/gpu.py. It stays alive so that the driver starts only once.
//
// Each line that it reads is JSON with the paths of a module, its inputs and its outputs. It saves the outputs of one
// run on a GPU, and answers with its time. With a prompt, it generates instead.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	_ "github.com/trivet/trivet/contrib/cudnn"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	_ "github.com/trivet/trivet/runtime/cuda"
	"github.com/trivet/trivet/runtime/plan"
	_ "github.com/trivet/trivet/runtime/vulkan"
	"github.com/trivet/trivet/serialize"
)

type request struct {
	Module, Inputs, Outputs string
	Device                  string
	Kernels                 bool // time each kernel, and not whole runs
	Callers                 int  // if not 0, time so many that give and take arrays on the CPU
	Into                    bool // they keep their outputs from run to run
	generation
}

type reply struct {
	Microseconds float64 `json:"us"`
	Longest      float64 `json:"longest_us"` // of one kernel, if each was timed
	Tokens       []int   `json:"tokens,omitempty"`
	Prompt       float64 `json:"prompt_us"` // until the first of those; Microseconds is for each of the rest
	Error        string  `json:"error,omitempty"`
}

const samples = 15

func main() {
	log.SetFlags(0)
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	writers := generators{}
	for {
		var r request
		if err := requests.Decode(&r); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		job := measure
		if r.Prompt != nil {
			job = writers.write
		}
		answer, err := job(context.Background(), r)
		if err != nil {
			answer.Error = err.Error()
		}
		if err := replies.Encode(answer); err != nil {
			log.Fatal(err)
		}
	}
}

func measure(ctx context.Context, r request) (answer reply, err error) {
	module, err := runtime.LoadFile(r.Module, "")
	if err != nil {
		return answer, err
	}
	defer module.Close()
	f, err := plan.Find(module, "", r.Device)
	if err != nil {
		return answer, err
	}
	arrays, err := serialize.LoadArrays(r.Inputs)
	if err != nil {
		return answer, err
	}
	var inputs []*ndarray.NDArray
	for _, param := range f.Signature().Inputs {
		inputs = append(inputs, arrays[param.Name])
	}
	outputs, named := make([]*ndarray.NDArray, len(f.Signature().Outputs)), map[string]*ndarray.NDArray{}
	if err := f.Run(ctx, inputs, outputs); err != nil {
		return answer, err
	}
	for i, param := range f.Signature().Outputs {
		named[param.Name] = outputs[i]
	}
	if err := serialize.SaveArrays(r.Outputs, named); err != nil {
		return answer, err
	}

	if r.Kernels {
		return timeKernels(ctx, f, inputs)
	}
	if r.Callers > 0 {
		return timeCallers(ctx, f, inputs, r)
	}
	timing, err := f.Time(ctx, inputs, outputs, runtime.TimeOptions{Repeat: samples, MinSample: time.Millisecond})
	if err != nil {
		return answer, err
	}
	return reply{Microseconds: timing.Median().Seconds() * 1e6}, nil
}

// timeKernels sums each kernel's best time when it is replayed many times in one graph: a run of one small kernel
// would take as long as the host needs to launch it.
func timeKernels(ctx context.Context, f *plan.Function, inputs []*ndarray.NDArray) (answer reply, err error) {
	steps, err := f.Profile(ctx, inputs, samples)
	for _, step := range steps {
		microseconds := step.Time.Seconds() * 1e6
		answer.Microseconds += microseconds
		answer.Longest = max(answer.Longest, microseconds)
	}
	return answer, err
}

// timeCallers returns the best of a few rounds, each of which divides its time by the runs of all callers.
func timeCallers(ctx context.Context, f *plan.Function, inputs []*ndarray.NDArray, r request) (reply, error) {
	const rounds, runs = 5, 40
	best, outputs, count := time.Hour, make([][]*ndarray.NDArray, r.Callers), len(f.Signature().Outputs)
	for range rounds {
		var callers errgroup.Group
		start := time.Now()
		for caller := range r.Callers {
			callers.Go(func() (err error) {
				for run := 0; run < runs && err == nil; run++ {
					if !r.Into || outputs[caller] == nil {
						outputs[caller] = make([]*ndarray.NDArray, count)
					}
					err = f.Run(ctx, inputs, outputs[caller])
				}
				return err
			})
		}
		if err := callers.Wait(); err != nil {
			return reply{}, err
		}
		best = min(best, time.Since(start))
	}
	return reply{Microseconds: best.Seconds() * 1e6 / float64(runs*r.Callers)}, nil
}
