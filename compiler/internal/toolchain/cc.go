package toolchain

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/native"
)

// The code is loaded without a C library, so nothing may be left for one to define.
var (
	cFlags = []string{
		"-std=gnu11", "-O2", "-fPIC", "-pipe", "-ffreestanding", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast",
		"-fwrapv", "-fno-strict-aliasing", "-fno-stack-protector", "-fno-asynchronous-unwind-tables", "-fno-ident",
		"-Wno-psabi", "-Wno-tautological-compare", "-Werror=implicit-function-declaration",
	}
	// The same code runs on every system, so it leaves alone what any of them reserves. Windows has no red zone.
	// Windows and macOS keep x18, and Go's signal handler may expect its goroutine in x28.
	systemFlags = map[string][]string{"amd64": {"-mno-red-zone"}, "arm64": {"-ffixed-x18", "-ffixed-x28"}}
	// gcc would carry a window's elements from step to step in registers, where broadcasts take a multiplier's port.
	gccFlags   = []string{"-fno-predictive-commoning", fmt.Sprint("-Werror=frame-larger-than=", native.MaxFrame)}
	clangFlags = []string{fmt.Sprint("-Wframe-larger-than=", native.MaxFrame), "-Werror=frame-larger-than"}
	linkFlags  = []string{"-shared", "-nostdlib", "-Wl,-z,defs", "-Wl,-Bsymbolic", "-Wl,-z,noexecstack", "-Wl,--build-id=none"}
	triples    = map[string]string{"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}
)

type cCompiler struct {
	command          command
	name             string
	flags, linkFlags []string
}

func findCC(ctx context.Context, p *target.Processor) (tool, error) {
	cc := &cCompiler{flags: slices.Concat(cFlags, systemFlags[p.Arch], p.Flags), linkFlags: linkFlags}
	var err error
	if runtime.GOOS == "linux" && runtime.GOARCH == p.Arch {
		cc.command, err = hostCC()
	} else {
		cc.command, err = here.crossCC(ctx, p.Arch)
		cc.linkFlags = slices.Concat(linkFlags, []string{"-fuse-ld=lld"})
	}
	if err != nil {
		return nil, err
	}
	about, err := cc.command.ask(ctx, "--version")
	if strings.Contains(about, "Free Software Foundation") {
		cc.flags = append(cc.flags, gccFlags...)
	} else {
		cc.flags = append(cc.flags, clangFlags...)
	}
	cc.name = firstLine(about)
	return cc, err
}

func hostCC() (command, error) {
	chosen := os.Getenv("CC")
	words := strings.Fields(chosen)
	if len(words) == 0 {
		if cc := lookCommand(slices.Concat([]string{"cc", "gcc"}, clangNames)...); cc != nil {
			return cc, nil
		}
		return nil, errors.New("no C compiler found: install gcc or clang (apt install gcc), or set CC")
	}
	if cc := lookCommand(chosen); cc != nil { // a path with spaces
		return cc, nil
	}
	if cc := lookCommand(words[0]); cc != nil {
		return append(cc, words[1:]...), nil
	}
	return nil, fmt.Errorf("CC is %q, which is not an installed program: correct it or unset it", chosen)
}

func (c *cCompiler) version() string { return c.name }

func (c *cCompiler) recipe() []string {
	return slices.Concat([]string{c.name}, c.command.identity(), c.flags)
}

func (c *cCompiler) compile(ctx context.Context, source string) (Code, error) {
	outputs, err := c.command.do(ctx, job{
		inputs:  map[string][]byte{"kernels.c": []byte(source)},
		runs:    [][]string{slices.Concat(c.flags, []string{"-c", "kernels.c", "-o", "kernels.o"})},
		outputs: []string{"kernels.o"},
	})
	if err != nil {
		return Code{}, err
	}
	return Code{Format: "o", Binary: outputs[0]}, nil
}

func (c *cCompiler) link(ctx context.Context, objects []Code) (Code, error) {
	inputs := map[string][]byte{}
	args := slices.Concat(c.linkFlags, []string{"-o", "kernels.so"})
	for i, object := range objects {
		name := fmt.Sprintf("%d.o", i)
		inputs[name] = object.Binary
		args = append(args, name)
	}
	outputs, err := c.command.do(ctx, job{inputs, [][]string{args}, []string{"kernels.so"}})
	if err != nil {
		return Code{}, err
	}
	return Code{Format: "so", Binary: outputs[0]}, nil
}
