// Package isatest builds AMD code with LLVM's tools, and checks package isa against them.
package isatest

import (
	"bytes"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/amdgpu/isa"
	"github.com/trivet/trivet/internal/amdgpu/machine"
	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/rocm/codeobject"
)

// Processors lists what the emulator runs, in the order of its devices.
var Processors = []string{"gfx942", "gfx90a", "gfx1100", "gfx1201"}

// Run runs one of LLVM's tools with the given standard input, and returns its standard output.
func Run(t testing.TB, tool, input string, args ...string) []byte {
	t.Helper()
	var problems bytes.Buffer
	command := exec.CommandContext(t.Context(), testenv.Program(t, tool+"-19", tool), args...)
	command.Stdin, command.Stderr = strings.NewReader(input), &problems
	output, err := command.Output()
	require.NoError(t, err, "%s: %s", tool, &problems)
	return output
}

// Compile builds HIP source that includes no headers into a code object.
func Compile(t testing.TB, processor, source string, flags ...string) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kernels.hsaco")
	Run(t, "clang", source, append([]string{
		"-x", "hip", "-nogpulib", "-nogpuinc", "-O3", "--cuda-device-only", "--no-gpu-bundle-output",
		"--offload-arch=" + processor, "-o", path, "-",
	}, flags...)...)
	code, err := os.ReadFile(path)
	require.NoError(t, err)
	return code
}

// Line is one instruction of llvm-objdump's listing.
type Line struct {
	Text    string
	Code    []byte
	Address uint64
}

var listed = regexp.MustCompile(`(?m)^\t(.*?) *// ([0-9A-F]+):((?: [0-9A-F]{8})+)`)

// Disassemble lists an ELF file with llvm-objdump. Words that it rejects have the text ".long".
func Disassemble(t testing.TB, processor string, file []byte) []Line {
	t.Helper()
	var lines []Line
	for _, match := range listed.FindAllStringSubmatch(string(Run(t, "llvm-objdump", string(file), "-d", "--mcpu="+processor, "-")), -1) {
		address, err := strconv.ParseUint(match[2], 16, 64)
		require.NoError(t, err)
		line := Line{Text: match[1], Address: address}
		for _, text := range strings.Fields(match[3]) {
			word, err := strconv.ParseUint(text, 16, 32)
			require.NoError(t, err)
			line.Code = binary.LittleEndian.AppendUint32(line.Code, uint32(word))
		}
		lines = append(lines, line)
	}
	return lines
}

var swizzlePattern = regexp.MustCompile(`^(ds_swizzle.*) offset:.*`)

// Comparable drops what the two disassemblers spell differently: the pattern of a swizzle.
func Comparable(text string) string { return swizzlePattern.ReplaceAllString(text, "$1") }

// Check requires that every instruction of a code object decodes to what llvm-objdump
// prints, and that the emulator can run it, whether or not any launch reaches it.
func Check(t testing.TB, code []byte) {
	t.Helper()
	object, err := codeobject.Parse(code)
	require.NoError(t, err)
	processor, err := isa.ParseProcessor(object.Target.Processor)
	require.NoError(t, err)
	lines := Disassemble(t, object.Target.Processor, code)
	require.NotEmpty(t, lines)
	for _, line := range lines {
		in, err := isa.Decode(processor, line.Code)
		require.NoError(t, err, line.Text)
		require.Equal(t, Comparable(line.Text), Comparable(in.String()))
		require.Len(t, line.Code, in.Size, line.Text)
		require.NoError(t, machine.Supports(in), line.Text)
	}
}

// CheckModule is Check for each code object of a module and its imports that the emulator can load. It skips all other code.
func CheckModule(t testing.TB, module *runtime.Module) {
	t.Helper()
	for _, object := range Objects(t, module) {
		if slices.Contains(Processors, object.Target.Processor) {
			Check(t, object.Data)
		}
	}
}

// Objects returns the AMD code of a module and its imports.
func Objects(t testing.TB, module *runtime.Module) (objects []*codeobject.CodeObject) {
	t.Helper()
	for _, member := range module.Tree() {
		if node, ok := member.Node().(*gpudevice.Node); ok && member.Kind() == "hip" {
			fat, err := codeobject.Read(node.DeviceCode().Code)
			require.NoError(t, err)
			objects = append(objects, fat.Objects()...)
		}
	}
	return objects
}
