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
	const unitsPerLane, sharedPerUnit = 4, 128 * kib
	gpu := &GPU{
		Wave: v.Wave, Units: unitsPerLane * v.Wave, SharedPerBlock: v.SharedBytes(), SharedPerUnit: sharedPerUnit,
		Costs: vulkanCosts(),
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

// vulkanCosts are an H100's, but for the barrier between any two dispatches.
func vulkanCosts() GPUCosts {
	const dispatchCycles = 3600
	costs := h100Costs
	costs.SecondKernelCycles += dispatchCycles
	costs.PackCycles += dispatchCycles
	return costs
}
