package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/trivet/trivet/cmd/trivet/internal/command"
	"github.com/trivet/trivet/internal/seed"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/serialize"
)

type runFlags struct {
	program       programFlags
	output        string
	random, check bool
	tolerance     float64
	seed          uint64
}

func newRun() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run FILE",
		Short: "Run a module, or a model or a spec compiled through the cache",
		Long: `Run a module, or an ONNX model or an operator spec compiled through the cache. Without --output, print a summary.
A module is native code: run only those that you would run as programs.`,
		Example: `  trivet run model.trivet --input image=cat.npy
  trivet run model.trivet --device cuda:0 --input inputs.npz --output outputs.npz
  trivet run model.onnx --device rocm-emu --check`,
		Args: files(1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.check, "check", false, "compare with the reference interpreter, and name the first node that differs")
	flags.Float64Var(&f.tolerance, "tolerance", 0, "let --check allow an error of `FRACTION` of the largest value (default: 1e-4 in float32)")
	f.program.addTo(cmd)
	flags.StringVarP(&f.output, "output", "o", "", "write the outputs to `FILE`: .npz, .safetensors, or .npy if there is one")
	flags.BoolVar(&f.random, "random", false, "make up the inputs that are not given, as --check does if none is")
	flags.Uint64Var(&f.seed, "seed", 0, "draw the model's random numbers from the seed `N` (default: fresh ones)")
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command, path string) error {
	if !(f.tolerance >= 0) {
		return fmt.Errorf("--tolerance %v: want a fraction, such as 1e-3", f.tolerance)
	}
	if f.check && f.tolerance == 0 && f.program.build.quantize.format != "" {
		return errors.New("--check compares with the float model: say how far --quantize may move an output, as in --tolerance 0.1")
	}
	if err := checkOutput(f.output); err != nil {
		return err
	}
	if !cmd.Flags().Changed("seed") {
		f.seed = seed.From(cmd.Context())
	}
	cmd.SetContext(seed.With(cmd.Context(), f.seed)) // --check must draw the same numbers
	p, err := f.program.load(cmd, path, f.random || f.check && len(f.program.inputs) == 0)
	if err != nil {
		return err
	}
	defer p.Close()
	outputs, err := p.run(cmd.Context())
	if err != nil {
		return err
	}
	named := map[string]*ndarray.NDArray{}
	for i, param := range p.function.Signature().Outputs {
		if named[param.Name] = outputs[i]; f.output == "" {
			err = errors.Join(err, command.Summarize(cmd.OutOrStdout(), param.Name, outputs[i]))
		}
	}
	if f.output != "" {
		err = serialize.SaveArrays(f.output, named)
	}
	if err != nil || !f.check {
		return err
	}
	return f.compare(cmd, p, outputs)
}

func (f *runFlags) compare(cmd *cobra.Command, p *program, outputs []*ndarray.NDArray) error {
	options, err := f.program.build.options()
	if err != nil {
		return err
	}
	options.Targets = []string{p.function.Target()}
	fmt.Fprintln(f.program.build.progress(cmd), "checking with the interpreter, which takes minutes for a large model")
	checker := command.Checker{Options: options, Device: p.function.Device(), Tolerance: f.tolerance}
	largest, err := checker.Check(cmd.Context(), p.source, p.inputs, outputs)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "the outputs match the interpreter's: the largest error is %.1e of the largest value\n", largest)
	return err
}
