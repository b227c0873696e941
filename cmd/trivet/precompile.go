package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/trivet/trivet/cmd/trivet/internal/command"
	"github.com/trivet/trivet/opspec"
)

type precompileFlags struct {
	build   buildFlags
	device  string
	threads int
	json    bool
}

func newPrecompile() *cobra.Command {
	var f precompileFlags
	cmd := &cobra.Command{
		Use:   "precompile SPEC",
		Short: "Compile, check and time one operator",
		Long: `Compile the operator of a spec, a file of MIGraphX's GPU driver; check it against the interpreter; and time it.
For a target that this machine has no device for, print the code's resources instead. A spec looks like this:

  {settings: {type: half, lens: [8, 64]}, precompile_op: {name: softmax, fields: {axis: 1}, inputs: [{}, {}]}}`,
		Example: `  trivet precompile softmax.json
  trivet precompile conv.json --target rocm:gfx942
  trivet precompile conv.json --tune --json`,
		Args: files(1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.precompile(cmd, args[0]) },
	}
	f.build.addTo(cmd, "this machine's first GPU, or else its CPU")
	f.build.tuning.reportAll = true
	cmd.Flags().StringVarP(&f.device, "device", "d", "", "run on `DEVICE`: cpu, rocm:N, cuda:N, vulkan:N or rocm-emu (default: the first that fits the target)")
	cmd.Flags().IntVar(&f.threads, "threads", 0, "use `N` threads on the CPU (default: all cores)")
	cmd.Flags().BoolVar(&f.json, "json", false, "print a JSON object for each action and target, with the spread, rates and schedules")
	addGraphsFlag(cmd)
	complete(cmd, "device", "cpu", "rocm:0", "cuda:0", "vulkan:0", "rocm-emu")
	return cmd
}

func (f *precompileFlags) precompile(cmd *cobra.Command, path string) error {
	if err := setThreads(f.threads); err != nil {
		return err
	}
	if kind, err := command.Identify(path); err == nil && kind != command.Spec {
		return fmt.Errorf("cannot precompile the %s %s: want an operator spec; trivet bench times models", kind, path)
	}
	spec, err := opspec.ReadFile(path)
	if err != nil {
		return err
	}
	warn(cmd, spec.Warnings...)
	targets, err := command.SingleTargets(f.build.targets, f.device)
	if err != nil {
		return err
	}
	for _, action := range spec.Actions {
		for _, target := range targets {
			if err := f.act(cmd, action, target); err != nil {
				return fmt.Errorf("%s: %w", action.Operator, err)
			}
		}
	}
	return nil
}

func (f *precompileFlags) act(cmd *cobra.Command, action *opspec.Action, target string) error {
	flags := f.build
	flags.targets, flags.tuning.exhaustive = []string{target}, action.Exhaustive
	module, err := flags.build(cmd, action.Func)
	if err != nil {
		return err
	}
	defer module.Close()
	compiled := command.Compiled{Action: action, Module: module, Precision: flags.precision, CPUPrecision: flags.cpuPrecision, Choices: flags.tuning.choices}
	measurement, err := compiled.Measure(cmd.Context(), f.device)
	if err != nil {
		return err
	}
	return printResult(cmd, measurement, f.json)
}
