// Package loop is the IR of one kernel: loops, explicit vectors and memory, with one operation a statement.
// Schedules write it through a Builder, which turns tensor expressions into statements; an encoder, such as package emit, makes code of it.
package loop

import (
	"cmp"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Kernel is one function of generated code, and how to launch it.
type Kernel struct {
	Family string // begins the kernel's symbol
	Params []Param
	Body   []*Stmt
	Grid   [3]*ir.Expr // blocks; on the CPU Grid[0] counts tasks. nil means 1
	Block  [3]int
	Local  *ir.Expr // bytes of Shared memory; nil means none
	When   *ir.Expr // a condition on sizes, without which the launch is skipped; nil means always
	// Absorbed lists the tensors that the kernel computes on its way, and never stores.
	Absorbed []*ir.Tensor
	// Overwrites is a tensor that the kernel is the last to read, and finds in the memory that it writes.
	Overwrites *ir.Tensor
	// Variant says that it does all of a tensor's arithmetic, at the sizes of When.
	Variant bool
	// Template, if set, is a kernel with the same code.
	Template *Kernel

	// The rest is for GPUs.
	Brief   bool // it is over about as soon as it has started, and its threads work alone
	Overlap bool // as in program.Step
	// LoadsEarly says that it starts to load constants before the previous kernel has ended. ptxas would put that off,
	// if it knew that they never change.
	LoadsEarly bool
	Cluster    int // blocks that share their shared memory, if more than one
	Resident   int // blocks that must fit on a compute unit at once, if more than one
}

// OnlyWhen adds a condition to When.
func (k *Kernel) OnlyWhen(cond *ir.Expr) { k.When = ir.And(cmp.Or(k.When, ir.Bool(true)), cond) }

// Retarget makes the kernel use the memory of one tensor in place of another's, of the same type and shape.
func (k *Kernel) Retarget(from, to *ir.Tensor) {
	for i := range k.Params {
		if k.Params[i].Tensor == from {
			k.Params[i].Tensor = to
		}
	}
}

// Param is a kernel's parameter. Exactly one of Tensor, Size, Fault and Status says what is passed.
type Param struct {
	Tensor *ir.Tensor // its address. The plan folds a constant, and gives scratch memory to one it does not know
	Size   *ir.Expr
	Fault  string // the code of the fault with this message
	Status bool   // the address of the status word

	Map *TensorMap // if set, a tensor map over Tensor is passed in place of its address

	Memory *Memory // for an address
	Value  *Value  // for a number
}

// TensorMap is a program.TensorMap, with its sizes still expressions.
type TensorMap struct {
	Offset        *ir.Expr // in bytes; nil means 0
	Dims, Strides []*ir.Expr
	Box, Steps    []int
	Swizzle       int
	Lower, Upper  []int
}

// Value is a scalar or a vector in registers. A float16 or bfloat16 value is its raw bits, and can only be loaded,
// stored, moved and cast to or from float32.
type Value struct {
	Type    ndarray.DType
	Lanes   int
	Const   *ir.Expr // set for a scalar literal
	Mutable bool
}

// Space says where memory is.
type Space uint8

// The memory spaces.
const (
	Global  Space = iota
	Shared        // a block's shared memory, or a CPU thread's local memory
	Private       // an array in registers or on the stack
)

// Memory is a pointer to elements.
type Memory struct {
	Type    ndarray.DType
	Space   Space
	Written bool // by this kernel
}

// Op is a statement's opcode.
type Op uint8

// The statements. A mask is an optional last argument: a bool, scalar or vector, outside which nothing is touched
// and a load yields 0.
const (
	Apply    Op = iota // Dst = Code(Args), with Args of Dst's lanes; a select's condition may be a scalar
	Splat              // Dst = Args[0] in every lane
	Iota               // Dst = 0, 1, 2...
	Pack               // Dst = one scalar of Args in each lane
	Extract            // Dst = Dst.Lanes lanes of Args[0], from lane N
	Shuffle            // Dst = the lanes Pattern of Args[0] followed by Args[1]
	Declare            // a mutable Dst, set to Args[0] if there is one
	Assign             // Dst = Args[0]
	Load               // Dst = consecutive elements of Memory at Args[0], or one for each lane of Args[0]; mask
	Store              // the reverse, of Args[1]; mask
	Prefetch           // the line of Memory at Args[0], which need not exist, into cache level N
	Allocate           // Memory = a Private array of N elements, or the Shared memory at byte Args[0]
	Point              // Memory = Sources[0] + Args[0], or Sources[1] unless Args[1]; its type may differ
	For                // Body with Dst from Args[0] up to Args[1], unrolled N times if N > 0
	If                 // Body if Args[0], otherwise Else
	Fault              // Memory[0] = Args[1] if any lane of Args[0] holds
	Call               // Dst = Intrinsic(Args), if it yields anything
	Invoke             // Dst = Callee(Args), which is the operation Code
)

// Stmt is one statement.
type Stmt struct {
	Op        Op
	Code      ir.Op
	Intrinsic Intrinsic
	Callee    *Function
	Dst       *Value
	Args      []*Value
	Memory    *Memory
	Sources   []*Memory
	N         int // for a load or a store, the elements to which its offset is known to be aligned
	Pattern   []int
	// Plain says that an operation meets none of its special cases: that a division's operands are not negative, that
	// a float cast to an integer is in range, or that the second operand of a minimum or maximum is not NaN.
	Plain bool

	Body, Else []*Stmt
}

// Mask returns the mask of a load or a store, or nil.
func (s *Stmt) Mask() *Value {
	operands := 1
	if s.Op == Store {
		operands = 2
	}
	if len(s.Args) > operands {
		return s.Args[operands]
	}
	return nil
}
