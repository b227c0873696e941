package toolchain

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trivet/trivet/compiler/internal/target"
)

const installClang = "install clang and lld (apt install clang-19 lld-19), or ROCm and set ROCM_PATH"

// hipCompiler needs nothing of ROCm: generated code uses no header and no device library.
type hipCompiler struct {
	clang command
	name  string
	runs  [][]string
}

func findHIP(ctx context.Context, gpu *target.GPU) (tool, error) {
	var candidates []string
	for _, root := range []string{os.Getenv("ROCM_PATH"), "/opt/rocm"} {
		if root != "" {
			candidates = append(candidates, filepath.Join(root, "llvm", "bin", "clang"), filepath.Join(root, "lib", "llvm", "bin", "clang"))
		}
	}
	clang := lookCommand(append(candidates, clangs...)...)
	if clang == nil {
		return nil, errors.New("no compiler for AMD GPUs found: " + installClang)
	}
	name, err := clang.version(ctx)
	if err != nil {
		return nil, err
	}
	linker, err := clang.ask(ctx, "-print-prog-name=ld.lld")
	if err != nil {
		return nil, err
	}
	if lookCommand(strings.TrimSpace(linker)) == nil {
		return nil, fmt.Errorf("%s has no ld.lld: %s", clang[0], installClang)
	}
	// Each text is made from the one before it, so the texts describe the code exactly.
	backend := []string{"-target", "amdgcn-amd-amdhsa", "-mcpu=" + gpu.Arch, "-mcode-object-version=5", "-nogpulib", "-O2"}
	return &hipCompiler{clang, name, [][]string{
		{
			"-x", "hip", "-nogpulib", "-nogpuinc", "-O2", "-fuse-cuid=none", "--cuda-device-only", "--no-gpu-bundle-output",
			"--offload-arch=" + gpu.Arch, "-mcode-object-version=5", "-fwrapv", "-fno-strict-aliasing", "-fno-math-errno",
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
		if strings.Contains(err.Error(), "invalid target ID") {
			err = fmt.Errorf("%s does not know this processor or its features: check the target, or install a newer clang: %w", h.name, err)
		}
		return Code{}, err
	}
	return Code{Format: "hsaco", Binary: outputs[0], IR: string(outputs[1]), Assembly: string(outputs[2])}, nil
}
