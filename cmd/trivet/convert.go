package main

import (
	"github.com/spf13/cobra"

	"github.com/trivet/trivet/cmd/trivet/internal/command"
)

func newConvert() *cobra.Command {
	var options command.ConvertOptions
	cmd := &cobra.Command{
		Use:   "convert IN OUT",
		Short: "Convert arrays between NumPy's, safetensors' and TVM's formats",
		Long: `Convert a file of arrays to the format that OUT's extension names: .npz, .safetensors or TVM's .params, or for a
single array .npy or TVM's .ndarray. An array that has no name is named after IN.`,
		Example: `  trivet convert model.params model.safetensors --tvm v0.19.0
  trivet convert outputs.npz logits.npy --array logits`,
		Args: files(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkOutput(args[1]); err != nil {
				return err
			}
			done, err := command.Convert(args[0], args[1], options)
			if err != nil {
				return err
			}
			warn(cmd, done.Warnings...)
			return done.Print(cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringArrayVar(&options.Names, "array", nil, "convert only the array called `NAME`; may be repeated")
	cmd.Flags().StringVar(&options.TVMRelease, "tvm", "", "read and write TVM's files as `RELEASE`, such as v0.19.0, does")
	return cmd
}
