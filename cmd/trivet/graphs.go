package main

import (
	"github.com/spf13/cobra"

	"github.com/trivet/trivet/internal/launch"
)

// addGraphsFlag gives a command --no-graphs, which holds for all that it runs.
func addGraphsFlag(cmd *cobra.Command) {
	off := cmd.Flags().Bool("no-graphs", false, "launch kernels on a GPU one by one, and never as a graph")
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if *off {
			cmd.SetContext(launch.WithoutGraphs(cmd.Context()))
		}
	}
}
