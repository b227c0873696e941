package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/trivet/trivet/cmd/trivet/internal/command"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/contrib/blas"
	"github.com/trivet/trivet/contrib/cudnn"
	"github.com/trivet/trivet/contrib/miopen"
	"github.com/trivet/trivet/internal/suggest"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/te"
)

// sourceFlags settle a model's inputs.
type sourceFlags struct{ shapes, constants []string }

func (f *sourceFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.shapes, "shape", nil, "fix an input's shape, as `NAME=1x3x224x224`; an extent of ? stays symbolic")
	cmd.Flags().StringArrayVar(&f.constants, "constant", nil, "compile an input in as a constant, from `NAME=FILE.npy`, FILE.npz or one value, as in sr=16000")
}

func (f *sourceFlags) bindings() (b command.Bindings, err error) {
	b.Shapes = map[string][]int{}
	for _, flag := range f.shapes {
		name, shape, err := parseShape(flag)
		if err != nil {
			return b, err
		}
		if _, twice := b.Shapes[name]; twice {
			return b, fmt.Errorf("--shape is given twice for %q", name)
		}
		b.Shapes[name] = shape
	}
	b.Constants, err = command.ReadArrays(f.constants)
	return b, err
}

func (f *sourceFlags) read(cmd *cobra.Command, path string) (*command.Source, error) {
	bindings, err := f.bindings()
	if err != nil {
		return nil, err
	}
	source, err := command.ReadSource(path, bindings)
	if err != nil {
		return nil, err
	}
	warn(cmd, source.Warnings...)
	return source, nil
}

// parseShape reads NAME=1x3x224x224, and the forms that other tools print, such as NAME=[1, 3, 224, 224].
func parseShape(flag string) (name string, shape []int, err error) {
	at := strings.LastIndexByte(flag, '=')
	if at <= 0 {
		return "", nil, fmt.Errorf("--shape %q: want an input's name and its shape, as in image=1x3x224x224", flag)
	}
	name, shape = flag[:at], []int{}
	text := strings.TrimSuffix(strings.Trim(flag[at+1:], "[]() "), ",")
	if text == "" {
		return name, shape, nil
	}
	for part := range strings.SplitSeq(strings.NewReplacer("x", ",", "X", ",", "×", ",", "?", "-1").Replace(text), ",") {
		extent, err := strconv.Atoi(strings.TrimSpace(part))
		if err != nil || extent < -1 {
			return "", nil, fmt.Errorf("--shape %q: %q is not an extent: want whole numbers, as in image=1x3x224x224", flag, part)
		}
		shape = append(shape, extent)
	}
	return name, shape, nil
}

var libraries = map[string]func() te.Library{"blas": blas.Library, "cudnn": cudnn.Library, "miopen": miopen.Library}

// buildFlags are the compiler's options.
type buildFlags struct {
	targets, externs   []string
	precision, dump    string
	cpuPrecision       string
	ptx, strict, quiet bool
	tuning             tuneFlags
	quantize           quantizeFlags
}

func (f *buildFlags) addTo(cmd *cobra.Command, defaultTarget string) {
	flags := cmd.Flags()
	flags.StringSliceVarP(&f.targets, "target", "t", nil, "compile for `TARGET`, such as cpu, cpu:all (x86-64 and arm64), cpu:native, rocm:gfx942 or cuda:sm_90; may be repeated (default: "+defaultTarget+")")
	flags.StringVar(&f.precision, "precision", "", "compute float32 on GPUs in `TYPE`: f16, bf16 or tf32 (default: f32)")
	flags.StringVar(&f.cpuPrecision, "cpu-precision", "", "multiply float32 in `TYPE` on CPUs that have its instructions: bf16 (default: f32)")
	flags.BoolVar(&f.ptx, "ptx", false, "also store PTX, so that the module opens on NVIDIA GPUs later than its targets")
	flags.BoolVar(&f.strict, "strict", false, "use no algebra that spreads a NaN, an infinity or an outlier to outputs that do not read it, and keep subnormal weights, at some cost in speed")
	flags.StringSliceVar(&f.externs, "extern", nil, "call `LIBRARY` for the operators it covers: blas, cudnn or miopen")
	flags.StringVar(&f.dump, "dump", "", "write the IR after each pass, and the generated source, to `FOLDER`")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "show no progress")
	f.tuning.addTo(cmd)
	f.quantize.addTo(cmd)
	complete(cmd, "target", "cpu", "cpu:all", "cpu:amd64", "cpu:arm64", "cpu:native",
		"cpu:amx", "cpu:vnni", "cpu:avx512", "cpu:avxvnni", "cpu:avx2", "cpu:dotprod", "cpu:neon",
		"rocm", "rocm:gfx90a", "rocm:gfx942", "rocm:gfx1100", "cuda", "cuda:sm_80", "cuda:sm_89", "cuda:sm_90", "vulkan")
	complete(cmd, "precision", "f32", "f16", "bf16", "tf32")
	complete(cmd, "cpu-precision", "f32", "bf16")
	complete(cmd, "extern", slices.Sorted(maps.Keys(libraries))...)
}

func complete(cmd *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

func (f *buildFlags) options() (compiler.Options, error) {
	options := compiler.Options{Targets: f.targets, PTX: f.ptx, Precision: f.precision, CPUPrecision: f.cpuPrecision, Strict: f.strict, Dump: f.dump}
	options.Quantize, options.Calibration.Samples = f.quantize.format, f.quantize.samples
	for _, name := range f.externs {
		library, ok := libraries[strings.ToLower(strings.TrimSpace(name))]
		if !ok {
			names := slices.Sorted(maps.Keys(libraries))
			return options, fmt.Errorf("unknown --extern %q%s: want one of %s", name, suggest.Hint(name, names), strings.Join(names, ", "))
		}
		options.Externs = append(options.Externs, library())
	}
	return options, nil
}

// build compiles fns behind a progress bar.
func (f *buildFlags) build(cmd *cobra.Command, fns ...*te.Func) (*runtime.Module, error) {
	options, err := f.options()
	if err != nil {
		return nil, err
	}
	if options.Tuning, err = f.tuning.options(cmd); err != nil {
		return nil, err
	}
	if options.Calibration, err = f.quantize.load(cmd); err != nil {
		return nil, err
	}
	bar := progressbar.NewOptions(1, progressbar.OptionSetWriter(f.progress(cmd)), progressbar.OptionSetDescription("compiling"),
		progressbar.OptionShowCount(), progressbar.OptionSetWidth(30), progressbar.OptionThrottle(200*time.Millisecond), progressbar.OptionClearOnFinish())
	current := ""
	stage := func(name string) func(done, total int) {
		return func(done, total int) {
			if name != current {
				current = name
				bar.Reset()
				bar.Describe(name)
			}
			bar.ChangeMax(max(total, 1))
			_ = bar.Set(done) // progress is not worth failing for
		}
	}
	options.Tuning.Progress, options.Progress = stage("tuning"), stage("compiling")
	options.Warn = func(message string) {
		_ = bar.Clear()
		warn(cmd, message)
	}
	module, err := compiler.Build(cmd.Context(), options, fns...)
	if _ = bar.Finish(); err == nil {
		f.summarize(cmd, options.Tuning)
		for _, warning := range command.TargetWarnings(f.targets, module) {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
		}
	}
	return module, err
}

// progress returns where to say what is going on.
func (f *buildFlags) progress(cmd *cobra.Command) io.Writer {
	if f.quiet {
		return io.Discard
	}
	return cmd.ErrOrStderr()
}
