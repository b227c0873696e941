package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/trivet/trivet/cmd/trivet/internal/command"
	"github.com/trivet/trivet/compiler"
)

// quantizeFlags are the quantiser's options, and what it measured.
type quantizeFlags struct {
	format, calibrate string

	samples    []compiler.Sample
	deviations []compiler.Deviation
}

func (f *quantizeFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.format, "quantize", "", "quantise a float model's weights and products to `TYPE`: int8, int4 or fp8")
	flags.StringVar(&f.calibrate, "calibrate", "", "take ranges for --quantize, and measure its error, on the inputs in `PATH`: an npz, or a folder of them")
	complete(cmd, "quantize", "int8", "int4", "fp8")
}

// load reads the samples, and has the deviations kept.
func (f *quantizeFlags) load(cmd *cobra.Command) (c compiler.Calibration, err error) {
	if !cmd.Flags().Changed("calibrate") {
		return c, nil
	}
	if f.calibrate == "" {
		return c, errors.New("--calibrate has an empty path: want an npz of inputs, or a folder of them")
	}
	if f.samples, err = command.ReadSamples(f.calibrate); err != nil {
		return c, fmt.Errorf("--calibrate: %w", err)
	}
	return compiler.Calibration{Samples: f.samples, Report: func(d compiler.Deviation) { f.deviations = append(f.deviations, d) }}, nil
}

// report says how far each output is from the float model's.
func (f *quantizeFlags) report(w io.Writer) (err error) {
	several := len(f.deviations) > 0 && f.deviations[0].Function != f.deviations[len(f.deviations)-1].Function
	for _, d := range f.deviations {
		output := fmt.Sprintf("output %q", d.Output)
		if several {
			output += fmt.Sprintf(" of %q", d.Function)
		}
		_, failure := fmt.Fprintf(w, "%s: error against float32 over %s: %.3g%% RMS, and at most %.3g%% of the largest value\n",
			output, english.Plural(d.Runs, "sample", ""), 100*d.RMS, 100*d.Largest)
		err = errors.Join(err, failure)
	}
	return err
}
