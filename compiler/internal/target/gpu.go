package target

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/gpudevice/catalog"
	"github.com/trivet/trivet/internal/ir"
)

// GPU holds what schedules need to know of a graphics processor.
type GPU struct {
	Arch string // what the toolchain is told: "gfx942:xnack-", "sm_90a"
	Wave int    // threads that run in lockstep
	// Units counts the compute units of a typical card, or on RDNA their pairs: either has four SIMDs. It guides schedules
	// and never affects results.
	Units int
	// Registers is how many each lane of a SIMD has, for all the waves there.
	Registers int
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
	// Sectors says that each access moves whole 32-byte sectors, however little of them its lanes want.
	Sectors bool
	// IsPTX says that the code is left for the driver to finish, and so runs on all later NVIDIA GPUs too.
	IsPTX bool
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

// MultipliesFloat8 reports whether a matrix instruction takes operands in a format.
func (g *GPU) MultipliesFloat8(format ir.Float8) bool {
	return slices.ContainsFunc(g.Matrix, func(m Matrix) bool { return m.Types.FormatA == format })
}

const kib, mib = 1 << 10, 1 << 20

const nvidiaRegisters = 512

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
	for _, number := range catalog.PTX {
		if known = append(known, fmt.Sprint("compute_", number)); slices.Contains(known, name) {
			return ptxTarget(number), nil
		}
	}
	return Target{}, fmt.Errorf("no such NVIDIA GPU: want one of %s", strings.Join(known, ", "))
}

func ptxTarget(number int) Target {
	gpu := nvidiaGPU(fmt.Sprint("sm_", number), number)
	gpu.IsPTX = true
	return Target{Name: fmt.Sprint("cuda:compute_", number), Kind: CUDA, GPU: gpu}
}

// WithPTX adds a target for NVIDIA GPUs that are later than those of the others, unless one is there.
func WithPTX(targets []Target) []Target {
	number := ampere
	for _, t := range targets {
		switch {
		case t.Kind != CUDA:
		case t.GPU.IsPTX:
			return targets
		case t.GPU.Float8:
			number = ada
		}
	}
	return append(targets, ptxTarget(number))
}

func nvidiaGPU(name string, number int) *GPU {
	entry := catalog.NVIDIA[number]
	gpu := &GPU{
		Arch: name, Wave: 32, Units: entry.Units, Registers: nvidiaRegisters, NVRTC: entry.NVRTC, Costs: h100Costs,
		SharedPerBlock: entry.BlockKiB * kib, SharedPerUnit: entry.UnitKiB * kib, Sectors: true,
	}
	gpu.ByteArithmetic = number >= turing
	if number == turing {
		gpu.Matrix = turingInstructions
	}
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

func names[V any](table map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(table)), ", ")
}
