package tests

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/decodertest"
	"github.com/trivet/trivet/internal/testing/isatest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/tests/internal/trial"
)

const muslLoader = "/lib/ld-musl-x86_64.so.1"

var (
	scratch = &guest{name: "scratch", goos: "linux", goarch: "amd64", static: true, launcher: inRootWith()}
	musl    = &guest{name: "musl", goos: "linux", goarch: "amd64", linkFlags: "-I " + muslLoader, launcher: inRootWith(muslLoader)}
)

// inRootWith starts a program with no environment, in a root folder that holds only it, the file that is its last
// argument, and the libraries.
func inRootWith(libraries ...string) func(*testing.T) launcher {
	return func(t *testing.T) launcher {
		for _, library := range libraries {
			testenv.Program(t, library)
		}
		probe := exec.CommandContext(t.Context(), testenv.Program(t, "true"))
		probe.SysProcAttr = changeRoot("/")
		if err := probe.Run(); err != nil {
			testenv.Missing(t, "needs root or user namespaces: %v", err)
		}
		return func(program string, args ...string) *exec.Cmd {
			root := t.TempDir()
			for _, library := range libraries {
				copyFile(t, library, filepath.Join(root, library))
			}
			copyFile(t, program, filepath.Join(root, "runner"))
			if last := len(args) - 1; last >= 0 {
				copyFile(t, args[last], filepath.Join(root, "model.trivet"))
				args[last] = "/model.trivet"
			}
			command := exec.CommandContext(t.Context(), "/runner", args...)
			command.Dir, command.Env, command.SysProcAttr = "/", []string{"HOME=/"}, changeRoot(root)
			return command
		}
	}
}

func changeRoot(root string) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Chroot: root}
	if os.Geteuid() != 0 {
		attributes.Cloneflags = syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
	}
	return attributes
}

// copyFile keeps other tests from forking meanwhile: a program that a child holds open for writing cannot be started.
func copyFile(t *testing.T, from, to string) {
	contents, err := os.ReadFile(from)
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Dir(to), 0o755))
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(t, os.WriteFile(to, contents, 0o755))
}

func needGuests(t *testing.T) {
	if needLinuxOnX86(t); testing.Short() {
		t.Skip("each system needs a build of its own")
	}
	t.Parallel()
}

func forEachGuest(t *testing.T, test func(*testing.T, *guest)) {
	for _, g := range []*guest{scratch, musl, windows, staticArm, glibcArm} {
		t.Run(g.name, func(t *testing.T) { test(t, g) })
	}
}

// rowByRow makes a call of each row of each call's batch, so that neighbours differ in values and sizes.
func rowByRow(t *testing.T, s subject) (calls []trial.Call) {
	rowOf := func(arrays trial.Arrays, row int) trial.Arrays {
		rows := trial.Arrays{}
		for name, array := range arrays {
			var err error
			rows[name], err = array.Slice(row, row+1)
			require.NoError(t, err)
		}
		return rows
	}
	for _, call := range s.calls {
		for row := range call.Inputs["input_ids"].Dim(0) {
			calls = append(calls, trial.Call{Function: s.fn.Name(), Inputs: rowOf(call.Inputs, row), Want: rowOf(call.Want, row), Tolerance: call.Tolerance})
		}
	}
	return calls
}

func TestOneFileServesManyCallersOnEverySystem(t *testing.T) {
	needGuests(t)
	testenv.Program(t, "clang-19", "clang")
	encoder := model(t, "bert_tiny", testenv.Model)
	path := saved(t, compiler.Options{Targets: []string{"cpu:all"}}, encoder.fn)
	forEachGuest(t, func(t *testing.T, g *guest) {
		callers := map[string]int{"amd64": 1000, "arm64": 20}[g.goarch] // qemu is a hundred times slower
		g.check(t, path, rowByRow(t, encoder), fmt.Sprint("-callers=", callers))
	})
}

func TestADecoderGeneratesOnEverySystem(t *testing.T) {
	needGuests(t)
	testenv.Program(t, "clang-19", "clang")
	decoder, err := onnx.ReadFile(decodertest.Path(t, decodertest.Names[0]))
	require.NoError(t, err)
	path := saved(t, compiler.Options{Targets: []string{"cpu:portable", "cpu:neon"}}, decoder)
	prompt, want := decodertest.Greedy(t, decodertest.Names[0])
	request, err := json.Marshal(prompt)
	require.NoError(t, err)
	forEachGuest(t, func(t *testing.T, g *guest) {
		runner := g.launcher(t)(g.runner(t), fmt.Sprint("-generate=", len(want)), path)
		runner.Stdin, runner.Stderr = bytes.NewReader(request), t.Output()
		output, err := runner.Output()
		require.NoError(t, err)
		var got []int
		require.NoError(t, json.Unmarshal(output, &got))
		assert.Equal(t, want, got)
	})
}

// goldenCalls returns calls of a golden file, with this machine's results. Package release checks those.
func goldenCalls(t *testing.T, path string, inputs map[string]trial.Arrays) (calls []trial.Call) {
	for function, arrays := range inputs {
		model, err := trivet.Open(path, trivet.WithFunction(function), trivet.WithDevice("cpu"))
		require.NoError(t, err)
		want, err := model.Run(t.Context(), arrays)
		require.NoError(t, err)
		require.NoError(t, model.Close())
		calls = append(calls, trial.Call{Function: function, Inputs: arrays, Want: want, Tolerance: testenv.Model})
	}
	return calls
}

