package compiler

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/scalar"
	"github.com/trivet/trivet/internal/seed"
	"github.com/trivet/trivet/internal/suggest"
	"github.com/trivet/trivet/ndarray"
)

// Sample is the inputs of one run. Where a function fixes an input's first extent, the array may hold a whole number
// of batches, which run in turn.
type Sample struct {
	// Name, such as a file's, is what errors call the sample. By default they give its position.
	Name string
	// Inputs are on the CPU. The array of a function with one input may have any name.
	Inputs map[string]*ndarray.NDArray
}

// run is a sample, or one batch of it, in the order of a function's inputs.
type run struct {
	sample string
	inputs []*ndarray.NDArray
	// seed is for a function that draws random numbers, so that each build sees the same, with and without quantising.
	seed uint64
}

func (r run) on(ctx context.Context, f localFunc) ([]*ndarray.NDArray, error) {
	return f.run(seed.With(ctx, r.seed), r.inputs)
}

func (r run) failed(err error) error { return fmt.Errorf("sample %s: %w", r.sample, err) }

// runsOf gives each sample to the functions that it is for.
func runsOf(funcs []*ir.Func, samples []Sample) (map[*ir.Func][]run, error) {
	runs := map[*ir.Func][]run{}
	for i, sample := range samples {
		r := run{sample: cmp.Or(sample.Name, fmt.Sprint(i))}
		names := slices.Sorted(maps.Keys(sample.Inputs))
		takers := slices.DeleteFunc(slices.Clone(funcs), func(fn *ir.Func) bool {
			return len(funcs) > 1 && !slices.Equal(names, slices.Sorted(slices.Values(inputNames(fn))))
		})
		if len(takers) == 0 {
			return nil, r.failed(fmt.Errorf("no function has the inputs %q", names))
		}
		for _, fn := range takers {
			batches, err := sample.batchesFor(fn)
			if err != nil {
				return nil, r.failed(err)
			}
			for _, inputs := range batches {
				runs[fn] = append(runs[fn], run{r.sample, inputs, uint64(len(runs[fn]))})
			}
		}
	}
	return runs, nil
}

// callerInputs leaves out the seed, which the runtime supplies.
func callerInputs(fn *ir.Func) []*ir.Tensor {
	return slices.DeleteFunc(slices.Clone(fn.Inputs), func(t *ir.Tensor) bool { return t == ir.Seed })
}

func inputNames(fn *ir.Func) []string {
	return ir.Map(callerInputs(fn), func(t *ir.Tensor) string { return t.Name })
}

// arranged returns the arrays in the order of fn's inputs.
func (s Sample) arranged(fn *ir.Func) (arrays []*ndarray.NDArray, err error) {
	names, given := inputNames(fn), s.Inputs
	if len(names) == 1 && len(given) == 1 {
		given = map[string]*ndarray.NDArray{names[0]: slices.Collect(maps.Values(given))[0]}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("there is no input %q%s: the inputs are %q", name, suggest.Hint(name, names), names)
		}
	}
	arrays = make([]*ndarray.NDArray, len(names))
	for i, input := range callerInputs(fn) {
		if given[input.Name] == nil {
			return nil, fmt.Errorf("input %q is missing: a sample holds all of %q", input.Name, names)
		}
		if arrays[i], err = scalar.Fit(given[input.Name], input.Type, len(input.Shape)); err != nil {
			return nil, fmt.Errorf("input %q: %w", input.Name, err)
		}
	}
	return arrays, nil
}

// batchesFor returns the inputs of each run. An array that holds one batch serves them all, and one that fits in no
// way is left for the run to refuse.
func (s Sample) batchesFor(fn *ir.Func) ([][]*ndarray.NDArray, error) {
	arrays, err := s.arranged(fn)
	if err != nil {
		return nil, err
	}
	batches := [][]*ndarray.NDArray{arrays}
	for i, input := range callerInputs(fn) {
		count := batchesIn(arrays[i], input)
		if count <= 1 {
			continue
		}
		if len(batches) == 1 {
			for range count - 1 {
				batches = append(batches, slices.Clone(arrays))
			}
		}
		if count != len(batches) {
			return nil, fmt.Errorf("input %q holds %d batches, and an earlier one %d", input.Name, count, len(batches))
		}
		whole, size := arrays[i], int(input.Shape[0].Min)
		for b := range batches {
			if batches[b][i], err = whole.Slice(b*size, (b+1)*size); err != nil {
				return nil, fmt.Errorf("input %q: %w", input.Name, err)
			}
		}
	}
	return batches, nil
}

func batchesIn(array *ndarray.NDArray, input *ir.Tensor) int {
	if array.Len() == 0 || array.Rank() == 0 || array.Rank() != len(input.Shape) {
		return 1
	}
	size, fixed := input.Shape[0].Int()
	if !fixed || size == 0 || array.Dim(0)%int(size) != 0 {
		return 1
	}
	return array.Dim(0) / int(size)
}
