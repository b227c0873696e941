package vulkan

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/vkabi"
)

// adapter is what a physical device says of itself.
type adapter struct {
	handle uintptr
	core   physicalDeviceProperties2
	v11    physicalDeviceVulkan11Properties
	v12    physicalDeviceVulkan12Properties
	v13    physicalDeviceVulkan13Properties
	memory physicalDeviceMemoryProperties

	features      features
	extensions    []string // those of optionalExtensions that it has
	matrices      [][3]int // the shapes of its products of float16 with float32 sums
	family        uint32   // of the queue
	timestampBits uint32
	fault         error // why it cannot be used
}

// features has a member for each feature that is enabled if the device has it. The rest are blank.
type features struct {
	core   physicalDeviceFeatures2
	v11    physicalDeviceVulkan11Features
	v12    physicalDeviceVulkan12Features
	v13    physicalDeviceVulkan13Features
	matrix physicalDeviceCooperativeMatrixFeaturesKHR
	layout physicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR
}

const (
	matrixExtension = "VK_KHR_cooperative_matrix"
	layoutExtension = "VK_KHR_workgroup_memory_explicit_layout"
)

var optionalExtensions = []string{matrixExtension, layoutExtension}

// chain links the structures that a device with these extensions knows, and returns the first.
func (f *features) chain(extensions []string) *physicalDeviceFeatures2 {
	f.core.sType, f.core.pNext = typeFeatures2, unsafe.Pointer(&f.v11)
	f.v11.sType, f.v11.pNext = typeVulkan11Features, unsafe.Pointer(&f.v12)
	f.v12.sType, f.v12.pNext = typeVulkan12Features, unsafe.Pointer(&f.v13)
	f.v13.sType, f.v13.pNext = typeVulkan13Features, nil
	if slices.Contains(extensions, matrixExtension) {
		f.matrix.sType, f.matrix.pNext, f.v13.pNext = typeCooperativeMatrixFeatures, f.v13.pNext, unsafe.Pointer(&f.matrix)
	}
	if slices.Contains(extensions, layoutExtension) {
		f.layout.sType, f.layout.pNext, f.v13.pNext = typeWorkgroupMemoryExplicitLayoutFeatures, f.v13.pNext, unsafe.Pointer(&f.layout)
	}
	return &f.core
}

// wanted leaves out the features that have no member here. Some, such as checked buffer access, would cost time.
func (f *features) wanted() *features {
	core, v11, v12, v13 := &f.core.features, &f.v11, &f.v12, &f.v13
	return &features{
		core: physicalDeviceFeatures2{features: physicalDeviceFeatures{
			shaderFloat64: core.shaderFloat64, shaderInt64: core.shaderInt64, shaderInt16: core.shaderInt16,
		}},
		v11: physicalDeviceVulkan11Features{
			storageBuffer16BitAccess: v11.storageBuffer16BitAccess, storagePushConstant16: v11.storagePushConstant16,
			uniformAndStorageBuffer16BitAccess: v11.uniformAndStorageBuffer16BitAccess,
			variablePointersStorageBuffer:      v11.variablePointersStorageBuffer, variablePointers: v11.variablePointers,
		},
		v12: physicalDeviceVulkan12Features{
			storageBuffer8BitAccess: v12.storageBuffer8BitAccess, storagePushConstant8: v12.storagePushConstant8,
			uniformAndStorageBuffer8BitAccess: v12.uniformAndStorageBuffer8BitAccess,
			shaderBufferInt64Atomics:          v12.shaderBufferInt64Atomics, shaderSharedInt64Atomics: v12.shaderSharedInt64Atomics,
			shaderFloat16: v12.shaderFloat16, shaderInt8: v12.shaderInt8,
			scalarBlockLayout: v12.scalarBlockLayout, shaderSubgroupExtendedTypes: v12.shaderSubgroupExtendedTypes,
			timelineSemaphore: v12.timelineSemaphore, bufferDeviceAddress: v12.bufferDeviceAddress,
			vulkanMemoryModel: v12.vulkanMemoryModel, vulkanMemoryModelDeviceScope: v12.vulkanMemoryModelDeviceScope,
		},
		v13: physicalDeviceVulkan13Features{
			subgroupSizeControl: v13.subgroupSizeControl, computeFullSubgroups: v13.computeFullSubgroups,
			shaderIntegerDotProduct: v13.shaderIntegerDotProduct, maintenance4: v13.maintenance4,
		},
		matrix: physicalDeviceCooperativeMatrixFeaturesKHR{cooperativeMatrix: f.matrix.cooperativeMatrix},
		layout: f.layout,
	}
}

