package target

import (
	"errors"
	"runtime"

	"golang.org/x/sys/cpu"
)

// Processor describes one vector variant of a CPU architecture.
type Processor struct {
	Arch      string // as GOARCH spells it
	Lanes     int    // float32 values in a vector
	Registers int    // vector registers
	FMA       bool
	Flags     []string // for the C compiler
}

func describeCPU(variant string) (Target, error) {
	if variant == "native" {
		variant = nativeVariant()
	}
	var p Processor
	switch variant {
	case "avx512":
		p = Processor{"amd64", 16, 32, true, []string{"-march=x86-64-v4", "-mprefer-vector-width=512"}}
	case "avx2":
		p = Processor{"amd64", 8, 16, true, []string{"-march=x86-64-v3"}}
	case "neon":
		p = Processor{"arm64", 4, 32, true, []string{"-march=armv8-a", "-mno-outline-atomics"}}
	case "portable":
		p = Processor{"amd64", 4, 16, false, []string{"-march=x86-64"}}
		if runtime.GOARCH == "arm64" {
			p = Processor{"arm64", 4, 32, true, []string{"-march=armv8-a", "-mno-outline-atomics"}}
		}
	default:
		return Target{}, errors.New("no such CPU variant: want native, avx512, avx2, neon or portable")
	}
	return Target{Name: "cpu:" + variant, Kind: CPU, CPU: &p}, nil
}

// hostVariants lists this architecture's variants, best first.
func hostVariants() []string {
	if runtime.GOARCH == "arm64" {
		return []string{"neon"}
	}
	return []string{"avx512", "avx2", "portable"}
}

func nativeVariant() string {
	x := &cpu.X86
	avx2 := x.HasAVX2 && x.HasFMA && x.HasBMI1 && x.HasBMI2
	switch {
	case runtime.GOARCH == "arm64":
		return "neon"
	case avx2 && x.HasAVX512F && x.HasAVX512VL && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512CD:
		return "avx512"
	case avx2:
		return "avx2"
	}
	return "portable"
}
