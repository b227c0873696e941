// Package cpuvariant lists the sets of instructions that CPU code is compiled for, for the compiler and the runtime.
package cpuvariant

import (
	"runtime"
	"slices"

	"golang.org/x/sys/cpu"
)

// Variant is a set of instructions, such as the target "cpu:avx2" names.
type Variant struct {
	Name string
	Arch string // as GOARCH spells it
	// Extends names the variant that this one adds dot instructions to, or is "".
	Extends string
	// present reports whether this machine, if it has that architecture, runs the instructions.
	present func() bool
}

// Portable names the variant that every processor of an architecture runs.
const Portable = "portable"

// All lists the variants, each architecture's best first.
var All = []Variant{
	{"amx", "amd64", "vnni", hasAMX},
	{"vnni", "amd64", "avx512", hasVNNI},
	{"avx512", "amd64", "", hasAVX512},
	{"avxvnni", "amd64", "avx2", func() bool { return hasAVX2() && cpu.X86.HasAVXVNNI }},
	{"avx2", "amd64", "", hasAVX2},
	{"dotprod", "arm64", "neon", func() bool { return cpu.ARM64.HasASIMDDP }},
	{"neon", "arm64", "", always},
	{Portable, runtime.GOARCH, "", always},
}

// Of returns the variant of a target, such as "cpu:avx2".
func Of(target string) (v Variant, known bool) {
	at := slices.IndexFunc(All, func(v Variant) bool { return v.Target() == target })
	if at < 0 {
		return v, false
	}
	return All[at], true
}

// Target returns the name of the variant's target.
func (v Variant) Target() string { return "cpu:" + v.Name }

// Suits reports whether the variant exists for an architecture.
func (v Variant) Suits(arch string) bool { return v.Arch == arch || v.Name == Portable }

// IsPresent reports whether this machine runs the variant. For AMX, that asks the system's permission.
func (v Variant) IsPresent() bool { return v.Arch == runtime.GOARCH && v.present() }

// FormatVersion returns the first version of the module format whose readers know a target.
func FormatVersion(target string) uint32 {
	if v, _ := Of(target); v.Extends != "" {
		return 2
	}
	return 1
}

func always() bool { return true }

// hasAVX2 tests for x86-64-v3.
func hasAVX2() bool {
	x := &cpu.X86
	return x.HasAVX2 && x.HasFMA && x.HasBMI1 && x.HasBMI2
}

// hasAVX512 tests for x86-64-v4.
func hasAVX512() bool {
	x := &cpu.X86
	return hasAVX2() && x.HasAVX512F && x.HasAVX512BW && x.HasAVX512CD && x.HasAVX512DQ && x.HasAVX512VL
}

func hasVNNI() bool { return hasAVX512() && cpu.X86.HasAVX512VNNI }

func hasAMX() bool {
	x := &cpu.X86
	return hasVNNI() && x.HasAVX512BF16 && x.HasAMXTile && x.HasAMXInt8 && x.HasAMXBF16 && mayUseTiles()
}

// Present returns the variants that this machine runs, best first.
func Present() []Variant {
	return slices.DeleteFunc(slices.Clone(All), func(v Variant) bool { return !v.IsPresent() })
}