// describe never fails: a device's fault spoils no other.
func (d *driver) describe(handle uintptr) *adapter {
	a := &adapter{handle: handle}
	a.core.sType = typeProperties2
	d.api.properties.Status(handle, uintptr(unsafe.Pointer(&a.core)))
	if a.core.properties.apiVersion < version13 {
		a.fault = fmt.Errorf("its driver has %s, and Trivet needs 1.3: install a newer one", a.version())
		return a
	}
	a.core.pNext = unsafe.Pointer(&a.v11)
	a.v11.sType, a.v11.pNext = typeVulkan11Properties, unsafe.Pointer(&a.v12)
	a.v12.sType, a.v12.pNext = typeVulkan12Properties, unsafe.Pointer(&a.v13)
	a.v13.sType = typeVulkan13Properties
	d.api.properties.Status(handle, uintptr(unsafe.Pointer(&a.core)))
	d.api.memoryProperties.Status(handle, uintptr(unsafe.Pointer(&a.memory)))
	if a.fault = errors.Join(d.findFeatures(a), d.findQueue(a)); a.fault == nil {
		a.fault = a.check()
	}
	return a
}

func (d *driver) findFeatures(a *adapter) error {
	extensions, err := enumerate(extensionProperties{}, func(count *uint32, results *extensionProperties) error {
		return d.api.enumerateExtensions.Call(a.handle, 0, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(results)))
	})
	if err != nil {
		return err
	}
	for i := range extensions {
		if name := gpudevice.CString(extensions[i].extensionName[:]); slices.Contains(optionalExtensions, name) {
			a.extensions = append(a.extensions, name)
		}
	}
	d.api.features.Status(a.handle, uintptr(unsafe.Pointer(a.features.chain(a.extensions))))

	list := d.extension("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")
	if a.features.matrix.cooperativeMatrix == 0 || list == 0 {
		return nil
	}
	blank := cooperativeMatrixPropertiesKHR{sType: typeCooperativeMatrixProperties}
	products, err := enumerate(blank, func(count *uint32, results *cooperativeMatrixPropertiesKHR) error {
		return result(dl.Call(list, a.handle, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(results))))
	})
	halves := [4]uint32{componentFloat16, componentFloat16, componentFloat32, componentFloat32}
	for _, p := range products {
		if p.types == halves && p.scope == scopeSubgroup && p.saturatingAccumulation == 0 {
			a.matrices = append(a.matrices, [3]int{int(p.shape[0]), int(p.shape[1]), int(p.shape[2])})
		}
	}
	return err
}

func (d *driver) findQueue(a *adapter) error {
	families, _ := enumerate(queueFamilyProperties{}, func(count *uint32, results *queueFamilyProperties) error {
		d.api.queueFamilies.Status(a.handle, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(results)))
		return nil
	})
	at := slices.IndexFunc(families, func(f queueFamilyProperties) bool { return f.queueFlags&queueCompute != 0 })
	if at < 0 {
		return errors.New("it has no queue for compute shaders")
	}
	a.family, a.timestampBits = uint32(at), families[at].timestampValidBits
	return nil
}

// firstSoundLavapipe is the first Mesa that is known not to end a kernel's loops early.
const firstSoundLavapipe = 25

