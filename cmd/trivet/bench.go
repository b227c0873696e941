package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/trivet/trivet/cmd/trivet/internal/command"
	"github.com/trivet/trivet/internal/threads"
	"github.com/trivet/trivet/ndarray"
)

type benchFlags struct {
	program       programFlags
	span          time.Duration
	profile, json bool
}

func newBench() *cobra.Command {
	var f benchFlags
	cmd := &cobra.Command{
		Use:   "bench FILE",
		Short: "Time a module, a model or a spec",
		Long: `Time a module, an ONNX model or an operator spec, after warming it up. On a GPU the time is between device events,
with the arguments already there. Inputs that are not given are made up, in the shapes of --shape or at typical sizes.`,
		Example: `  trivet bench model.trivet --threads 1
  trivet bench minilm.trivet --shape input_ids=8x128 --profile
  trivet bench model.onnx --device cuda:0 --precision f16 --json`,
		Args: files(1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.bench(cmd, args[0]) },
	}
	f.program.addTo(cmd)
	cmd.Flags().DurationVar(&f.span, "time", time.Second, "measure for `DURATION`, such as 200ms")
	cmd.Flags().BoolVar(&f.profile, "profile", false, "show each kernel's time, share, source operators and fraction of the measured peak")
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON")
	return cmd
}

func (f *benchFlags) bench(cmd *cobra.Command, path string) error {
	if f.span < 0 {
		return fmt.Errorf("--time %v: want a duration, such as 200ms", f.span)
	}
	p, err := f.program.load(cmd, path, true)
	if err != nil {
		return err
	}
	defer p.Close()
	timing, err := command.Bench(cmd.Context(), p.function, p.inputs, f.span)
	if err != nil {
		return err
	}
	if p.function.Device().Kind == ndarray.CPU {
		timing.Threads = threads.Limit()
	}
	if f.profile {
		const fewest, most = 3, 50
		rounds := min(max(timing.Runs, fewest), most)
		if timing.Profile, err = command.NewProfile(cmd.Context(), p.function, p.inputs, rounds, timing.Threads); err != nil {
			return err
		}
	}
	return printResult(cmd, timing, f.json)
}
