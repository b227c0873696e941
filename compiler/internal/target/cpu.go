package target

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/cpuvariant"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Processor describes one vector variant of a CPU architecture.
type Processor struct {
	Arch      string // as GOARCH spells it
	Lanes     int    // float32 values in a vector
	Registers int    // vector registers
	FMA       bool
	Flags     []string // for the C compiler
	Costs     CPUCosts
}

// CPUCosts guides schedules, and never affects results.
type CPUCosts struct {
	// What a core starts in a cycle, at most.
	MultipliesPerCycle, LoadsPerCycle, InstructionsPerCycle float64
	// In cycles: from one multiply-add to the next on the same sum, and to set up a tile's pointers.
	MultiplyLatency, TileStart float64
	L2BytesPerCycle            float64

	LineBytes int
	// L2Tensor is the bytes of the largest tensor that is likely to be in the second cache when it is wanted.
	L2Tensor int
	// The bytes that a product may keep in the second cache: all of B, so that each tile of rows goes straight across,
	// or else a strip of B and a block of A.
	WholeB, StripOfB, BlockOfA int
}

// serverCore suits the cores of the last ten years, whose smallest second cache in a server is 1 MiB.
var serverCore = CPUCosts{
	MultipliesPerCycle: 2, LoadsPerCycle: 2, InstructionsPerCycle: 8, MultiplyLatency: 4, TileStart: 24, L2BytesPerCycle: 26,
	LineBytes: 64, L2Tensor: 600 << 10, WholeB: 160 << 10, StripOfB: 288 << 10, BlockOfA: 400 << 10,
}

// processors has an entry for each of cpuvariant.All. The portable one here is amd64's; arm64's is neon.
var processors = map[string]Processor{
	"avx512":            {Lanes: 16, Registers: 32, FMA: true, Flags: []string{"-march=x86-64-v4", "-mprefer-vector-width=512"}},
	"avx2":              {Lanes: 8, Registers: 16, FMA: true, Flags: []string{"-march=x86-64-v3"}},
	"neon":              {Lanes: 4, Registers: 32, FMA: true, Flags: []string{"-march=armv8-a", "-mno-outline-atomics"}},
	cpuvariant.Portable: {Lanes: 4, Registers: 16, Flags: []string{"-march=x86-64"}},
}

func describeCPU(name string) (Target, error) {
	if name == "native" {
		name = cpuvariant.Present()[0].Name
	}
	at := slices.IndexFunc(cpuvariant.All, func(v cpuvariant.Variant) bool { return v.Name == name })
	if at < 0 {
		return Target{}, fmt.Errorf("no such CPU variant: want native, %s", strings.Join(ir.Map(cpuvariant.All, variantName), ", "))
	}
	p, arch := processors[name], cpuvariant.All[at].Arch
	if name == cpuvariant.Portable && arch == "arm64" {
		p = processors["neon"]
	}
	p.Arch, p.Costs = arch, serverCore
	rows := map[string]ndarray.DType{"amd64": ndarray.Uint8, "arm64": ndarray.Int8}[arch]
	return Target{Name: "cpu:" + name, Kind: CPU, CPU: &p, Rows: rows}, nil
}

func variantName(v cpuvariant.Variant) string { return v.Name }

// hostVariants lists this architecture's distinct variants, best first.
func hostVariants() []string {
	return ir.Map(slices.DeleteFunc(slices.Clone(cpuvariant.All), func(v cpuvariant.Variant) bool {
		return v.Arch != runtime.GOARCH || v.Arch == "arm64" && v.Name == cpuvariant.Portable
	}), variantName)
}