// check refuses a device that could run nothing, or would give wrong numbers.
func (a *adapter) check() error {
	if a.v12.driverID == driverLavapipe {
		release, major := gpudevice.CString(a.v12.driverInfo[:]), 0
		if _, err := fmt.Sscanf(release, "Mesa %d", &major); err == nil && major < firstSoundLavapipe {
			return fmt.Errorf("lavapipe of %s silently ends a kernel's loops after 65,535 rounds: install Mesa %d or later", release, firstSoundLavapipe)
		}
	}
	switch f := &a.features; {
	case f.v12.bufferDeviceAddress == 0:
		return lacks("bufferDeviceAddress")
	case f.v12.timelineSemaphore == 0:
		return lacks("timelineSemaphore")
	}
	return nil
}

func lacks(feature string) error {
	return fmt.Errorf("the device lacks the Vulkan feature %s", feature)
}

func (a *adapter) name() string { return gpudevice.CString(a.core.properties.deviceName[:]) }

func (a *adapter) limits() *physicalDeviceLimits { return &a.core.properties.limits }

func (a *adapter) isSoftware() bool { return a.core.properties.deviceType == deviceSoftware }

func (a *adapter) version() string {
	const majorShift, minorShift, minorMask = 22, 12, 0x3ff
	version := a.core.properties.apiVersion
	return fmt.Sprintf("Vulkan %d.%d", version>>majorShift, version>>minorShift&minorMask)
}

// subgroupSizes returns the sizes that a pipeline can ask for or, if it cannot ask, those that it may get.
func (a *adapter) subgroupSizes() (smallest, largest int, chosen bool) {
	varies := a.v13.minSubgroupSize != a.v13.maxSubgroupSize // asking for the only size would only limit the block
	chosen = varies && a.features.v13.subgroupSizeControl != 0 && a.v13.requiredSubgroupSizeStages&shaderCompute != 0
	return int(a.v13.minSubgroupSize), int(a.v13.maxSubgroupSize), chosen
}

// subgroupFor returns the smallest subgroups that suit a shader with blocks of so many threads.
func (a *adapter) subgroupFor(flags vkabi.Flags, threads int) (int, error) {
	smallest, largest, chosen := a.subgroupSizes()
	size := smallest
	for chosen && size < largest && (size < flags.Wave() || size*int(a.v13.maxComputeWorkgroupSubgroups) < threads) {
		size *= 2
	}
	if size < flags.Wave() || flags&vkabi.ExactWave != 0 && (size != flags.Wave() || !chosen && size != largest) {
		return 0, fmt.Errorf("it needs subgroups of %d threads, and the device's have %d to %d", flags.Wave(), smallest, largest)
	}
	return size, nil
}

func (a *adapter) runs(v vkabi.Variant) bool {
	_, err := a.subgroupFor(v.Flags(), v.Wave)
	return err == nil && v.SharedBytes() <= int(a.limits().maxComputeSharedMemorySize) && (!v.HasMatrices() || slices.Contains(a.matrices, v.Matrix))
}

func (a *adapter) info() gpudevice.Info {
	grid := a.limits().maxComputeWorkGroupCount
	info := gpudevice.Info{
		Name: a.name(), Arch: a.version(), Software: a.isSoftware(), MaxShared: int(a.limits().maxComputeSharedMemorySize),
		MaxGrid: [3]int{math.MaxInt32, int(grid[1]), int(grid[2])}, // a long grid is folded
	}
	if a.fault != nil {
		info.Fault = a.fault.Error()
		return info
	}
	for _, heap := range a.memory.memoryHeaps[:a.memory.memoryHeapCount] {
		if heap.flags&heapLocal != 0 {
			info.Memory = max(info.Memory, int64(heap.size))
		}
	}
	for _, v := range vkabi.Variants {
		if a.runs(v) {
			info.Targets = append(info.Targets, v.Target())
		}
	}
	if len(info.Targets) == 0 {
		info.Arch += fmt.Sprintf(" with subgroups of %d threads and %d KiB of shared memory", a.v11.subgroupSize, info.MaxShared>>10)
	}
	return info
}
