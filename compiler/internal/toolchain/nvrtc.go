package toolchain

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/dl"
)

// nvrtc is NVIDIA's compiler library. It needs no GPU and no driver.
type nvrtc struct {
	name           string
	archs          []string // those that it compiles for, such as sm_90
	getVersion     func(major, minor *int32) int32
	errorString    func(status int32) string
	create         func(program *uintptr, source, name string, headers int32, contents, names uintptr) int32
	compile        func(program uintptr, count int32, options **byte) int32
	destroy        func(program *uintptr) int32
	log, ptx, code nvrtcOutput
}

type nvrtcOutput struct {
	size func(program uintptr, size *uint64) int32
	copy func(program uintptr, into *byte) int32
}

func (o nvrtcOutput) read(program uintptr) []byte {
	var size uint64
	if o.size(program, &size) != 0 || size == 0 {
		return nil
	}
	contents := make([]byte, size)
	if o.copy(program, &contents[0]) != 0 {
		return nil
	}
	return contents
}

func (o nvrtcOutput) text(program uintptr) string {
	return string(bytes.TrimRight(o.read(program), "\x00"))
}

// nvrtcCandidates lists where the library may be: the loader's own path, the toolkit, and NVIDIA's pip package.
func nvrtcCandidates() []string {
	candidates := []string{"libnvrtc.so.13", "libnvrtc.so.12"}
	var folders []string
	for _, root := range []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), "/usr/local/cuda", "/opt/cuda"} {
		if root != "" {
			folders = append(folders, filepath.Join(root, "lib64"))
		}
	}
	home, _ := os.UserHomeDir()
	for _, prefix := range []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX"), filepath.Join(home, ".local"), "/usr/local"} {
		if filepath.IsAbs(prefix) {
			folders = append(folders, filepath.Join(prefix, "lib"), filepath.Join(prefix, "lib/python3*/*-packages/nvidia/*/lib"))
		}
	}
	for _, folder := range folders {
		found, _ := filepath.Glob(filepath.Join(folder, "libnvrtc.so.1[2-9]"))
		candidates = append(candidates, found...)
	}
	return candidates
}

// loadedNVRTC holds the libraries by path. None is ever unloaded.
var loadedNVRTC = struct {
	sync.Mutex
	byPath map[string]*nvrtc
}{byPath: map[string]*nvrtc{}}

func nvrtcAt(path string) (library *nvrtc, err error) {
	loadedNVRTC.Lock()
	defer loadedNVRTC.Unlock()
	if library = loadedNVRTC.byPath[path]; library == nil {
		library, err = openNVRTC(path)
		loadedNVRTC.byPath[path] = library
	}
	return library, err
}

// loadNVRTC returns the first library that compiles for gpu.
func loadNVRTC(gpu *target.GPU) (*nvrtc, error) {
	if here != "linux" {
		return nil, errors.New("compiling for NVIDIA GPUs needs Linux")
	}
	chosen, arch := os.Getenv("TRIVET_NVRTC"), strings.TrimSuffix(gpu.Arch, "a")
	candidates := []string{chosen}
	if chosen == "" {
		candidates = nvrtcCandidates()
	}
	var unfit []string
	for _, path := range candidates {
		switch library, err := nvrtcAt(path); {
		case errors.Is(err, dl.ErrUnsupported):
			return nil, fmt.Errorf("load NVRTC: %w", err)
		case err != nil && chosen != "":
			return nil, fmt.Errorf("TRIVET_NVRTC must be the path of libnvrtc.so: %w", err)
		case err != nil:
		case slices.Contains(library.archs, arch):
			return library, nil
		case !slices.Contains(unfit, library.name):
			unfit = append(unfit, library.name)
		}
	}
	pip := "nvidia-cuda-nvrtc"
	if !strings.HasSuffix(gpu.NVRTC, "or later") {
		pip += "-cu12"
	}
	advice := fmt.Sprintf("install it (pip install -U %s, or the CUDA toolkit), or set TRIVET_NVRTC to the path of its libnvrtc.so", pip)
	if len(unfit) > 0 {
		return nil, fmt.Errorf("%s cannot compile for %s, which needs NVRTC %s: %s", strings.Join(unfit, " and "), arch, gpu.NVRTC, advice)
	}
	return nil, fmt.Errorf("NVRTC %s not found: %s", gpu.NVRTC, advice)
}

