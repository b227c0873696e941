package tests

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/taskloop"
	"github.com/trivet/trivet/internal/testing/isatest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/cpu"
)

// checkAnySystem shows by disassembly that a module's CPU kernels do nothing that some system forbids. No emulator would.
func checkAnySystem(t *testing.T, module *runtime.Module) {
	for _, code := range cpuCode(module) {
		t.Run("disassembly", func(t *testing.T) {
			assert.True(t, code.AnySystem)
			assert.Empty(t, trespasses(t, code, code.Kernels))
		})
	}
}

func cpuCode(module *runtime.Module) (codes []cpu.Code) {
	for _, member := range module.Tree() {
		if node, ok := member.Node().(interface{ Code() cpu.Code }); ok {
			codes = append(codes, node.Code())
		}
	}
	return codes
}

// disassemble returns the instructions of each function.
func disassemble(t *testing.T, library []byte) map[string][]string {
	functions := map[string][]string{}
	listing := isatest.Run(t, "llvm-objdump", string(library), "-d", "--show-all-symbols", "--no-show-raw-insn", "--no-leading-addr", "-")
	var names []string // several, where the compiler found that functions are the same
	for line := range strings.Lines(string(listing)) {
		switch line = strings.TrimSpace(line); {
		case line == "":
			names = nil
		case strings.HasSuffix(line, ">:"):
			names = append(names, strings.Trim(line, "<>:"))
		default:
			for _, name := range names {
				functions[name] = append(functions[name], line)
			}
		}
	}
	return functions
}

// trespasses describes what is forbidden in some functions, and in all that they refer to.
func trespasses(t *testing.T, code cpu.Code, roots []string) (found []string) {
	functions, reached := disassemble(t, code.Library), slices.Clone(roots)
	for i := 0; i < len(reached); i++ {
		require.Contains(t, functions, reached[i])
		var frame x86Frame
		for _, line := range functions[reached[i]] {
			instruction, reference, _ := strings.Cut(line, "<")
			if callee, _, _ := strings.Cut(strings.TrimSuffix(reference, ">"), "+"); functions[callee] != nil && callee != "" && !slices.Contains(reached, callee) {
				reached = append(reached, callee)
			}
			switch {
			case isSystemCall(instruction):
				found = append(found, "a system call in "+reached[i])
			case strings.Contains(line, "<unknown>"):
				found = append(found, "an unknown instruction in "+reached[i])
			case code.Arch == "arm64" && reservedRegister.MatchString(instruction):
				found = append(found, fmt.Sprintf("%s in %s: %s", reservedRegister.FindString(instruction), reached[i], line))
			case code.Arch == "amd64" && frame.isBelowStack(instruction):
				found = append(found, fmt.Sprintf("the red zone in %s: %s", reached[i], line))
			}
		}
	}
	return found
}

var reservedRegister = regexp.MustCompile(`\b[xw](18|28)\b`)

func isSystemCall(instruction string) bool {
	mnemonic, _, _ := strings.Cut(instruction, "\t")
	return slices.Contains([]string{"syscall", "sysenter", "svc"}, mnemonic) || instruction == "int\t$0x80"
}

// x86Frame follows a function's prologue, which compilers put before any use of the frame.
type x86Frame struct {
	hasPointer bool  // rbp
	depth      int64 // from there down to the stack pointer
}

var (
	growsFrame = regexp.MustCompile(`^(?:subq\t\$|addq\t\$-)(0x[0-9a-f]+), %rsp`)
	belowBase  = regexp.MustCompile(`-(0x[0-9a-f]+)\(%(rsp|rbp)\)`)
)

// isBelowStack takes the next instruction, and reports whether it touches memory below the stack pointer.
func (f *x86Frame) isBelowStack(instruction string) bool {
	if !strings.Contains(instruction, "%rsp") && !strings.Contains(instruction, "(%rbp)") && !strings.HasPrefix(instruction, "push") {
		return false
	}
	number := func(text string) int64 {
		n, _ := strconv.ParseInt(text, 0, 64) // the patterns match only numbers
		return n
	}
	switch growth, access := growsFrame.FindStringSubmatch(instruction), belowBase.FindStringSubmatch(instruction); {
	case instruction == "movq\t%rsp, %rbp" && !f.hasPointer:
		f.hasPointer, f.depth = true, 0
	case strings.HasPrefix(instruction, "push"):
		f.depth += 8
	case growth != nil:
		f.depth += number(growth[1])
	case access != nil && !strings.HasPrefix(instruction, "lea"):
		return access[2] == "rsp" || f.hasPointer && number(access[1]) > f.depth
	}
	return false
}

func TestTheDisassemblyFindsWhatOldCodeDoes(t *testing.T) {
	t.Parallel()
	found := map[string]string{}
	for _, code := range cpuCode(load(t, testenv.Testdata(t, "v1", "model.trivet"))) {
		assert.False(t, code.AnySystem)
		inKernels := strings.Join(trespasses(t, code, code.Kernels), "\n")
		assert.NotContains(t, inKernels, "system call", "so the kernels run without their own task loop")
		assert.Contains(t, strings.Join(trespasses(t, code, []string{taskloop.Entry}), "\n"), "system call")
		found[code.Arch] += inKernels
	}
	assert.Contains(t, found["amd64"], "the red zone")
	assert.Contains(t, found["arm64"], "x18 in")
	assert.Contains(t, found["arm64"], "x28 in")
}
