package vulkan

// Constants of vulkan_core.h. A test compares each with the name beside it.
const (
	statusOutOfHostMemory      = -1  // VK_ERROR_OUT_OF_HOST_MEMORY
	statusOutOfDeviceMemory    = -2  // VK_ERROR_OUT_OF_DEVICE_MEMORY
	statusInitializationFailed = -3  // VK_ERROR_INITIALIZATION_FAILED
	statusDeviceLost           = -4  // VK_ERROR_DEVICE_LOST
	statusLayerNotPresent      = -6  // VK_ERROR_LAYER_NOT_PRESENT
	statusIncompatibleDriver   = -9  // VK_ERROR_INCOMPATIBLE_DRIVER
	statusTooManyObjects       = -10 // VK_ERROR_TOO_MANY_OBJECTS

	version13        = 0x403000 // VK_API_VERSION_1_3
	driverLavapipe   = 13       // VK_DRIVER_ID_MESA_LLVMPIPE
	deviceOther      = 0        // VK_PHYSICAL_DEVICE_TYPE_OTHER
	deviceIntegrated = 1        // VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU
	deviceDiscrete   = 2        // VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
	deviceVirtual    = 3        // VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU
	deviceSoftware   = 4        // VK_PHYSICAL_DEVICE_TYPE_CPU
	queueCompute     = 0x2      // VK_QUEUE_COMPUTE_BIT
	componentFloat16 = 0        // VK_COMPONENT_TYPE_FLOAT16_KHR
	componentFloat32 = 1        // VK_COMPONENT_TYPE_FLOAT32_KHR
	scopeSubgroup    = 3        // VK_SCOPE_SUBGROUP_KHR

	severityWarning   = 0x100  // VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT
	severityError     = 0x1000 // VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT
	messageValidation = 0x2    // VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT

	heapLocal        = 0x1     // VK_MEMORY_HEAP_DEVICE_LOCAL_BIT
	memoryLocal      = 0x1     // VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
	memoryVisible    = 0x2     // VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT
	memoryCoherent   = 0x4     // VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
	memoryCached     = 0x8     // VK_MEMORY_PROPERTY_HOST_CACHED_BIT
	allocateAddress  = 0x2     // VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT
	usageSource      = 0x1     // VK_BUFFER_USAGE_TRANSFER_SRC_BIT
	usageDestination = 0x2     // VK_BUFFER_USAGE_TRANSFER_DST_BIT
	usageUniform     = 0x10    // VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
	usageStorage     = 0x20    // VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
	usageAddress     = 0x20000 // VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT

	shaderCompute     = 0x20 // VK_SHADER_STAGE_COMPUTE_BIT
	fullSubgroups     = 0x2  // VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
	bindCompute       = 1    // VK_PIPELINE_BIND_POINT_COMPUTE
	descriptorUniform = 6    // VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
	descriptorStorage = 7    // VK_DESCRIPTOR_TYPE_STORAGE_BUFFER

	stageCompute        = 0x800  // VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
	stageTransfer       = 0x1000 // VK_PIPELINE_STAGE_TRANSFER_BIT
	stageLast           = 0x2000 // VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
	stageHost           = 0x4000 // VK_PIPELINE_STAGE_HOST_BIT
	accessShaderRead    = 0x20   // VK_ACCESS_SHADER_READ_BIT
	accessShaderWrite   = 0x40   // VK_ACCESS_SHADER_WRITE_BIT
	accessTransferRead  = 0x800  // VK_ACCESS_TRANSFER_READ_BIT
	accessTransferWrite = 0x1000 // VK_ACCESS_TRANSFER_WRITE_BIT
	accessHostRead      = 0x2000 // VK_ACCESS_HOST_READ_BIT
	accessHostWrite     = 0x4000 // VK_ACCESS_HOST_WRITE_BIT

	submitOnce        = 0x1 // VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
	submitOften       = 0x4 // VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
	semaphoreTimeline = 1   // VK_SEMAPHORE_TYPE_TIMELINE
	queryTimestamp    = 2   // VK_QUERY_TYPE_TIMESTAMP
	result64          = 0x1 // VK_QUERY_RESULT_64_BIT
	resultWait        = 0x2 // VK_QUERY_RESULT_WAIT_BIT

	typeApplicationInfo                         = 0          // VK_STRUCTURE_TYPE_APPLICATION_INFO
	typeInstance                                = 1          // VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO
	typeDebugUtilsMessenger                     = 1000128004 // VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT
	typeProperties2                             = 1000059001 // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2
	typeVulkan11Properties                      = 50         // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES
	typeVulkan12Properties                      = 52         // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES
	typeVulkan13Properties                      = 54         // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES
	typeFeatures2                               = 1000059000 // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2
	typeVulkan11Features                        = 49         // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES
	typeVulkan12Features                        = 51         // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES
	typeVulkan13Features                        = 53         // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES
	typeCooperativeMatrixFeatures               = 1000506000 // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR
	typeWorkgroupMemoryExplicitLayoutFeatures   = 1000336000 // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_WORKGROUP_MEMORY_EXPLICIT_LAYOUT_FEATURES_KHR
	typeCooperativeMatrixProperties             = 1000506001 // VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR
	typeDeviceQueue                             = 2          // VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO
	typeDevice                                  = 3          // VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO
	typeBuffer                                  = 12         // VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO
	typeMemoryAllocateFlagsInfo                 = 1000060000 // VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO
	typeMemoryAllocateInfo                      = 5          // VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO
	typeBufferDeviceAddressInfo                 = 1000244001 // VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO
	typeMemoryBarrier                           = 46         // VK_STRUCTURE_TYPE_MEMORY_BARRIER
	typeShaderModule                            = 16         // VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO
	typeDescriptorSetLayout                     = 32         // VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO
	typePipelineLayout                          = 30         // VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO
	typePipelineShaderStageRequiredSubgroupSize = 1000225001 // VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO
	typePipelineShaderStage                     = 18         // VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO
	typeComputePipeline                         = 29         // VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO
	typeDescriptorPool                          = 33         // VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO
	typeDescriptorSetAllocateInfo               = 34         // VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO
	typeWriteDescriptorSet                      = 35         // VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET
	typeCommandPool                             = 39         // VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO
	typeCommandBufferAllocateInfo               = 40         // VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO
	typeCommandBufferBeginInfo                  = 42         // VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO
	typeSemaphoreType                           = 1000207002 // VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO
	typeSemaphore                               = 9          // VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO
	typeTimelineSemaphoreSubmitInfo             = 1000207003 // VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO
	typeSubmitInfo                              = 4          // VK_STRUCTURE_TYPE_SUBMIT_INFO
	typeSemaphoreWaitInfo                       = 1000207004 // VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO
	typeQueryPool                               = 11         // VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO
)
