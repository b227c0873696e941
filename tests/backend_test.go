package tests

import (
	"flag"
	"path/filepath"
	"regexp"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/isatest"
	"github.com/trivet/trivet/internal/testing/shadertest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/cpu"
	_ "github.com/trivet/trivet/runtime/rocm/emulator"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/tests/internal/trial"
)

var onlyFunctions = flag.String("func", "", "compile and call only the functions whose names match this regular expression")

// backend is a target, and where its code runs.
type backend struct {
	name, target string
	device       string // or qemu, or "" if the code is only compiled
}

const qemu = "qemu"

var onArm = map[bool]string{true: "cpu", false: qemu}[goruntime.GOARCH == "arm64"]

var backends = []backend{
	{"avx512", "cpu:avx512", "cpu"},
	{"avx2", "cpu:avx2", "cpu"},
	{"portable", "cpu:portable", "cpu"},
	{"neon", "cpu:neon", onArm},
	{"gfx942", "rocm:gfx942", "rocm-emu:0"},
	{"gfx90a", "rocm:gfx90a", "rocm-emu:1"},
	{"gfx1100", "rocm:gfx1100", "rocm-emu:2"},
	{"gfx1201", "rocm:gfx1201", "rocm-emu:3"},
	{"sm_90_compile_only", "cuda:sm_90", ""},
	{"rocm", "rocm", "rocm:0"},
	{"cuda", "cuda", "cuda:0"},
	{"lavapipe", "vulkan:wave8-8x8x8", "vulkan:0"},
	{"vulkan", "vulkan:wave32-16x16x16", "vulkan:0"},
	{"ptx", "cuda:compute_75", "cuda:0"}, // a T4's instructions, on any later GPU
}

// extensions are the CPU variants that differ from one of backends only in their dot instructions.
var extensions = []backend{
	{"amx", "cpu:amx", "cpu"},
	{"vnni", "cpu:vnni", "cpu"},
	{"avxvnni", "cpu:avxvnni", "cpu"},
	{"dotprod", "cpu:dotprod", onArm},
}

func backendNamed(name string) backend {
	return backends[slices.IndexFunc(backends, func(b backend) bool { return b.name == name })]
}

func (b backend) vendor() string {
	vendor, _, _ := strings.Cut(b.target, ":")
	return vendor
}

// format is that of a device module's file.
func (b backend) format() string {
	if b.name == "ptx" {
		return b.name
	}
	return map[string]string{"cpu": "cpu", "rocm": "hsaco", "cuda": "cubin", "vulkan": "vulkan"}[b.vendor()]
}

func (b backend) isEmulatedGPU() bool { return strings.HasPrefix(b.device, "rocm-emu") }

func (b backend) isRealGPU() bool {
	return b.name == "rocm" || b.device == "cuda:0" || b.name == "vulkan"
}

// forEachBackend runs test, in parallel, for each backend that this machine has, or with -short for some of them.
func forEachBackend(t *testing.T, test func(*testing.T, backend)) {
	forEach(t, someOf(t, backends), test)
}

// forEachMultiplier is forEachBackend with the extensions too.
func forEachMultiplier(t *testing.T, test func(*testing.T, backend)) {
	forEach(t, someOf(t, slices.Concat(backends, extensions)), test)
}

// someOf keeps real GPUs, and gives each test other backends besides.
func someOf(t *testing.T, all []backend) []backend {
	const every = 5
	return slices.DeleteFunc(slices.Clone(all), func(b backend) bool {
		return !b.isRealGPU() && *onlyFunctions == "" && !testenv.Sampled(t.Name()+b.name, every)
	})
}

func forEach(t *testing.T, candidates []backend, test func(*testing.T, backend)) {
	t.Parallel()
	for _, b := range candidates {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			b.require(t)
			test(t, b)
		})
	}
}

func (b backend) require(t *testing.T) {
	switch {
	case b.vendor() == "vulkan":
		shadertest.Device(t, b.target)
	case b.isRealGPU():
		device, err := ndarray.ParseDevice(b.device)
		require.NoError(t, err)
		probe, err := ndarray.NewOn(device, ndarray.Uint8)
		testenv.GPU(t, err)
		require.NoError(t, probe.Close())
	case b.device == "cpu" && !slices.Contains(cpu.Targets(), b.target):
		t.Skipf("this processor runs only %v", cpu.Targets())
	case b.device == qemu:
		needLinuxOnX86(t)
		testenv.Program(t, "go")
		testenv.Program(t, "qemu-aarch64")
		testenv.Program(t, "clang-19", "clang")
	case b.isEmulatedGPU():
		testenv.Program(t, "clang-19", "clang")
	case b.device == "":
		testenv.NVRTC(t)
	}
}

