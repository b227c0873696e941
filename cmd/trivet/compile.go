package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/trivet/trivet/runtime/plan"
)

type compileFlags struct {
	source sourceFlags
	build  buildFlags
	output string
}

func newCompile() *cobra.Command {
	var f compileFlags
	cmd := &cobra.Command{
		Use:   "compile SOURCE -o FILE",
		Short: "Compile an ONNX model or an operator spec to a module",
		Long: `Compile an ONNX model or an operator spec to a module, which holds machine code for each target and the weights.
No GPU is needed to compile for one. Sizes that the model leaves symbolic stay so, unless --shape fixes them.`,
		Example: `  trivet compile model.onnx -o model.trivet
  trivet compile model.onnx -o model.trivet --target cpu --target rocm:gfx942 --target cuda:sm_90 --precision f16
  trivet compile resnet50.onnx -o resnet50.trivet --shape image=1x3x224x224
  trivet compile resnet50.onnx -o resnet50.trivet --quantize int8 --calibrate samples/`,
		Args: files(1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.compile(cmd, args[0]) },
	}
	cmd.Flags().StringVarP(&f.output, "output", "o", "", "write the module to `FILE`, whose name ends in .trivet")
	f.source.addTo(cmd)
	f.build.addTo(cmd, "cpu")
	return cmd
}

func (f *compileFlags) compile(cmd *cobra.Command, path string) error {
	start := time.Now()
	if f.output == "" {
		return errors.New("say where to write the module, as in -o model.trivet")
	}
	if !strings.EqualFold(filepath.Ext(f.output), ".trivet") {
		return fmt.Errorf("cannot write a module to %s: end its name in .trivet", f.output)
	}
	if err := checkOutput(f.output); err != nil {
		return err
	}
	source, err := f.source.read(cmd, path)
	if err != nil {
		return err
	}
	f.build.tuning.exhaustive = slices.ContainsFunc(source.Funcs, source.IsExhaustive)
	module, err := f.build.build(cmd, source.Funcs...)
	if err != nil {
		return err
	}
	defer module.Close()
	if err := module.SaveToFile(f.output, ""); err != nil {
		return err
	}
	info, err := os.Stat(f.output)
	if err != nil {
		return err
	}
	targets, err := plan.Describe(module)
	if err != nil {
		return err
	}
	names := make([]string, len(targets))
	for i, target := range targets {
		names[i] = target.Name
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "wrote %s for %s: %s, in %.1f s\n",
		f.output, strings.Join(names, ", "), humanize.IBytes(uint64(info.Size())), time.Since(start).Seconds())
	return errors.Join(err, f.build.quantize.report(cmd.OutOrStdout()))
}

// checkOutput finds the usual mistakes in an output's path before the work is done, not after.
func checkOutput(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("cannot write %s: it is a folder", path)
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}
