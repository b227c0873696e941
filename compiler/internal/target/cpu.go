package target

import (
	"fmt"
	"runtime"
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
	Dot       Dot      // for bytes, on vectors
	Tiles     []Dot    // AMX's
	// BFloat16 says that float32 operands may be rounded to bfloat16, which Tiles can multiply.
	BFloat16 bool
	Costs    CPUCosts
}

// CPUCosts guides schedules, and never affects results.
type CPUCosts struct {
	// What a core starts in a cycle, at most.
	MultipliesPerCycle, LoadsPerCycle, InstructionsPerCycle float64
	// In cycles: from one multiply-add to the next on the same sum, and to set up a tile's pointers.
	MultiplyLatency, TileStart float64
	L2BytesPerCycle            float64

	LineBytes int
	L1Block   int // the bytes that a task may keep in the first cache
	// L2Tensor is the bytes of the largest tensor that is likely to be in the second cache when it is wanted.
	L2Tensor int
	// The bytes that a product may keep in the second cache: all of B, so that each tile of rows goes straight across,
	// or else a strip of B and a block of A.
	WholeB, StripOfB, BlockOfA int
}

// serverCore suits the cores of the last ten years, whose smallest second cache in a server is 1 MiB.
var serverCore = CPUCosts{
	MultipliesPerCycle: 2, LoadsPerCycle: 2, InstructionsPerCycle: 8, MultiplyLatency: 4, TileStart: 24, L2BytesPerCycle: 26,
	LineBytes: 64, L1Block: 24 << 10, L2Tensor: 600 << 10, WholeB: 160 << 10, StripOfB: 288 << 10, BlockOfA: 400 << 10,
}

var (
	v3Flags   = []string{"-march=x86-64-v3"}
	v4Flags   = []string{"-march=x86-64-v4", "-mprefer-vector-width=512"}
	neonFlags = []string{"-march=armv8-a", "-mno-outline-atomics"}
)

// processors has an entry for each of cpuvariant.All. The portable one here is amd64's; arm64's is neon. x86's dot
// instructions are in inline assembly, and need no flag.
var processors = map[string]Processor{
	"amx":               {Lanes: 16, Registers: 32, FMA: true, Flags: v4Flags, Dot: vnni, Tiles: amx},
	"vnni":              {Lanes: 16, Registers: 32, FMA: true, Flags: v4Flags, Dot: vnni},
	"avx512":            {Lanes: 16, Registers: 32, FMA: true, Flags: v4Flags, Dot: pmaddwd},
	"avxvnni":           {Lanes: 8, Registers: 16, FMA: true, Flags: v3Flags, Dot: avxVNNI},
	"avx2":              {Lanes: 8, Registers: 16, FMA: true, Flags: v3Flags, Dot: pmaddwd},
	"dotprod":           {Lanes: 4, Registers: 32, FMA: true, Flags: []string{"-march=armv8.2-a+dotprod", "-mno-outline-atomics"}, Dot: sdot},
	"neon":              {Lanes: 4, Registers: 32, FMA: true, Flags: neonFlags, Dot: smull},
	cpuvariant.Portable: {Lanes: 4, Registers: 16, Flags: []string{"-march=x86-64"}, Dot: pmaddwd},
}

// AllowBFloat16 sets BFloat16, if the processor has the instructions.
func (p *Processor) AllowBFloat16() { p.BFloat16 = p.TileDot(ndarray.BFloat16) != nil }

func describeCPU(name string) (Target, error) {
	if name == "native" {
		return optional(cpuvariant.Present()[0]), nil
	}
	variant, known := cpuvariant.Of("cpu:" + name)
	if !known {
		names := ir.Map(cpuvariant.All, func(v cpuvariant.Variant) string { return v.Name })
		return Target{}, fmt.Errorf("no such CPU variant: want native, all, amd64, arm64, %s", strings.Join(names, ", "))
	}
	return cpuTarget(variant), nil
}

func cpuTarget(v cpuvariant.Variant) Target {
	p := processors[v.Name]
	if v.Name == cpuvariant.Portable && v.Arch == "arm64" {
		p = processors["neon"]
	}
	p.Arch, p.Costs = v.Arch, serverCore
	return Target{Name: v.Target(), Kind: CPU, CPU: &p, Rows: p.Dot.A}
}

// optional returns the target of a variant that was not asked for by name.
func optional(v cpuvariant.Variant) Target {
	t := cpuTarget(v)
	t.Optional = v.Extends != ""
	return t
}

// Base returns the target that an Optional one extends.
func (t Target) Base() Target {
	variant, _ := cpuvariant.Of(t.Name)
	base, _ := cpuvariant.Of("cpu:" + variant.Extends)
	return optional(base)
}

// architectures gives those that a name after "cpu:" stands for, with all their variants.
var architectures = map[string][]string{"": {runtime.GOARCH}, "amd64": {"amd64"}, "arm64": {"arm64"}, "all": {"amd64", "arm64"}}

// variantsOf lists the distinct variants of some architectures, each one's best first.
func variantsOf(archs []string) (targets []Target) {
	for _, arch := range archs {
		for _, v := range cpuvariant.All {
			if v.Name == cpuvariant.Portable {
				v.Arch = "amd64" // arm64's is neon
			}
			if v.Arch == arch {
				targets = append(targets, optional(v))
			}
		}
	}
	return targets
}
