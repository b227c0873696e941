package trivet

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/seed"
	"github.com/trivet/trivet/internal/suggest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/plan"
)

// Param describes an input or an output of a model.
type Param = plan.Param

// Model is a compiled function, loaded on a device. Any number of goroutines may run it at once.
type Model struct {
	function  *plan.Function
	signature plan.Signature
	closer    io.Closer
	threads   int
	noGraphs  bool
}

func newModel(function *plan.Function, closer io.Closer, o options) *Model {
	return &Model{function: function, signature: function.Signature(), closer: closer, threads: o.threads, noGraphs: o.noGraphs}
}

// Inputs describes the model's inputs, in order.
func (m *Model) Inputs() []Param { return m.function.Signature().Inputs }

// Outputs describes the model's outputs, in order.
func (m *Model) Outputs() []Param { return m.function.Signature().Outputs }

// Metadata returns a copy of the texts that the model was compiled with, such as an ONNX model's metadata_props.
func (m *Model) Metadata() map[string]string {
	metadata := map[string]string{}
	maps.Copy(metadata, m.signature.Metadata)
	return metadata
}

// InPlace has, for each output that [Model.RunInto] can write over an input, that input's name. These are the scatters into
// an input, such as ops.UpdateCache. If the array is on the model's device, only what changes is then written.
func (m *Model) InPlace() map[string]string {
	inputs := map[string]string{}
	maps.Copy(inputs, m.signature.InPlace)
	return inputs
}

// Form returns another way to run the model, over the same weights, or nil if it has none of that name. A decoder may have
// "prompt" and "step", which package generate runs. Their inputs and outputs are the compiler's own, and may differ between
// releases. Closing a model or a form of it closes both.
func (m *Model) Form(name string) *Model {
	form := m.function.Form(name)
	if form == nil {
		return nil
	}
	return newModel(form, m.closer, options{threads: m.threads, noGraphs: m.noGraphs})
}

// Device returns where the model runs.
func (m *Model) Device() ndarray.Device { return m.function.Device() }

// Target returns which of the module's code was chosen, such as "cpu:avx512" or "rocm:gfx942".
func (m *Model) Target() string { return m.function.Target() }

// ContextWithSeed returns a context whose runs draw their random numbers from a seed: the same ones each time, on
// every device and with any number of threads. Other runs draw fresh ones.
func ContextWithSeed(ctx context.Context, value uint64) context.Context { return seed.With(ctx, value) }

// Run computes the model's outputs as new arrays on the CPU, which the caller owns. Each input is on the CPU or on
// the model's device, and is not changed. Cancelling ctx stops the run, or its wait for a turn.
func (m *Model) Run(ctx context.Context, inputs map[string]*ndarray.NDArray) (map[string]*ndarray.NDArray, error) {
	results := make([]*ndarray.NDArray, len(m.signature.Outputs))
	if err := m.run(ctx, inputs, results); err != nil {
		return nil, err
	}
	outputs := make(map[string]*ndarray.NDArray, len(results))
	for i, param := range m.signature.Outputs {
		outputs[param.Name] = results[i]
	}
	return outputs, nil
}

// RunInto is Run with the caller's own outputs, on the CPU or on the model's device, so that models chain without
// copies. There must be one of the right shape for each, sharing memory with no other argument
// but as [Model.InPlace] allows.
func (m *Model) RunInto(ctx context.Context, inputs, outputs map[string]*ndarray.NDArray) error {
	var room [8]*ndarray.NDArray
	results, err := m.inOrder(room[:0], "output", m.signature.Outputs, outputs)
	if err != nil {
		return err
	}
	return m.run(ctx, inputs, results)
}

func (m *Model) run(ctx context.Context, inputs map[string]*ndarray.NDArray, outputs []*ndarray.NDArray) error {
	var room [8]*ndarray.NDArray
	ordered, err := m.inOrder(room[:0], "input", m.signature.Inputs, inputs)
	if err != nil {
		return err
	}
	if m.threads > 0 {
		ctx = launch.WithThreads(ctx, m.threads)
	}
	if m.noGraphs {
		ctx = launch.WithoutGraphs(ctx)
	}
	return m.function.Run(ctx, ordered, outputs)
}

// inOrder appends the array for each of params.
func (m *Model) inOrder(ordered []*ndarray.NDArray, role string, params []Param, arrays map[string]*ndarray.NDArray) ([]*ndarray.NDArray, error) {
	for _, param := range params {
		ordered = append(ordered, arrays[param.Name])
	}
	missing := slices.Index(ordered, nil)
	if missing < 0 && len(arrays) == len(params) {
		return ordered, nil
	}
	names := make([]string, len(params))
	for i, param := range params {
		names[i] = param.Name
	}
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("call %s: there is no %s %q%s: the %[2]ss are %[5]q", m.signature.Name, role, name, suggest.Hint(name, names), names)
		}
	}
	return nil, fmt.Errorf("call %s: %s %q is missing: want %s", m.signature.Name, role, names[missing], params[missing].Type())
}

// Close waits for the runs under way, and frees the model. Later runs return an error that wraps runtime.ErrClosed.
// It does nothing to a nil model, or a second time.
func (m *Model) Close() error {
	if m == nil {
		return nil
	}
	return m.closer.Close()
}
