package vulkan

import (
	"fmt"
	"slices"
)

// Capabilities of SPIR-V that are named elsewhere.
const (
	capabilityShader         = 1
	capabilityInt64          = 11
	capabilityExplicitLayout = 4428
	capabilityAddresses      = 5347
)

// need is the feature that allows a capability, and is zero if the device lacks it.
type need struct {
	feature string
	has     uint32
}

// needs lists the capabilities that a shader may declare.
func (a *adapter) needs() map[uint32]need {
	f, always := &a.features, need{has: 1}
	subgroup := func(name string, bit int) need {
		return need{"subgroupSupportedOperations: " + name, a.v11.subgroupSupportedOperations >> bit & 1}
	}
	dotProduct := need{"shaderIntegerDotProduct", f.v13.shaderIntegerDotProduct}
	return map[uint32]need{
		0: always, capabilityShader: always,
		4464: always, 4465: always, 4466: always, 4467: always, 4468: always, // floatModes says more

		9:               {"shaderFloat16", f.v12.shaderFloat16},
		10:              {"shaderFloat64", f.core.features.shaderFloat64},
		capabilityInt64: {"shaderInt64", f.core.features.shaderInt64},
		12:              {"shaderBufferInt64Atomics", f.v12.shaderBufferInt64Atomics},
		22:              {"shaderInt16", f.core.features.shaderInt16},
		39:              {"shaderInt8", f.v12.shaderInt8},

		61: subgroup("basic", 0), 62: subgroup("vote", 1), 63: subgroup("arithmetic", 2), 64: subgroup("ballot", 3),
		65: subgroup("shuffle", 4), 66: subgroup("relative shuffle", 5), 67: subgroup("clustered", 6), 68: subgroup("quad", 7),

		capabilityExplicitLayout: {"workgroupMemoryExplicitLayout", f.layout.workgroupMemoryExplicitLayout},
		4429:                     {"workgroupMemoryExplicitLayout8BitAccess", f.layout.workgroupMemoryExplicitLayout8BitAccess},
		4430:                     {"workgroupMemoryExplicitLayout16BitAccess", f.layout.workgroupMemoryExplicitLayout16BitAccess},

		4433: {"storageBuffer16BitAccess", f.v11.storageBuffer16BitAccess},
		4434: {"uniformAndStorageBuffer16BitAccess", f.v11.uniformAndStorageBuffer16BitAccess},
		4435: {"storagePushConstant16", f.v11.storagePushConstant16},
		4441: {"variablePointersStorageBuffer", f.v11.variablePointersStorageBuffer},
		4442: {"variablePointers", f.v11.variablePointers},
		4448: {"storageBuffer8BitAccess", f.v12.storageBuffer8BitAccess},
		4449: {"uniformAndStorageBuffer8BitAccess", f.v12.uniformAndStorageBuffer8BitAccess},
		4450: {"storagePushConstant8", f.v12.storagePushConstant8},
		5345: {"vulkanMemoryModel", f.v12.vulkanMemoryModel},
		5346: {"vulkanMemoryModelDeviceScope", f.v12.vulkanMemoryModelDeviceScope},
		6022: {"cooperativeMatrix", f.matrix.cooperativeMatrix},

		capabilityAddresses: {"bufferDeviceAddress", f.v12.bufferDeviceAddress},

		6016: dotProduct, 6017: dotProduct, 6018: dotProduct, 6019: dotProduct,
	}
}

// floatModes gives, for each execution mode, its property's name and its row of floatControls.
var floatModes = map[uint32]struct {
	name string
	row  int
}{
	4461: {"shaderSignedZeroInfNanPreserve", 0},
	4459: {"shaderDenormPreserve", 1},
	4460: {"shaderDenormFlushToZero", 2},
	4462: {"shaderRoundingModeRTE", 3},
	4463: {"shaderRoundingModeRTZ", 4},
}

// admit refuses a shader that asks for more than the device has. A driver need not notice, and may crash.
func (a *adapter) admit(k *kernel) error {
	needs := a.needs()
	for _, capability := range k.capabilities {
		switch n, known := needs[capability]; {
		case !known:
			return fmt.Errorf("it declares SPIR-V's capability %d, which Trivet does not enable", capability)
		case n.has == 0:
			return lacks(n.feature)
		}
	}
	for _, declared := range k.floatModes {
		mode, bits := floatModes[declared[0]], declared[1]
		if column := slices.Index([]uint32{16, 32, 64}, bits); column < 0 || a.v12.floatControls[mode.row][column] == 0 {
			return lacks(fmt.Sprint(mode.name, "Float", bits))
		}
	}
	var shared uint64
	overlaid := slices.Contains(k.capabilities, capabilityExplicitLayout)
	for _, size := range k.shared {
		if overlaid {
			shared = max(shared, size)
		} else {
			shared += size
		}
	}
	limits := a.limits()
	for _, use := range []struct {
		what   string
		amount uint64
		limit  uint32
	}{
		{"threads along x", uint64(k.threads[0]), limits.maxComputeWorkGroupSize[0]},
		{"threads along y", uint64(k.threads[1]), limits.maxComputeWorkGroupSize[1]},
		{"threads along z", uint64(k.threads[2]), limits.maxComputeWorkGroupSize[2]},
		{"threads in a block", uint64(k.blockSize()), limits.maxComputeWorkGroupInvocations},
		{"bytes of shared memory", shared, limits.maxComputeSharedMemorySize},
		{"bytes of push constants", uint64(k.pushSize), limits.maxPushConstantsSize},
		{"buffers", uint64(k.handles), limits.maxPerStageDescriptorStorageBuffers},
	} {
		if use.amount > uint64(use.limit) {
			return fmt.Errorf("it needs %d %s, and the device allows %d", use.amount, use.what, use.limit)
		}
	}
	return nil
}

func (k *kernel) blockSize() int { return int(k.threads[0]) * int(k.threads[1]) * int(k.threads[2]) }
