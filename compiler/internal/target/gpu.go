package target

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/gpudevice/catalog"
	"github.com/trivet/trivet/ndarray"
)

// GPU holds what schedules need to know of a graphics processor.
type GPU struct {
	Arch string // what the toolchain is told: "gfx942:xnack-", "sm_90a"
	Wave int    // threads that run in lockstep
	// Units counts the compute units of a typical card. It guides schedules and never affects results.
	Units int
	// SharedPerBlock and SharedPerUnit are bytes of shared memory (LDS).
	SharedPerBlock, SharedPerUnit int
	// sharedReserve is the bytes of it that the driver keeps for each block.
	sharedReserve int
	Matrix        []Matrix
	// AsyncCopy says that a thread can copy from global to shared memory without waiting.
	AsyncCopy bool
	// ByteArithmetic says that there are instructions which multiply four pairs of bytes, and round floats to bytes.
	ByteArithmetic bool
	// Float8 says that there are instructions which convert E4M3FN and E5M2.
	Float8 bool
	// Hopper says that there are warpgroup matrix instructions, TMA, clusters and overlapped launches.
	Hopper bool
	// NVRTC names the releases that compile for an NVIDIA GPU, as in "12.8 or later".
	NVRTC string
	Costs GPUCosts
}

// Room returns how many blocks, each with the given bytes of shared memory, a compute unit has room for.
func (g *GPU) Room(bytes int) int {
	if bytes > g.SharedPerBlock {
		return 0
	}
	return g.SharedPerUnit / max(bytes+g.sharedReserve, 1)
}

const kib = 1024

// The first compute capabilities of some generations.
const turing, ampere, ada, hopper = 75, 80, 89, 90

func describeNVIDIA(name string) (Target, error) {
	if name == "sm_90a" {
		name = "sm_90"
	}
	var known []string
	for _, number := range slices.Sorted(maps.Keys(catalog.NVIDIA)) {
		if known = append(known, fmt.Sprint("sm_", number)); slices.Contains(known, name) {
			return Target{Name: "cuda:" + name, Kind: CUDA, GPU: nvidiaGPU(name, number)}, nil
		}
	}
	return Target{}, fmt.Errorf("no such NVIDIA GPU: want one of %s", strings.Join(known, ", "))
}

func nvidiaGPU(name string, number int) *GPU {
	entry := catalog.NVIDIA[number]
	gpu := &GPU{
		Arch: name, Wave: 32, Units: entry.Units, NVRTC: entry.NVRTC, Costs: h100Costs,
		SharedPerBlock: entry.BlockKiB * kib, SharedPerUnit: entry.UnitKiB * kib,
	}
	gpu.ByteArithmetic = number >= turing
	if number >= ampere {
		gpu.Matrix, gpu.AsyncCopy, gpu.sharedReserve = mmaInstructions, true, kib
	}
	if number >= ada {
		gpu.Matrix, gpu.Float8 = mmaWithFloat8, true
	}
	if number == hopper {
		gpu.Arch, gpu.Hopper = "sm_90a", true
	}
	return gpu
}

func describeAMD(id string) (Target, error) {
	parts := strings.Split(id, ":")
	processor, features := parts[0], parts[1:]
	units, known := catalog.AMD[processor]
	if !known {
		return Target{}, fmt.Errorf("no such AMD processor: want one of %s", names(catalog.AMD))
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
		Wave: 32, Units: units, SharedPerBlock: 64 * kib, SharedPerUnit: 64 * kib, Costs: h100Costs,
	}
	if strings.HasPrefix(processor, "gfx8") || strings.HasPrefix(processor, "gfx9") {
		gpu.Wave = 64
	}
	switch processor {
	case "gfx90a":
		gpu.Matrix = cdna2Instructions
	case "gfx942", "gfx950", "gfx9-4-generic":
		gpu.Matrix = cdna3Instructions
	}
	return Target{Name: "rocm:" + gpu.Arch, Kind: ROCm, GPU: &gpu, Rows: ndarray.Int8}, nil
}

func names[V any](table map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(table)), ", ")
}
