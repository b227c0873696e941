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
	// present reports whether this machine, if it has that architecture, runs the instructions.
	present func() bool
}

// Portable names the variant that every processor of an architecture runs.
const Portable = "portable"

// All lists the variants, each architecture's best first.
var All = []Variant{
	{"avx512", "amd64", hasAVX512},
	{"avx2", "amd64", hasAVX2},
	{"neon", "arm64", always},
	{Portable, runtime.GOARCH, always},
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

// Present returns the variants that this machine runs, best first.
func Present() []Variant {
	return slices.DeleteFunc(slices.Clone(All), func(v Variant) bool { return v.Arch != runtime.GOARCH || !v.present() })
}