func openNVRTC(path string) (*nvrtc, error) {
	library, err := dl.Open(path)
	if err != nil {
		return nil, err
	}
	n := &nvrtc{}
	var countArchs, listArchs func(into *int32) int32
	for name, function := range map[string]any{
		"nvrtcVersion": &n.getVersion, "nvrtcGetErrorString": &n.errorString, "nvrtcCreateProgram": &n.create,
		"nvrtcGetNumSupportedArchs": &countArchs, "nvrtcGetSupportedArchs": &listArchs,
		"nvrtcCompileProgram": &n.compile, "nvrtcDestroyProgram": &n.destroy,
		"nvrtcGetProgramLogSize": &n.log.size, "nvrtcGetProgramLog": &n.log.copy,
		"nvrtcGetPTXSize": &n.ptx.size, "nvrtcGetPTX": &n.ptx.copy, "nvrtcGetCUBINSize": &n.code.size, "nvrtcGetCUBIN": &n.code.copy,
	} {
		if err := library.Bind(function, name); err != nil {
			return nil, err
		}
	}
	var major, minor int32
	n.getVersion(&major, &minor)
	n.name = fmt.Sprintf("NVRTC %d.%d", major, minor)
	var count int32
	countArchs(&count)
	numbers := make([]int32, count+1)
	listArchs(&numbers[0])
	for _, number := range numbers[:count] {
		n.archs = append(n.archs, fmt.Sprint("sm_", number))
	}
	if filepath.IsAbs(path) {
		// NVRTC opens its second half by soname, and a pip folder is not on the loader's path.
		_, _ = dl.Open(filepath.Join(filepath.Dir(path), fmt.Sprintf("libnvrtc-builtins.so.%d.%d", major, minor)))
	}
	return n, nil
}

func (n *nvrtc) build(source string, flags []string) (Code, error) {
	var program uintptr
	if status := n.create(&program, source, "kernels.cu", 0, 0, 0); status != 0 {
		return Code{}, fmt.Errorf("%s: %s", n.name, n.errorString(status))
	}
	defer n.destroy(&program)
	var pinner runtime.Pinner
	defer pinner.Unpin()
	options := make([]*byte, len(flags))
	for i, flag := range flags {
		options[i] = &append([]byte(flag), 0)[0]
		pinner.Pin(options[i])
	}
	status := n.compile(program, int32(len(options)), &options[0]) //nolint:gosec // A handful of flags.
	code := Code{Format: "cubin", Binary: n.code.read(program), Assembly: n.ptx.text(program)}
	if code.Binary == nil && code.Assembly != "" { // the architecture was a virtual one
		code.Format, code.Binary = "ptx", []byte(code.Assembly)
	}
	if status != 0 || code.Binary == nil {
		return Code{}, fmt.Errorf("%s: %s\n%s", n.name, n.errorString(status), excerpt(n.log.text(program)))
	}
	return code, nil
}

type cudaCompiler struct {
	library *nvrtc
	flags   []string
}

func findNVRTC(gpu *target.GPU) (tool, error) {
	library, err := loadNVRTC(gpu)
	if err != nil {
		return nil, err
	}
	arch := gpu.Arch
	if gpu.IsPTX {
		arch = strings.Replace(arch, "sm_", "compute_", 1)
	}
	return &cudaCompiler{library, []string{"--gpu-architecture=" + arch, "--std=c++17", "--disable-warnings"}}, nil
}

func (c *cudaCompiler) version() string { return c.library.name }

func (c *cudaCompiler) recipe() []string { return slices.Concat([]string{c.library.name}, c.flags) }

// compile returns as soon as ctx ends. NVRTC cannot be stopped, so the unit then finishes in the background.
func (c *cudaCompiler) compile(ctx context.Context, source string) (Code, error) {
	var code Code
	done := make(chan error, 1)
	go func() {
		var err error
		code, err = c.library.build(source, c.flags)
		done <- err
	}()
	select {
	case err := <-done:
		return code, err
	case <-ctx.Done():
		return Code{}, ctx.Err()
	}
}
