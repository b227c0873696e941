package launch

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
)

// Kind describes a kind of device, for the compiler, the runtime and the command.
type Kind struct {
	Device ndarray.DeviceKind
	// Runs is the kind whose targets it runs, which begin with that kind's name. Only an emulator's is not its own.
	Runs    ndarray.DeviceKind
	Example string // a common target, for messages
	// Processors is how the names of its processors begin, if they have a form of their own.
	Processors string
	Package    string // under runtime; importing it registers the driver
}

// Kinds lists every kind. GPUs are in the order in which they are preferred.
var Kinds = []Kind{
	{ndarray.CPU, ndarray.CPU, "cpu", "", "cpu"},
	{ndarray.ROCm, ndarray.ROCm, "rocm:gfx942", "gfx", "rocm"},
	{ndarray.CUDA, ndarray.CUDA, "cuda:sm_90", "sm_", "cuda"},
	{ndarray.Vulkan, ndarray.Vulkan, "vulkan", "", "vulkan"},
	{ndarray.ROCmEmulator, ndarray.ROCm, "rocm:gfx942", "gfx", "rocm/emulator"},
}

// KindOf returns the description of a kind. One that is not listed runs nothing but its own name.
func KindOf(device ndarray.DeviceKind) Kind {
	if at := slices.IndexFunc(Kinds, func(k Kind) bool { return k.Device == device }); at >= 0 {
		return Kinds[at]
	}
	return Kind{Device: device, Runs: device, Example: device.String(), Package: device.String()}
}

// Hardware returns the kinds that have targets of their own.
func Hardware() []Kind {
	return slices.DeleteFunc(slices.Clone(Kinds), func(k Kind) bool { return k.Runs != k.Device })
}

// GPUs returns the kinds that are chosen, if present, when no device is named.
func GPUs() []Kind {
	return slices.DeleteFunc(Hardware(), func(k Kind) bool { return k.Device == ndarray.CPU })
}