// subject is a function and the calls that try it.
type subject struct {
	fn    *te.Func
	calls []trial.Call
}

func (s subject) namedCalls() []trial.Call {
	calls := slices.Clone(s.calls)
	for i := range calls {
		calls[i].Function = s.fn.Name()
	}
	return calls
}

// shareOf returns what a backend tries of some items: all of them, unless -short deals them out. Backends share most
// of the compiler, so each then takes every third item.
func shareOf[T any](b backend, items []T) (share []T) {
	const hands = 3
	if !testing.Short() || b.isRealGPU() || *onlyFunctions != "" {
		return items
	}
	for i := slices.Index(slices.Concat(backends, extensions), b) % min(hands, len(items)); i < len(items); i += hands {
		share = append(share, items[i])
	}
	return share
}

// check tries the backend's share of the subjects.
func (b backend) check(t *testing.T, options compiler.Options, subjects ...subject) {
	b.checkAll(t, options, shareOf(b, subjects)...)
}

// checkAll compiles the subjects into one module, saves it, and makes their calls from the file.
func (b backend) checkAll(t *testing.T, options compiler.Options, subjects ...subject) {
	wanted := regexp.MustCompile(*onlyFunctions)
	var fns []*te.Func
	var calls []trial.Call
	for _, s := range subjects {
		require.NoError(t, s.fn.Err())
		if wanted.MatchString(s.fn.Name()) {
			fns, calls = append(fns, s.fn), append(calls, s.namedCalls()...)
		}
	}
	if len(fns) == 0 {
		t.Skip("-func matches nothing here")
	}
	path := b.compile(t, options, fns...)
	reportVerdicts(t, calls, b.run(t, path, calls))
	if b.name == "avx2" && !testing.Short() {
		t.Run("windows", func(t *testing.T) { windows.check(t, path, calls) })
	}
}

// compile returns the path of the functions' module.
func (b backend) compile(t *testing.T, options compiler.Options, fns ...*te.Func) string {
	path := filepath.Join(t.TempDir(), "suite.trivet")
	require.NoError(t, b.reassemble(t, b.build(t, options, fns...)).SaveToFile(path, ""))
	return path
}

// build returns the host module and the device modules, still apart. It compares the emulator's reading of each AMD
// instruction with LLVM's.
func (b backend) build(t *testing.T, options compiler.Options, fns ...*te.Func) compiler.Part {
	options.Targets = []string{b.target}
	parts, err := compiler.BuildParts(t.Context(), options, fns...)
	require.NoError(t, err)
	t.Cleanup(func() {
		for _, part := range parts {
			for _, module := range append(part.Devices, part.Host) {
				require.NoError(t, module.Close())
			}
		}
	})
	for _, device := range parts[0].Devices {
		if !b.isRealGPU() { // whose machine need not have LLVM's tools
			isatest.CheckModule(t, device)
			shadertest.Validate(t, device)
			checkAnySystem(t, device)
		}
	}
	return parts[0] // a machine with several kinds of GPU gives one for each, in the order of its devices
}

// reassemble saves each device module to a file of its own, such as an hsaco, and imports what loads from that into
// the host module.
func (b backend) reassemble(t *testing.T, part compiler.Part) *runtime.Module {
	for _, device := range part.Devices {
		path := filepath.Join(t.TempDir(), "kernels."+b.format())
		require.NoError(t, device.SaveToFile(path, ""))
		require.NoError(t, part.Host.Import(load(t, path)))
	}
	return part.Host
}

func load(t *testing.T, path string) *runtime.Module {
	module, err := runtime.LoadFile(path, "")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, module.Close()) })
	return module
}

// run returns what went wrong with each call, or "".
func (b backend) run(t *testing.T, path string, calls []trial.Call) []string {
	if b.device == qemu {
		return staticArm.run(t, path, calls)
	}
	module, verdicts := load(t, path), make([]string, len(calls))
	if b.device == "" {
		return verdicts
	}
	for i, call := range calls {
		placements := trial.Placements
		if b.isEmulatedGPU() { // too slow for all, so they take turns
			placements = placements[i%len(placements):][:1]
		}
		if *onlyFunctions != "" {
			t.Log(call.Function, call.Inputs) // a fault in native code ends the process
		}
		if err := call.Run(t.Context(), module, b.device, placements); err != nil {
			verdicts[i] = err.Error()
		}
	}
	return verdicts
}
