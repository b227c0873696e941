package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trivet/trivet/cmd/trivet/internal/command"
	"github.com/trivet/trivet/runtime/registry"
)

type inspectFlags struct {
	source  sourceFlags
	options command.InspectOptions
	json    bool
}

func newInspect() *cobra.Command {
	var f inspectFlags
	cmd := &cobra.Command{
		Use:   "inspect FILE",
		Short: "Describe any file that Trivet reads, running none of it",
		Long: `Describe a module, an ONNX model, an operator spec, an AMD code object, offload bundle or fat binary, one of TVM's
modules, libraries or sidecars, tuning records, or a file of arrays. None of it is run, so it need not be trusted.`,
		Example: `  trivet inspect model.trivet
  trivet inspect model.trivet --source
  trivet inspect kernels.hsaco --json`,
		Args: files(1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.inspect(cmd, args[0]) },
	}
	f.source.addTo(cmd)
	cmd.Flags().BoolVar(&f.options.Source, "source", false, "print a module's generated source, or a model's tensor expressions")
	cmd.Flags().StringVar(&f.options.TVMRelease, "tvm", "", "read TVM's arrays as `RELEASE`, such as v0.19.0, wrote them")
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON")
	return cmd
}

func (f *inspectFlags) inspect(cmd *cobra.Command, path string) (err error) {
	if f.options.Bindings, err = f.source.bindings(); err != nil {
		return err
	}
	report, err := command.Inspect(path, f.options)
	switch {
	case err != nil:
		return err
	case f.json || !f.options.Source:
		return printResult(cmd, report, f.json)
	case report.Source == "":
		return fmt.Errorf("the %s %s holds no source text", report.Kind, path)
	}
	_, err = io.WriteString(cmd.OutOrStdout(), report.Source)
	return err
}

func newDevices() *cobra.Command {
	return &cobra.Command{
		Use:     "devices",
		Short:   "List this machine's devices and toolchains, and why any is missing",
		Example: "  trivet devices",
		Args:    files(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return command.ListDevices(cmd.Context(), cmd.OutOrStdout())
		},
	}
}

func newFuncs() *cobra.Command {
	return &cobra.Command{
		Use:     "funcs",
		Short:   "List the names in the registry",
		Example: "  trivet funcs | grep loadfile",
		Args:    files(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), strings.Join(registry.Names(), "\n"))
			return err
		},
	}
}
