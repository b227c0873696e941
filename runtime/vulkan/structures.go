package vulkan

import "unsafe"

// Structures of vulkan_core.h, under their names there less "Vk". Members that are not used are blank, and a tag
// gives the name of a member that has another here. A handle is a uintptr. A test checks every size and offset.
type (
	applicationInfo struct {
		sType       uint32
		pNext       unsafe.Pointer
		_           [16]byte
		pEngineName *byte
		_           [4]byte
		apiVersion  uint32
	}
	instanceCreateInfo struct {
		sType                   uint32
		pNext                   unsafe.Pointer
		_                       [8]byte
		pApplicationInfo        *applicationInfo
		enabledLayerCount       uint32
		ppEnabledLayerNames     **byte
		enabledExtensionCount   uint32
		ppEnabledExtensionNames **byte
	}
	debugUtilsMessengerCreateInfoEXT struct {
		sType           uint32
		pNext           unsafe.Pointer
		_               [4]byte
		messageSeverity uint32
		messageType     uint32
		pfnUserCallback uintptr
		_               [8]byte
	}
	debugUtilsMessengerCallbackDataEXT struct {
		sType    uint32
		pNext    unsafe.Pointer
		_        [24]byte
		pMessage uintptr
		_        [48]byte
	}
	extensionProperties struct {
		extensionName [256]byte
		specVersion   uint32
	}
	queueFamilyProperties struct {
		queueFlags         uint32
		_                  [4]byte
		timestampValidBits uint32
		_                  [12]byte
	}
	physicalDeviceLimits struct {
		_                                   [24]byte
		maxUniformBufferRange               uint32
		maxStorageBufferRange               uint32
		maxPushConstantsSize                uint32
		_                                   [40]byte
		maxPerStageDescriptorStorageBuffers uint32
		_                                   [136]byte
		maxComputeSharedMemorySize          uint32
		maxComputeWorkGroupCount            [3]uint32
		maxComputeWorkGroupInvocations      uint32
		maxComputeWorkGroupSize             [3]uint32
		_                                   [80]byte
		minStorageBufferOffsetAlignment     uint64
		_                                   [88]byte
		timestampPeriod                     float32
		_                                   [76]byte
	}
	physicalDeviceProperties struct {
		apiVersion uint32
		_          [12]byte
		deviceType uint32
		deviceName [256]byte
		_          [20]byte
		limits     physicalDeviceLimits
		_          [24]byte
	}
	physicalDeviceProperties2 struct {
		sType      uint32
		pNext      unsafe.Pointer
		properties physicalDeviceProperties
	}
	physicalDeviceVulkan11Properties struct {
		sType                       uint32
		pNext                       unsafe.Pointer
		_                           [48]byte
		subgroupSize                uint32
		_                           [4]byte
		subgroupSupportedOperations uint32
		_                           [28]byte
		maxMemoryAllocationSize     uint64
	}
	physicalDeviceVulkan12Properties struct {
		sType         uint32
		pNext         unsafe.Pointer
		driverID      uint32
		driverName    [256]byte
		driverInfo    [256]byte
		_             [12]byte
		floatControls [5][3]uint32 `vk:"shaderSignedZeroInfNanPreserveFloat16"`
		_             [132]byte
	}
	physicalDeviceVulkan13Properties struct {
		sType                        uint32
		pNext                        unsafe.Pointer
		minSubgroupSize              uint32
		maxSubgroupSize              uint32
		maxComputeWorkgroupSubgroups uint32
		requiredSubgroupSizeStages   uint32
		_                            [176]byte
		maxBufferSize                uint64
	}
	physicalDeviceFeatures struct {
		_             [156]byte
		shaderFloat64 uint32
		shaderInt64   uint32
		shaderInt16   uint32
		_             [52]byte
	}
	physicalDeviceFeatures2 struct {
		sType    uint32
		pNext    unsafe.Pointer
		features physicalDeviceFeatures
	}
	physicalDeviceVulkan11Features struct {
		sType                              uint32
		pNext                              unsafe.Pointer
		storageBuffer16BitAccess           uint32
		uniformAndStorageBuffer16BitAccess uint32
		storagePushConstant16              uint32
		_                                  [16]byte
		variablePointersStorageBuffer      uint32
		variablePointers                   uint32
		_                                  [12]byte
	}
	physicalDeviceVulkan12Features struct {
		sType                             uint32
		pNext                             unsafe.Pointer
		_                                 [8]byte
		storageBuffer8BitAccess           uint32
		uniformAndStorageBuffer8BitAccess uint32
		storagePushConstant8              uint32
		shaderBufferInt64Atomics          uint32
		shaderSharedInt64Atomics          uint32
		shaderFloat16                     uint32
		shaderInt8                        uint32
		_                                 [88]byte
		scalarBlockLayout                 uint32
		_                                 [8]byte
		shaderSubgroupExtendedTypes       uint32
		_                                 [8]byte
		timelineSemaphore                 uint32
		bufferDeviceAddress               uint32
		_                                 [8]byte
		vulkanMemoryModel                 uint32
		vulkanMemoryModelDeviceScope      uint32
		_                                 [20]byte
	}
	physicalDeviceVulkan13Features struct {
		sType                   uint32
		pNext                   unsafe.Pointer
		_                       [28]byte
		subgroupSizeControl     uint32
		computeFullSubgroups    uint32
		_                       [16]byte
		shaderIntegerDotProduct uint32
		maintenance4            uint32
	}
	physicalDeviceCooperativeMatrixFeaturesKHR struct {
		sType             uint32
		pNext             unsafe.Pointer
		cooperativeMatrix uint32
	}
	physicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR struct {
		sType                                          uint32
		pNext                                          unsafe.Pointer
		workgroupMemoryExplicitLayout                  uint32
		workgroupMemoryExplicitLayoutScalarBlockLayout uint32
		workgroupMemoryExplicitLayout8BitAccess        uint32
		workgroupMemoryExplicitLayout16BitAccess       uint32
	}
	cooperativeMatrixPropertiesKHR struct {
		sType                  uint32
		pNext                  unsafe.Pointer
		shape                  [3]uint32 `vk:"MSize"`
		types                  [4]uint32 `vk:"AType"`
		saturatingAccumulation uint32
		scope                  uint32
	}
	memoryType struct {
		propertyFlags uint32
		heapIndex     uint32
	}
	memoryHeap struct {
		size  uint64
		flags uint32
	}
	physicalDeviceMemoryProperties struct {
		memoryTypeCount uint32
		memoryTypes     [32]memoryType
		memoryHeapCount uint32
		memoryHeaps     [16]memoryHeap
	}
	deviceQueueCreateInfo struct {
		sType            uint32
		pNext            unsafe.Pointer
		_                [4]byte
		queueFamilyIndex uint32
		queueCount       uint32
		pQueuePriorities *float32
	}
	deviceCreateInfo struct {
		sType                   uint32
		pNext                   unsafe.Pointer
		_                       [4]byte
		queueCreateInfoCount    uint32
		pQueueCreateInfos       *deviceQueueCreateInfo
		_                       [16]byte
		enabledExtensionCount   uint32
		ppEnabledExtensionNames **byte
		_                       [8]byte
	}
	bufferCreateInfo struct {
		sType uint32
		pNext unsafe.Pointer
		_     [8]byte
		size  uint64
		usage uint32
		_     [20]byte
	}
	memoryRequirements struct {
		size           uint64
		_              [8]byte
		memoryTypeBits uint32
	}
	memoryAllocateFlagsInfo struct {
		sType uint32
		pNext unsafe.Pointer
		flags uint32
	}
	memoryAllocateInfo struct {
		sType           uint32
		pNext           unsafe.Pointer
		allocationSize  uint64
		memoryTypeIndex uint32
	}
	bufferDeviceAddressInfo struct {
		sType  uint32
		pNext  unsafe.Pointer
		buffer uintptr
	}
	bufferCopy struct {
		srcOffset uint64
		dstOffset uint64
		size      uint64
	}
	memoryBarrier struct {
		sType         uint32
		pNext         unsafe.Pointer
		srcAccessMask uint32
		dstAccessMask uint32
	}
	shaderModuleCreateInfo struct {
		sType    uint32
		pNext    unsafe.Pointer
		_        [8]byte
		codeSize uintptr
		pCode    *uint32
	}
	descriptorSetLayoutBinding struct {
		binding            uint32
		descriptorType     uint32
		descriptorCount    uint32
		stageFlags         uint32
		pImmutableSamplers uintptr
	}
	descriptorSetLayoutCreateInfo struct {
		sType        uint32
		pNext        unsafe.Pointer
		_            [4]byte
		bindingCount uint32
		pBindings    *descriptorSetLayoutBinding
	}
	pushConstantRange struct {
		stageFlags uint32
		_          [4]byte
		size       uint32
	}
	pipelineLayoutCreateInfo struct {
		sType                  uint32
		pNext                  unsafe.Pointer
		_                      [4]byte
		setLayoutCount         uint32
		pSetLayouts            *uintptr
		pushConstantRangeCount uint32
		pPushConstantRanges    *pushConstantRange
	}
	pipelineShaderStageRequiredSubgroupSizeCreateInfo struct {
		sType                uint32
		pNext                unsafe.Pointer
		requiredSubgroupSize uint32
	}
	pipelineShaderStageCreateInfo struct {
		sType  uint32
		pNext  unsafe.Pointer
		flags  uint32
		stage  uint32
		module uintptr
		pName  *byte
		_      [8]byte
	}
	computePipelineCreateInfo struct {
		sType  uint32
		pNext  unsafe.Pointer
		_      [8]byte
		stage  pipelineShaderStageCreateInfo
		layout uintptr
		_      [16]byte
	}
	descriptorPoolSize struct {
		descriptorType  uint32 `vk:"type"`
		descriptorCount uint32
	}
	descriptorPoolCreateInfo struct {
		sType         uint32
		pNext         unsafe.Pointer
		_             [4]byte
		maxSets       uint32
		poolSizeCount uint32
		pPoolSizes    *descriptorPoolSize
	}
	descriptorSetAllocateInfo struct {
		sType              uint32
		pNext              unsafe.Pointer
		descriptorPool     uintptr
		descriptorSetCount uint32
		pSetLayouts        *uintptr
	}
	descriptorBufferInfo struct {
		buffer uintptr
		offset uint64
		size   uint64 `vk:"range"`
	}
	writeDescriptorSet struct {
		sType           uint32
		pNext           unsafe.Pointer
		dstSet          uintptr
		dstBinding      uint32
		_               [4]byte
		descriptorCount uint32
		descriptorType  uint32
		_               [8]byte
		pBufferInfo     *descriptorBufferInfo
		_               [8]byte
	}
	commandPoolCreateInfo struct {
		sType            uint32
		pNext            unsafe.Pointer
		_                [4]byte
		queueFamilyIndex uint32
	}
	commandBufferAllocateInfo struct {
		sType              uint32
		pNext              unsafe.Pointer
		commandPool        uintptr
		_                  [4]byte
		commandBufferCount uint32
	}
	commandBufferBeginInfo struct {
		sType uint32
		pNext unsafe.Pointer
		flags uint32
		_     [12]byte
	}
	semaphoreTypeCreateInfo struct {
		sType         uint32
		pNext         unsafe.Pointer
		semaphoreType uint32
		_             [12]byte
	}
	semaphoreCreateInfo struct {
		sType uint32
		pNext unsafe.Pointer
		_     [8]byte
	}
	timelineSemaphoreSubmitInfo struct {
		sType                     uint32
		pNext                     unsafe.Pointer
		_                         [16]byte
		signalSemaphoreValueCount uint32
		pSignalSemaphoreValues    *uint64
	}
	submitInfo struct {
		sType                uint32
		pNext                unsafe.Pointer
		_                    [24]byte
		commandBufferCount   uint32
		pCommandBuffers      *uintptr
		signalSemaphoreCount uint32
		pSignalSemaphores    *uintptr
	}
	semaphoreWaitInfo struct {
		sType          uint32
		pNext          unsafe.Pointer
		_              [4]byte
		semaphoreCount uint32
		pSemaphores    *uintptr
		pValues        *uint64
	}
	queryPoolCreateInfo struct {
		sType      uint32
		pNext      unsafe.Pointer
		_          [4]byte
		queryType  uint32
		queryCount uint32
	}
)
