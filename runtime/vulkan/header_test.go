package vulkan

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/internal/testing/testenv"
)

var structures = []any{
	applicationInfo{},
	instanceCreateInfo{},
	debugUtilsMessengerCreateInfoEXT{},
	debugUtilsMessengerCallbackDataEXT{},
	extensionProperties{},
	queueFamilyProperties{},
	physicalDeviceLimits{},
	physicalDeviceProperties{},
	physicalDeviceProperties2{},
	physicalDeviceVulkan11Properties{},
	physicalDeviceVulkan12Properties{},
	physicalDeviceVulkan13Properties{},
	physicalDeviceFeatures{},
	physicalDeviceFeatures2{},
	physicalDeviceVulkan11Features{},
	physicalDeviceVulkan12Features{},
	physicalDeviceVulkan13Features{},
	physicalDeviceCooperativeMatrixFeaturesKHR{},
	physicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR{},
	cooperativeMatrixPropertiesKHR{},
	memoryType{},
	memoryHeap{},
	physicalDeviceMemoryProperties{},
	deviceQueueCreateInfo{},
	deviceCreateInfo{},
	bufferCreateInfo{},
	memoryRequirements{},
	memoryAllocateFlagsInfo{},
	memoryAllocateInfo{},
	bufferDeviceAddressInfo{},
	bufferCopy{},
	memoryBarrier{},
	shaderModuleCreateInfo{},
	descriptorSetLayoutBinding{},
	descriptorSetLayoutCreateInfo{},
	pushConstantRange{},
	pipelineLayoutCreateInfo{},
	pipelineShaderStageRequiredSubgroupSizeCreateInfo{},
	pipelineShaderStageCreateInfo{},
	computePipelineCreateInfo{},
	descriptorPoolSize{},
	descriptorPoolCreateInfo{},
	descriptorSetAllocateInfo{},
	descriptorBufferInfo{},
	writeDescriptorSet{},
	commandPoolCreateInfo{},
	commandBufferAllocateInfo{},
	commandBufferBeginInfo{},
	semaphoreTypeCreateInfo{},
	semaphoreCreateInfo{},
	timelineSemaphoreSubmitInfo{},
	submitInfo{},
	semaphoreWaitInfo{},
	queryPoolCreateInfo{},
}

func checkHeader(t *testing.T, values map[string]uintptr) {
	const header = "vulkan/vulkan_core.h"
	folder := filepath.Join(cmp.Or(os.Getenv("VULKAN_SDK"), "/usr"), "include")
	if text, _ := os.ReadFile(filepath.Join(folder, header)); !strings.Contains(string(text), matrixExtension) {
		testenv.Missing(t, "needs %s of 1.3.255 or later: set VULKAN_SDK to where conda-forge's libvulkan-headers is installed", header)
	}
	gputest.CheckHeader(t, header, []string{"-I" + folder}, values)
}

func declarations(t *testing.T, file, pattern string) [][]string {
	source, err := os.ReadFile(file)
	require.NoError(t, err)
	return regexp.MustCompile(pattern).FindAllStringSubmatch(string(source), -1)
}

func TestConstantsAreKhronos(t *testing.T) {
	values := map[string]uintptr{}
	for _, parts := range declarations(t, "constants.go", `= (\S+) +// (VK_\w+)`) {
		value, err := strconv.ParseInt(parts[1], 0, 64)
		require.NoError(t, err)
		values["(uint32_t)"+parts[2]] = uintptr(uint32(value))
	}
	require.Len(t, values, len(declarations(t, "constants.go", `=`)))
	checkHeader(t, values)
}

func TestStructuresAreKhronos(t *testing.T) {
	require.Len(t, structures, len(declarations(t, "structures.go", `struct {`)))
	values := map[string]uintptr{}
	var properties physicalDeviceVulkan12Properties
	for _, mode := range floatModes {
		values["offsetof(VkPhysicalDeviceVulkan12Properties, "+mode.name+"Float16)"] =
			unsafe.Offsetof(properties.floatControls) + uintptr(mode.row)*unsafe.Sizeof(properties.floatControls[0])
	}
	for _, structure := range structures {
		ours := reflect.TypeOf(structure)
		name := "Vk" + strings.ToUpper(ours.Name()[:1]) + ours.Name()[1:]
		values["sizeof("+name+")"] = ours.Size()
		for field := range ours.Fields() {
			if field.Name == "_" {
				continue
			}
			member := cmp.Or(field.Tag.Get("vk"), field.Name)
			values[fmt.Sprintf("offsetof(%s, %s)", name, member)] = field.Offset
			if member == field.Name || field.Type.Kind() != reflect.Array { // a renamed array spans several members
				values[fmt.Sprintf("sizeof(((%s *)0)->%s)", name, member)] = field.Type.Size()
			}
		}
	}
	checkHeader(t, values)
}
