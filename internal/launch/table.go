// Package launch is the contract between the host module and devices. For each set of sizes, the host
// resolves each stretch of kernels to a list of launches, and the module that holds them makes it a Table.
package launch

import (
	"context"

	"github.com/trivet/trivet/ndarray"
)

// Library is a module node that holds kernels. The host calls it directly, so the node itself makes its
// Close wait for Table.Run, and later calls fail; Table.Close must still work after that.
type Library interface {
	HasKernel(name string) bool
	// Load makes the code ready on device, once, or says why it cannot run there.
	Load(device ndarray.Device) error
	// NewTable prepares launches, of which there is at least one and none has an empty grid. It may keep the slice.
	NewTable(device ndarray.Device, launches []Launch) (Table, error)
}

// Table runs its launches in order. One goroutine uses it at a time, though not always the same one.
type Table interface {
	// Run queues the launches on ndarray.StreamFrom(ctx, device), which on a GPU is never nil, and need not wait
	// for them. Bases is indexed by Arg.Base, is not kept, and is usually the same as in the last run.
	// The stream may differ from run to run; the last one has been synchronised.
	Run(ctx context.Context, bases []uintptr) error
	Close() error
}

// Launch is one kernel with every size known.
type Launch struct {
	Kernel  string
	Library Library // holds Kernel; nil means the one that makes the table. Only a GPU's tables mix libraries
	Args    []Arg
	Grid    [3]int64 // blocks on a GPU; on the CPU, Grid[0] tasks
	Block   [3]int
	Local   int64 // bytes of dynamic shared memory for a block, or of local memory for a CPU thread
	Overlap bool  // see program.Step
}

// Positions in a run's bases. Those of the function's inputs, then its outputs, follow.
const (
	BaseNone    = iota // always 0: for a size, or a constant's address
	BaseStatus         // the int32 status word
	BaseScratch        // the run's scratch memory
	BaseParams
)

// Arg is a kernel's argument: the 8 bytes of Resolve or, if Map is set, the 128 of a tensor map over that address.
type Arg struct {
	Base  int
	Value uint64
	Map   *TensorMap
}

// Resolve returns the argument's number or address in one run.
func (a Arg) Resolve(bases []uintptr) uint64 { return uint64(bases[a.Base]) + a.Value }

// TensorMap is a program.TensorMap with its sizes known.
type TensorMap struct {
	DType        ndarray.DType
	Dims         []int64
	Strides      []int64
	Box, Steps   []int
	Swizzle      int
	Lower, Upper []int
}

type threadsKey struct{}

// WithThreads returns a context whose runs on the CPU use at most n threads.
func WithThreads(ctx context.Context, n int) context.Context {
	return context.WithValue(ctx, threadsKey{}, n)
}

// Threads returns the limit that ctx carries, or 0.
func Threads(ctx context.Context) int {
	n, _ := ctx.Value(threadsKey{}).(int)
	return n
}

type noGraphsKey struct{}

// WithoutGraphs returns a context whose runs on a GPU launch their kernels one by one, and capture nothing.
func WithoutGraphs(ctx context.Context) context.Context {
	return context.WithValue(ctx, noGraphsKey{}, true)
}

// UsesGraphs reports whether runs with ctx may capture and replay graphs.
func UsesGraphs(ctx context.Context) bool { return ctx.Value(noGraphsKey{}) == nil }
