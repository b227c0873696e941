package target

import (
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/vkabi"
	"github.com/trivet/trivet/ndarray"
)

func describeVulkan(name string) (Target, error) {
	variant, err := vkabi.Parse("vulkan:" + name)
	if err != nil {
		return Target{}, err
	}
	return vulkanTarget(variant), nil
}

// vulkanTarget describes a class of devices, so it is scheduled as a large one of them.
func vulkanTarget(v vkabi.Variant) Target {
	const unitsPerLane, sharedPerUnit = 4, 64 * kib
	gpu := &GPU{
		Wave: v.Wave, Units: unitsPerLane * v.Wave, SharedPerBlock: v.SharedBytes(), SharedPerUnit: sharedPerUnit,
		Registers: nvidiaRegisters, Costs: vulkanCosts(),
	}
	if v.HasMatrices() {
		gpu.Matrix = []Matrix{{Cooperative: true, Types: floats(ndarray.Float16), M: v.Matrix[0], N: v.Matrix[1], K: v.Matrix[2]}}
	}
	return Target{Name: v.Target(), Kind: Vulkan, GPU: gpu}
}

// vulkanTargets returns what a bare "vulkan" stands for.
func vulkanTargets() []Target {
	return ir.Map(vkabi.Defaults, func(v vkabi.Variant) Target {
		t := vulkanTarget(v)
		t.Optional = v.HasMatrices()
		return t
	})
}

// vulkanCosts were fitted on an H200, where they differ from CUDA's. Operands pass through registers, and a barrier
// follows every dispatch.
func vulkanCosts() GPUCosts {
	costs := h100Costs
	costs.StepSumsPerCycle, costs.PlainTermsPerStep = 21, 6.4
	costs.Wave = WaveCosts{MultiplyShare: 0.23, ReadLines: 24, IdleWaves: 0.13, CopyRowCycles: 2.7, SumCycles: 0.13, LoneSumCycles: 0.14}
	costs.BlockCycles, costs.CopyCycles, costs.LateWordCycles, costs.ResidentBlockCycles = 1240, 500, 125, 64
	costs.LoneStageFactor, costs.RolledProducts = 1.1, 4<<20
	costs.TranscendentalCycles, costs.SplitSumCycles = 0.31, 0.13
	costs.SecondKernelCycles, costs.PackCycles = 5000, 6100
	return costs
}
