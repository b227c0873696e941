package toolchain

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/trivet/trivet/compiler/internal/target"
)

var installClang = here.installLLVM() + ", or ROCm and set ROCM_PATH"

// hipCompiler needs nothing of ROCm: generated code uses no header and no device library.
type hipCompiler struct {
	clang command
	name  string
	runs  [][]string
}

// hipClangs lists the clangs that are installed, ROCm's own first.
func hipClangs() []command {
	var candidates []string
	for _, root := range []string{os.Getenv("ROCM_PATH"), "/opt/rocm"} {
		if root != "" {
			candidates = append(candidates, filepath.Join(root, "llvm", "bin", "clang"), filepath.Join(root, "lib", "llvm", "bin", "clang"))
		}
	}
	for _, clang := range here.clangs() {
		candidates = append(candidates, clang[0])
	}
	return lookCommands(candidates...)
}

// findHIP returns the first clang that can compile for gpu.
func findHIP(ctx context.Context, gpu *target.GPU) (tool, error) {
	var unfit []error
	for _, clang := range hipClangs() {
		h, err := newHIPCompiler(ctx, clang, gpu)
		if err == nil {
			err = h.probe(ctx)
		}
		if err == nil {
			return h, nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		unfit = append(unfit, err)
	}
	if len(unfit) == 0 {
		return nil, errors.New("no compiler for AMD GPUs found: " + installClang)
	}
	return nil, fmt.Errorf("no clang here compiles for %s: check the target, or install a newer clang with its lld\n%w", gpu.Arch, errors.Join(unfit...))
}

// hipProbe has the newest builtin that generated code uses, which came with clang 17.
const hipProbe = `__attribute__((device)) float f(float x) { return __builtin_amdgcn_exp2f(x); }`

// probed remembers the recipes that passed.
var probed sync.Map

// probe has the front end check a line of code, and so the processor and its features.
func (h *hipCompiler) probe(ctx context.Context) error {
	key := keyOf(h.recipe())
	if _, passed := probed.Load(key); passed {
		return nil
	}
	_, err := h.clang.do(ctx, job{inputs: map[string][]byte{"kernels.hip": []byte(hipProbe)}, runs: h.runs[:1]})
	switch {
	case err == nil:
		probed.Store(key, true)
		return nil
	case strings.Contains(err.Error(), "invalid target ID"):
		return fmt.Errorf("%s (%s) does not know this processor or its features", h.clang[0], h.name)
	default:
		return fmt.Errorf("%s: %w", h.name, err)
	}
}

func newHIPCompiler(ctx context.Context, clang command, gpu *target.GPU) (*hipCompiler, error) {
	name, err := clang.version(ctx)
	if err != nil {
		return nil, err
	}
	if clang, err = here.withLinker(ctx, clang); err != nil {
		return nil, fmt.Errorf("%w: %s", err, installClang)
	}
	format := "-mcode-object-version=5"
	if strings.Contains(gpu.Arch, "-generic") { // these came with version 6, which older runtimes cannot load
		format = "-mcode-object-version=6"
	}
	// Each text is made from the one before it, so the texts describe the code exactly.
	backend := []string{"-target", "amdgcn-amd-amdhsa", "-mcpu=" + gpu.Arch, format, "-nogpulib", "-O2"}
	return &hipCompiler{clang, name, [][]string{
		{
			"-x", "hip", "-nogpulib", "-nogpuinc", "-O2", "-fuse-cuid=none", "--cuda-device-only", "--no-gpu-bundle-output",
			"--offload-arch=" + gpu.Arch, format, "-fwrapv", "-fno-strict-aliasing", "-fno-math-errno",
			// With this feature LLVM makes v_dot4 of sums of bytes' products, and sometimes of the wrong bytes (its pull requests 115224 and 198412).
			"-Xclang", "-target-feature", "-Xclang", "-dot7-insts",
			"-S", "-emit-llvm", "kernels.hip", "-o", "kernels.ll",
		},
		slices.Concat(backend, []string{"-Xclang", "-disable-llvm-passes", "-S", "kernels.ll", "-o", "kernels.s"}),
		slices.Concat(backend, []string{"-Wl,--no-undefined", "kernels.s", "-o", "kernels.hsaco"}),
	}}, nil
}

func (h *hipCompiler) version() string { return h.name }

func (h *hipCompiler) recipe() []string { return append(slices.Concat(h.runs...), h.name, h.clang[0]) }

func (h *hipCompiler) compile(ctx context.Context, source string) (Code, error) {
	outputs, err := h.clang.do(ctx, job{
		inputs:  map[string][]byte{"kernels.hip": []byte(source)},
		runs:    h.runs,
		outputs: []string{"kernels.hsaco", "kernels.ll", "kernels.s"},
	})
	if err != nil {
		return Code{}, err
	}
	return Code{Format: "hsaco", Binary: outputs[0], IR: string(outputs[1]), Assembly: string(outputs[2])}, nil
}
