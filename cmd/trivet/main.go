// Command trivet compiles ONNX models and operator specs for CPUs and for AMD and NVIDIA GPUs, and runs, times
// and describes the results. Run trivet help, or see docs/command.md.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/trivet/trivet/internal/temporary"
	_ "github.com/trivet/trivet/runtime/tvmlib" // so that inspect reads TVM's libraries
)

// grace is how long interrupted work has to stop by itself. Its compilers are killed at once. What heeds no
// context, such as importing a model or writing a file, is then cut off.
const grace = 400 * time.Millisecond

var errInterrupted = errors.New("interrupted")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		time.Sleep(grace)
		temporary.RemoveAll()
		stop() // should standard error be blocked, another signal ends the process
		fmt.Fprintln(os.Stderr, "trivet:", errInterrupted)
		os.Exit(1)
	})
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// execute runs the command line, and returns the exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRoot(stdout, stderr)
	root.SetArgs(append([]string{}, args...))
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil {
		err = errInterrupted
	}
	fmt.Fprintln(stderr, "trivet:", inFlags(cmd, err.Error()))
	return 1
}

func newRoot(stdout, stderr io.Writer) *cobra.Command {
	root := &cobra.Command{
		Use:   "trivet",
		Short: "Compile tensor programs for CPUs and for AMD and NVIDIA GPUs, and run them",
		Example: `  trivet compile model.onnx -o model.trivet
  trivet run model.trivet --input image=cat.npy
  trivet bench model.trivet --profile`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(
		newCompile(),
		newRun(),
		newGenerate(),
		newBench(),
		newPrecompile(),
		newInspect(),
		newConvert(),
		newDevices(),
		newFuncs(),
	)
	// Left alone, cobra answers a shell that it does not know with its help and success, and a script would source that.
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Args = nil
		completion.RunE = func(*cobra.Command, []string) error { return errors.New("name a shell: bash, fish, powershell or zsh") }
	}
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// files accepts exactly count arguments.
func files(count int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != count {
			return fmt.Errorf("got the arguments %q, and the usage is: %s", args, cmd.UseLine())
		}
		return nil
	}
}

// result is something that a command prints for people or, with --json, for programs.
type result interface{ Print(io.Writer) error }

func printResult(cmd *cobra.Command, r result, asJSON bool) error {
	if !asJSON {
		return r.Print(cmd.OutOrStdout())
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}
