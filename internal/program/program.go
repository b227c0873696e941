// Package program defines a plan: the data that the compiler writes and the host module runs.
// It is stored in module files, so a field's meaning never changes.
package program

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
)

// Plan holds every function of a module for one target.
type Plan struct {
	Target    string // such as "cpu:avx512", "cpu:portable", "rocm:gfx942", "cuda:sm_90" or "vulkan:wave32"
	Functions []Function
}

// FormatVersion returns the lowest version of the module format that can hold the plan.
func (p *Plan) FormatVersion() uint32 {
	for _, f := range p.Functions {
		if f.Flow != nil || f.Seeded || slices.ContainsFunc(f.Sizes, func(op SizeOp) bool { return op.Code.isFloat() }) {
			return 2
		}
	}
	return 1
}

// Function is called with its inputs, then its outputs: compact row-major arrays.
type Function struct {
	Name    string
	Symbols []Symbol
	Sizes   []SizeOp
	Inputs  []Param
	Outputs []Param
	Guards  []Guard
	Scratch []Scratch
	Steps   []Step
	// Faults[i] is the error of a run in which a kernel wrote i+1 to the status word.
	Faults []string
	Flow   *Flow // nil unless it has branches, loops or sizes from data
	// Seeded says that the last input is the run's seed, a uint64, which the runtime supplies. It needs format version 2.
	Seeded   bool
	Metadata []Property // by key
	Updates  []Update
	// Forms are other ways to run the function over the same constants, by name. They have no flow, and no forms of their own.
	// A reader that skips them, or Updates, still runs the function, so they need no version of the format.
	Forms []Function
}

// Update lets an output be the very array of an input, of the same type and shape. The step Copy is the first to write the
// one and the last to read the other. It only copies, and is then left out.
type Update struct{ Output, Input, Copy int }

// Property is a text that travels with a function, and changes nothing in its runs.
type Property struct{ Key, Value string }

// CallerInputs returns the inputs that a caller gives.
func (f *Function) CallerInputs() []Param {
	if f.Seeded {
		return f.Inputs[:len(f.Inputs)-1]
	}
	return f.Inputs
}

// Symbol is a size that is a whole dimension of at least one input, or else that a flow sets.
type Symbol struct {
	Name     string
	Typical  int64
	FromData bool
}

// Param is an input or an output.
type Param struct {
	Name  string
	DType ndarray.DType
	Shape []Size
}

// Guard refuses a call unless Holds is not zero.
type Guard struct {
	Holds   Size
	Message string
}

// Scratch is a buffer that lives from step First to step Last, both included.
// It starts with any contents, and is aligned to Alignment.
type Scratch struct {
	Bytes       Size
	First, Last int
}

// Alignment holds for scratch buffers, constants and a CPU thread's local memory.
const Alignment = 256

// Step launches a kernel of an imported module, or calls an extern function.
type Step struct {
	Name   string // the kernel's symbol, or the extern's registry name
	Extern bool
	Args   []Arg
	// When skips the step for sizes that make it zero. So does a kernel's empty grid.
	When Size
	// Grid counts blocks on a GPU. On the CPU, Grid[0] counts independent tasks: each thread starts on a
	// contiguous share of them, in order, and then takes from the others' shares.
	Grid  [3]Size
	Block [3]int
	// Local is the bytes of dynamic shared memory for each block, or of local memory for each CPU thread.
	Local Size
	// Overlap lets an NVIDIA kernel start before the previous step ends; it waits for that step itself.
	Overlap bool

	// The rest describes the step in profiles.
	Sources []string // the tensors it computes
	Flops   Size
	Bytes   Size // read and written
}

// ArgKind says what a step's argument is.
type ArgKind uint8

// The kinds of argument. A kernel takes each in 8 bytes, except a tensor map in 128.
const (
	ArgInput     ArgKind = iota + 1 // the address of Inputs[Index]
	ArgOutput                       // the address of Outputs[Index]
	ArgScratch                      // the address of Scratch[Index]
	ArgConstant                     // the address of the plan's constant number Index
	ArgSize                         // the int64 value of Sizes[Index]
	ArgStatus                       // the address of the run's int32 status word, zero at the start
	ArgTensorMap                    // a CUDA tensor map made from Map
	ArgFloat                        // Float; externs only
	ArgString                       // Text; externs only
)

// Arg is one argument of a step.
type Arg struct {
	Kind  ArgKind
	Index int
	// An extern receives a buffer as an array of this type and shape.
	DType ndarray.DType
	Shape []Size
	Float float64
	Text  string
	Map   *TensorMap
}

// TensorMap is a recipe for cuTensorMapEncodeTiled or, when Lower is set, cuTensorMapEncodeIm2col.
// Axes are listed innermost first. Elements outside the tensor read as zero.
type TensorMap struct {
	Buffer  Arg
	Offset  Size // bytes from the buffer's start
	DType   ndarray.DType
	Dims    []Size
	Strides []Size // in bytes, for every axis but the first
	Box     []int  // for im2col: channels in a pixel, then pixels in a column
	Steps   []int  // element strides
	Swizzle int    // 0, 32, 64 or 128 bytes
	// Lower and Upper are the corners of the im2col pixel box.
	Lower, Upper []int
}
