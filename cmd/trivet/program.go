package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/trivet/trivet/cmd/trivet/internal/command"
	"github.com/trivet/trivet/internal/container"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/cpu"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/te"
)

// maxThreads is far above any machine, and far below what would exhaust the process.
const maxThreads = 4096

func setThreads(threads int) error {
	if threads < 0 || threads > maxThreads {
		return fmt.Errorf("--threads %d: want from 1 to %d", threads, maxThreads)
	}
	cpu.SetThreads(threads)
	return nil
}

// sourceOnly lists the flags that mean nothing for a module.
var sourceOnly = []string{"target", "ptx", "precision", "cpu-precision", "quantize", "calibrate", "strict", "extern", "dump", "constant", "tune", "tune-budget", "tune-records", "check"}

// refuseSourceFlags returns an error if any of those is given, or of some others.
func refuseSourceFlags(cmd *cobra.Command, module string, others ...string) error {
	for _, name := range slices.Concat(sourceOnly, others) {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s needs a model or a spec, and %s is compiled already", name, module)
		}
	}
	return nil
}

// programFlags say what run, bench and generate are to run, where, and on what.
type programFlags struct {
	source           sourceFlags
	build            buildFlags
	device, function string
	threads          int
	inputs           []string
}

func (f *programFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.build.addTo(cmd, "the device's own")
	f.source.addTo(cmd)
	flags.StringVarP(&f.device, "device", "d", "", "run on `DEVICE`: cpu, rocm:N, cuda:N, vulkan:N or rocm-emu (default: the best that a module has code for; cpu for a source)")
	flags.StringVar(&f.function, "function", "", "run the function called `NAME`, if there are several")
	flags.IntVar(&f.threads, "threads", 0, "use `N` threads on the CPU (default: all cores)")
	flags.StringArrayVarP(&f.inputs, "input", "i", nil, "read inputs from `NAME=FILE.npy`, FILE.npz, a folder of .npy files or one value, as in sr=16000; may be repeated")
	addGraphsFlag(cmd)
	complete(cmd, "device", "cpu", "rocm:0", "cuda:0", "vulkan:0", "rocm-emu")
}

// program is a function that is ready to run, with its inputs.
type program struct {
	io.Closer
	function *plan.Function
	source   *te.Func        // nil if it came from a module file
	module   *runtime.Module // likewise
	inputs   []*ndarray.NDArray
}

// load opens the module at path or compiles the source there. With makeUp, inputs may be left out.
func (f *programFlags) load(cmd *cobra.Command, path string, makeUp bool) (p *program, err error) {
	if err := setThreads(f.threads); err != nil {
		return nil, err
	}
	kind, err := command.Identify(path)
	if err != nil {
		return nil, err
	}
	inputs := command.Inputs{MakeUp: makeUp}
	if inputs.Given, err = command.ReadArrays(f.inputs); err != nil {
		return nil, err
	}
	switch kind {
	case command.Module:
		p, err = f.open(cmd, path, &inputs)
	case command.Model, command.Spec:
		p, err = f.compile(cmd, path, &inputs)
	default:
		err = fmt.Errorf("cannot run the %s %s: want a .trivet module, an ONNX model or an operator spec", kind, path)
	}
	if err != nil {
		return nil, err
	}
	if p.inputs, err = inputs.Arrange(p.function.Signature().Inputs); err != nil {
		_ = p.Close() // the first error is the one to report
		return nil, err
	}
	return p, nil
}

func (f *programFlags) open(cmd *cobra.Command, path string, inputs *command.Inputs) (*program, error) {
	if err := refuseSourceFlags(cmd, path); err != nil {
		return nil, err
	}
	bindings, err := f.source.bindings()
	if err != nil {
		return nil, err
	}
	inputs.Shapes = bindings.Shapes
	p, err := container.ReadFile(path, func(file *io.SectionReader) (*program, error) {
		function, closer, err := plan.Open(file, f.function, f.device)
		return &program{Closer: closer, function: function}, err
	})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return p, nil
}

func (f *programFlags) compile(cmd *cobra.Command, path string, inputs *command.Inputs) (*program, error) {
	if len(f.build.targets) == 0 {
		target, err := command.TargetFor(cmp.Or(f.device, "cpu"))
		if err != nil {
			return nil, err
		}
		f.build.targets = []string{target}
	}
	source, err := f.source.read(cmd, path)
	if err != nil {
		return nil, err
	}
	fn, err := source.Func(f.function)
	if err != nil {
		return nil, err
	}
	if inputs.MakeUp {
		if inputs.Samples, err = source.SampleInputs(fn); err != nil {
			return nil, err
		}
	}
	f.build.tuning.exhaustive = source.IsExhaustive(fn)
	module, err := f.build.build(cmd, fn)
	if err != nil {
		return nil, err
	}
	_ = f.build.quantize.report(cmd.ErrOrStderr()) // here it is a remark, and not the result
	function, err := plan.Find(module, "", f.device)
	if err != nil {
		_ = module.Close() // the first error is the one to report
		return nil, err
	}
	return &program{Closer: module, function: function, source: fn, module: module}, nil
}

func (p *program) run(ctx context.Context) ([]*ndarray.NDArray, error) {
	outputs := make([]*ndarray.NDArray, len(p.function.Signature().Outputs))
	return outputs, p.function.Run(ctx, p.inputs, outputs)
}
