package vulkan

import (
	"cmp"
	"fmt"
	"unsafe"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/gpudevice"
)

// api is the part of Vulkan's loader that is used. Functions that return nothing are called with Status.
type api struct {
	createInstance, procAddress, enumerateDevices, enumerateExtensions               gpudevice.Entry
	properties, features, memoryProperties, queueFamilies                            gpudevice.Entry
	createDevice, deviceQueue, submit                                                gpudevice.Entry
	createBuffer, destroyBuffer, requirements, bindMemory, bufferAddress             gpudevice.Entry
	allocateMemory, freeMemory, mapMemory                                            gpudevice.Entry
	createShader, destroyShader, createPipelines, destroyPipeline                    gpudevice.Entry
	createLayout, destroyLayout, createSetLayout, destroySetLayout                   gpudevice.Entry
	createDescriptorPool, destroyDescriptorPool, allocateSets, updateSets            gpudevice.Entry
	createCommandPool, resetCommandPool, destroyCommandPool, allocateCommands        gpudevice.Entry
	begin, end, bindPipeline, bindSets, pushConstants, dispatch, barrier, copyBuffer gpudevice.Entry
	createSemaphore, destroySemaphore, semaphoreValue, waitSemaphores                gpudevice.Entry
	createQueries, destroyQueries, resetQueries, writeTimestamp, queryResults        gpudevice.Entry
}

func bind(library *dl.Library) (*api, error) {
	b := gpudevice.Binder{Library: library, Explain: func(code int32) error { return status(code) }}
	a := &api{
		createInstance:      b.Need("vkCreateInstance"),
		procAddress:         b.Need("vkGetInstanceProcAddr"),
		enumerateDevices:    b.Need("vkEnumeratePhysicalDevices"),
		enumerateExtensions: b.Need("vkEnumerateDeviceExtensionProperties"),
		properties:          b.Need("vkGetPhysicalDeviceProperties2"),
		features:            b.Need("vkGetPhysicalDeviceFeatures2"),
		memoryProperties:    b.Need("vkGetPhysicalDeviceMemoryProperties"),
		queueFamilies:       b.Need("vkGetPhysicalDeviceQueueFamilyProperties"),
		createDevice:        b.Need("vkCreateDevice"),
		deviceQueue:         b.Need("vkGetDeviceQueue"),
		submit:              b.Need("vkQueueSubmit"),

		createBuffer:   b.Need("vkCreateBuffer"),
		destroyBuffer:  b.Need("vkDestroyBuffer"),
		requirements:   b.Need("vkGetBufferMemoryRequirements"),
		bindMemory:     b.Need("vkBindBufferMemory"),
		bufferAddress:  b.Need("vkGetBufferDeviceAddress"),
		allocateMemory: b.Need("vkAllocateMemory"),
		freeMemory:     b.Need("vkFreeMemory"),
		mapMemory:      b.Need("vkMapMemory"),

		createShader:          b.Need("vkCreateShaderModule"),
		destroyShader:         b.Need("vkDestroyShaderModule"),
		createPipelines:       b.Need("vkCreateComputePipelines"),
		destroyPipeline:       b.Need("vkDestroyPipeline"),
		createLayout:          b.Need("vkCreatePipelineLayout"),
		destroyLayout:         b.Need("vkDestroyPipelineLayout"),
		createSetLayout:       b.Need("vkCreateDescriptorSetLayout"),
		destroySetLayout:      b.Need("vkDestroyDescriptorSetLayout"),
		createDescriptorPool:  b.Need("vkCreateDescriptorPool"),
		destroyDescriptorPool: b.Need("vkDestroyDescriptorPool"),
		allocateSets:          b.Need("vkAllocateDescriptorSets"),
		updateSets:            b.Need("vkUpdateDescriptorSets"),

		createCommandPool:  b.Need("vkCreateCommandPool"),
		resetCommandPool:   b.Need("vkResetCommandPool"),
		destroyCommandPool: b.Need("vkDestroyCommandPool"),
		allocateCommands:   b.Need("vkAllocateCommandBuffers"),
		begin:              b.Need("vkBeginCommandBuffer"),
		end:                b.Need("vkEndCommandBuffer"),
		bindPipeline:       b.Need("vkCmdBindPipeline"),
		bindSets:           b.Need("vkCmdBindDescriptorSets"),
		pushConstants:      b.Need("vkCmdPushConstants"),
		dispatch:           b.Need("vkCmdDispatch"),
		barrier:            b.Need("vkCmdPipelineBarrier"),
		copyBuffer:         b.Need("vkCmdCopyBuffer"),

		createSemaphore:  b.Need("vkCreateSemaphore"),
		destroySemaphore: b.Need("vkDestroySemaphore"),
		semaphoreValue:   b.Need("vkGetSemaphoreCounterValue"),
		waitSemaphores:   b.Need("vkWaitSemaphores"),
		createQueries:    b.Need("vkCreateQueryPool"),
		destroyQueries:   b.Need("vkDestroyQueryPool"),
		resetQueries:     b.Need("vkCmdResetQueryPool"),
		writeTimestamp:   b.Need("vkCmdWriteTimestamp"),
		queryResults:     b.Need("vkGetQueryPoolResults"),
	}
	if err := b.Err(); err != nil {
		return nil, fmt.Errorf("the Vulkan loader is too old; install one for Vulkan 1.3 or later: %w", err)
	}
	return a, nil
}

// status is a VkResult other than success.
type status int32

var statusTexts = map[status]string{
	statusOutOfHostMemory:      "out of host memory",
	statusOutOfDeviceMemory:    "out of device memory",
	statusInitializationFailed: "initialisation failed",
	statusDeviceLost:           "the device was lost, by a kernel that faulted or outlasted the system's watchdog: restart the program",
	statusLayerNotPresent:      "a layer is not installed",
	statusIncompatibleDriver:   "there is no driver",
	statusTooManyObjects:       "too many objects",
}

func (s status) Error() string {
	return fmt.Sprintf("%s (error %d)", cmp.Or(statusTexts[s], "the driver failed"), int32(s))
}

func (s status) Is(target error) bool {
	return target == gpudevice.ErrOutOfMemory && s == statusOutOfDeviceMemory
}

// enumerate calls a function twice: for the number of its results, then to fill in that many copies of blank.
func enumerate[T any](blank T, call func(count *uint32, results *T) error) ([]T, error) {
	var count uint32
	if err := call(&count, nil); err != nil || count == 0 {
		return nil, err
	}
	results := make([]T, count)
	for i := range results {
		results[i] = blank
	}
	err := call(&count, &results[0])
	return results[:count], err
}

func cString(text string) *byte { return &append([]byte(text), 0)[0] }

func cStrings(texts ...string) (count uint32, first **byte) {
	pointers := make([]*byte, len(texts))
	for i, text := range texts {
		pointers[i] = cString(text)
	}
	return uint32(len(texts)), unsafe.SliceData(pointers)
}