// Version 1's arm64 code uses x28, so in a static program it survives the profiler only with signals blocked.
func TestGoldenFilesRunOnEverySystem(t *testing.T) {
	needGuests(t)
	const rows, features = 500, 48
	values := make([]float64, rows*features)
	for i := range values {
		values[i] = float64(i * i % 251)
	}
	codes, err := f32(dims(rows, features), values...).Cast(ndarray.Uint8)
	require.NoError(t, err)
	for i := range values {
		values[i] /= 251
	}
	ids, err := ndarray.FromSlice([]int64{9, 0, 4}, 3)
	require.NoError(t, err)
	x := f32(dims(rows, features), values...)
	for version, inputs := range map[string]map[string]trial.Arrays{
		"v1": {"dense": {"x": x}, "lookup": {"ids": ids}},
		"v2": {"dense": {"x": x}, "lookup": {"ids": ids}, "counts": {"x": codes}},
	} {
		t.Run(version, func(t *testing.T) {
			path := testenv.Testdata(t, version, "model.trivet")
			calls := goldenCalls(t, path, inputs)
			forEachGuest(t, func(t *testing.T, g *guest) {
				g.check(t, path, calls, fmt.Sprint("-callers=", map[string]int{"amd64": 200, "arm64": 20}[g.goarch]))
			})
		})
	}
}

func TestAStaticProgramLinksNothingAndSaysWhyItHasNoGPU(t *testing.T) {
	needGuests(t)
	program, err := elf.Open(scratch.runner(t))
	require.NoError(t, err)
	defer program.Close()
	assert.Nil(t, program.Section(".dynamic"))
	output, err := exec.CommandContext(t.Context(), scratch.runner(t)).CombinedOutput()
	require.NoError(t, err, "%s", output)
	for _, vendor := range []string{"NVIDIA", "AMD"} {
		assert.Contains(t, string(output), "no "+vendor+" GPU can be used: this program was built with the tag trivet_static")
	}
}

// standInDriver returns C for a driver with one device. It has each function that a file of bindings names, and
// those without a body here succeed and do nothing.
func standInDriver(t *testing.T, bindings string, bodies map[string]string) string {
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), bindings))
	require.NoError(t, err)
	var source strings.Builder
	source.WriteString(`static void name(char *to) { for (const char *from = "Stand-in"; (*to++ = *from++);) {} }` + "\n")
	for _, match := range regexp.MustCompile(`b\.(?:Need|Want)\("(\w+)"\)`).FindAllSubmatch(text, -1) {
		fmt.Fprintf(&source, "__declspec(dllexport) int %s(int *first) { %s; return 0; }\n", match[1], bodies[string(match[1])])
	}
	return source.String()
}

func TestGPUDriversLoadOnWindowsUnderTheirNamesThere(t *testing.T) {
	needGuests(t)
	start, folder := underWine(t), t.TempDir()
	program := filepath.Join(folder, "runner.exe")
	copyFile(t, windows.runner(t), program)
	describe := func(env ...string) []string {
		command := start(program)
		command.Env = append(command.Env, env...)
		output, err := command.Output()
		require.NoError(t, err)
		return strings.SplitN(string(output), "\n", 2)
	}
	absent := describe()
	assert.Regexp(t, `no NVIDIA driver is installed.*nvcuda\.dll`, absent[0])
	assert.Regexp(t, `set HIP_PATH.*amdhip64_7\.dll.*amdhip64_6\.dll.*amdhip64\.dll`, absent[1])

	buildDLL(t, filepath.Join(folder, "nvcuda.dll"), standInDriver(t, "runtime/cuda/api.go", map[string]string{
		"cuDeviceGetCount": "*first = 1", "cuDeviceGetName": "name((char *)first)",
	}))
	sdk := filepath.Join(folder, "HIP SDK")
	require.NoError(t, os.MkdirAll(filepath.Join(sdk, "bin"), 0o755))
	buildDLL(t, filepath.Join(sdk, "bin", "amdhip64_6.dll"), standInDriver(t, "internal/gpudevice/hip/api.go", map[string]string{
		"hipGetDeviceCount": "*first = 1", "hipRuntimeGetVersion": "*first = 60200000", "hipGetDevicePropertiesR0600": "name((char *)first)",
	}))
	present := describe("HIP_PATH=Z:" + sdk)
	assert.Regexp(t, `cuda:0 Stand-in.*<nil>`, present[0])
	assert.Regexp(t, `rocm:0 Stand-in.*<nil>`, present[1])
}

func TestMemorySavesTheClockAndTheCacheWorkOnWindows(t *testing.T) {
	needGuests(t)
	start := underWine(t)
	packages := []string{"internal/hostmem", "internal/atomicfile", "internal/temporary", "internal/clock", "compiler/internal/toolchain"}
	for _, program := range testsForWine(t, packages...) {
		output, err := start(program, "-test.v", "-test.short").CombinedOutput()
		assert.NoError(t, err, "%s", output)
		assert.Contains(t, string(output), "--- PASS", program)
	}
}

// Wine would pass a system call on to Linux, where Windows would do something else.
func TestTheWindowsProgramMakesNoSystemCall(t *testing.T) {
	needGuests(t)
	listing := string(isatest.Run(t, "llvm-objdump", "", "-d", "--no-show-raw-insn", "--no-leading-addr", windows.runner(t)))
	require.Contains(t, listing, "taskloop.(*member).RunNative>:")
	for line := range strings.Lines(listing) {
		require.False(t, isSystemCall(strings.TrimSpace(line)), line)
	}
}
