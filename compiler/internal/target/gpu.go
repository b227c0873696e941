package target

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// GPU holds what schedules need to know of a graphics processor.
type GPU struct {
	Arch string // what the toolchain is told: "gfx942:xnack-", "sm_90a"
	Wave int    // threads that run in lockstep
	// Units counts the compute units of a typical card. It guides schedules and never affects results.
	Units int
	// SharedPerBlock and SharedPerUnit are bytes of shared memory (LDS).
	SharedPerBlock, SharedPerUnit int
	Matrix                        []Matrix
	// AsyncCopy says that a thread can copy from global to shared memory without waiting.
	AsyncCopy bool
	// Hopper says that there are warpgroup matrix instructions, tensor maps, clusters and overlapped launches.
	Hopper bool
}

const kib = 1024

var nvidiaGPUs = map[string]GPU{
	"sm_75":  {Units: 40, SharedPerBlock: 64 * kib, SharedPerUnit: 64 * kib},
	"sm_80":  ampere(108, 164),
	"sm_86":  ampere(82, 100),
	"sm_87":  ampere(16, 164),
	"sm_89":  ampere(58, 100),
	"sm_90":  ampere(132, 228),
	"sm_100": ampere(148, 228),
	"sm_103": ampere(148, 228),
	"sm_120": ampere(84, 100),
	"sm_121": ampere(48, 100),
}

// ampere describes a GPU that has at least the instructions of sm_80. The driver keeps 1 KiB for each block.
func ampere(units, sharedKiB int) GPU {
	return GPU{Units: units, SharedPerBlock: (sharedKiB - 1) * kib, SharedPerUnit: sharedKiB * kib, Matrix: mmaInstructions, AsyncCopy: true}
}

func describeNVIDIA(name string) (Target, error) {
	if name == "sm_90a" {
		name = "sm_90"
	}
	gpu, known := nvidiaGPUs[name]
	if !known {
		return Target{}, fmt.Errorf("no such NVIDIA GPU: want one of %s", names(nvidiaGPUs))
	}
	gpu.Arch, gpu.Wave = name, 32
	if name == "sm_90" {
		gpu.Arch, gpu.Hopper = "sm_90a", true
	}
	return Target{Name: "cuda:" + name, Kind: CUDA, GPU: &gpu}, nil
}

// amdUnits gives the compute units of a typical product with each processor.
var amdUnits = map[string]int{
	"gfx900": 64, "gfx902": 11, "gfx906": 60, "gfx908": 120, "gfx909": 3, "gfx90a": 104, "gfx90c": 8, "gfx942": 304, "gfx950": 256,
	"gfx1010": 40, "gfx1011": 40, "gfx1012": 22, "gfx1030": 72, "gfx1031": 40, "gfx1032": 32, "gfx1033": 8, "gfx1034": 16,
	"gfx1035": 12, "gfx1036": 2, "gfx1100": 96, "gfx1101": 60, "gfx1102": 32, "gfx1103": 12, "gfx1150": 16, "gfx1151": 40,
	"gfx1152": 8, "gfx1200": 32, "gfx1201": 64,
}

func describeAMD(id string) (Target, error) {
	parts := strings.Split(id, ":")
	processor, features := parts[0], parts[1:]
	units, known := amdUnits[processor]
	if !known {
		return Target{}, fmt.Errorf("no such AMD processor: want one of %s", names(amdUnits))
	}
	slices.Sort(features)
	for i, feature := range features {
		if !slices.Contains([]string{"sramecc+", "sramecc-", "xnack+", "xnack-"}, feature) {
			return Target{}, fmt.Errorf("no such feature %q: want sramecc or xnack, followed by + or -", feature)
		}
		if name := feature[:len(feature)-1]; i > 0 && strings.HasPrefix(features[i-1], name) {
			return Target{}, fmt.Errorf("%s is given twice", name)
		}
	}
	gpu := GPU{
		Arch: strings.Join(append([]string{processor}, features...), ":"),
		Wave: 32, Units: units, SharedPerBlock: 64 * kib, SharedPerUnit: 64 * kib,
	}
	if strings.HasPrefix(processor, "gfx9") {
		gpu.Wave = 64
	}
	if processor == "gfx90a" || processor == "gfx942" || processor == "gfx950" {
		gpu.Matrix = mfmaInstructions
	}
	return Target{Name: "rocm:" + gpu.Arch, Kind: ROCm, GPU: &gpu}, nil
}

func names[V any](table map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(table)), ", ")
}
