package loop

import (
	"fmt"

	"github.com/trivet/trivet/ndarray"
)

// Intrinsic is an operation of the machine that has no form in scalar arithmetic. N is its statement's constant.
// A place is an offset in bytes into shared memory.
type Intrinsic uint8

// The intrinsics.
const (
	_ Intrinsic = iota

	TaskIndex // the number of a CPU kernel's task

	// Dot yields the vector Args[0] plus, in each lane, the products of the four bytes of Args[1] and of Args[2].
	Dot

	// AMX. Pattern has the numbers of tile registers.

	TileConfigure // for sums in tiles 0 to 3, A in 4 and 5, and B in 6 and 7; Pattern has the words along K
	TileRelease
	TileZero
	TileLoad   // from an address, with the bytes between rows
	TileStream // the same, for data that need not stay in the first cache
	TileStore  // the reverse
	TileDot    // Pattern has the instruction's place in the target's list, then the sums, A and B

	// Every GPU has these.

	ThreadIndex
	BlockIndex
	Barrier
	ShuffleXor   // the word of the lane whose number differs by the bits N
	UnpackHalf   // float16 number N of a word
	PackFloat16  // two float32 as one word
	PackBFloat16 // the same
	FastExp2
	FastInverse
	// MMA adds a wave's matrix product to the variables that Args begins with. Words of A and B follow; Pattern has the
	// three counts, and N is the instruction's place in the target's list.
	MMA

	// Vulkan's cooperative matrices. Pattern has their numbers, which count apart for A, B and the sums. A load or a store
	// takes the place of a matrix in shared Memory, with N bytes from one row to the next.

	WaveBarrier // Barrier, for one wave
	MatrixZero
	MatrixLoadA
	MatrixLoadB    // with a row for each column of the product
	MatrixMultiply // the sums, A and B
	MatrixStore

	// NVIDIA's arithmetic on bytes.

	Dot4         // the third operand plus the products of two words' bytes. Bit 0 of N says that the first's are signed, and bit 1 the second's
	AndOr        // a&b | c in one instruction, which ptxas does not find if both are constants
	PackBytes    // four float32, rounded and saturated, as one word: signed if N is 1. NaN becomes 0
	PackFloat8   // four float32 as one word in the format N, saturated. NaN loses its sign
	UnpackFloat8 // the low byte of a word, in the format N

	// NVIDIA's cp.async, from sm_80.

	CopyAsync       // 16 bytes from an address to a place, or zeros unless a condition holds
	CopyAsyncCommit // ends a group
	CopyAsyncWait   // for all but the last N groups

	// The rest are Hopper's. Its programmatic dependent launch:

	GridDependencyWait // until the previous kernel has ended
	LaunchDependents   // lets the next kernel start

	// WarpIndex and Elect tell the toolchain that a branch takes whole warps, or one thread, which it then need not check.

	WarpIndex
	Elect // true in one lane

	MbarrierInit     // at a place, for N arrivals
	MbarrierArrive   // with no bytes
	MbarrierExpectTx // arrives, and makes the mbarrier wait for N bytes too
	MbarrierWait     // until its phase with the given parity has ended
	FenceProxyAsync  // shows stores to shared memory to TMA and wgmma

	PrefetchTensorMap
	TMABulk   // N bytes: address, place, mbarrier
	TMATile   // place, mbarrier, four coordinates
	TMAIm2col // the same, and the two offsets of a tap

	WGMMAFence
	WGMMACommit
	WGMMAWait // for all but the last N groups
	// WGMMA is MMA for four warps and 64 rows. A and B are the places of swizzled tiles, and Pattern is a GroupProduct.
	WGMMA
	FenceOperand // keeps uses of a variable from moving before this point

	NamedBarrier // waits at the barrier with the given number, until N threads have reached it
	NamedArrive  // reaches it, and goes on

	// A warpgroup's threads keep only N registers each, or wait until they can have so many.
	LowerRegisters
	RaiseRegisters

	ClusterArrive // publishing earlier stores, if N is not 0
	ClusterWait
	StoreRemote // at a place in block N of the cluster: four float32
)

// GroupProduct is the form of a WGMMA.
type GroupProduct struct {
	Start         int  // how many bytes into A's rows the terms start
	IsBTransposed bool // in squares of 64 halves
	Replaces      bool // the sums, and does not add to them
	WordsOfA      int  // that take the place of A's place
}

// Pattern returns the statement's.
func (g GroupProduct) Pattern() []int {
	number := map[bool]int{true: 1}
	return []int{g.Start, number[g.IsBTransposed], number[g.Replaces], g.WordsOfA}
}

// GroupProductOf is the reverse of Pattern.
func GroupProductOf(s *Stmt) GroupProduct {
	return GroupProduct{s.Pattern[0], s.Pattern[1] == 1, s.Pattern[2] == 1, s.Pattern[3]}
}

// signature is what an intrinsic takes and gives. Each operand is a scalar.
type signature struct {
	// name is the intrinsic's in printed IR and in generated source: PTX's, where it has one.
	name   string
	result ndarray.DType
	args   []class
	// open says that the number and the classes of the operands depend on the instruction.
	open   bool
	memory memoryUse
}

// class is a set of types that an operand may have.
type class uint8

const (
	index class = iota // int32 or int64
	word               // uint32
	float              // float32
	truth
	sum // float32 or int32
)

func (c class) String() string {
	return [...]string{"an index", "a word", "a float32", "a bool", "a sum"}[c]
}

func (c class) has(t ndarray.DType) bool {
	usual := [...]ndarray.DType{ndarray.Int32, ndarray.Uint32, ndarray.Float32, ndarray.Bool, ndarray.Float32}[c]
	return t == usual || c == index && t == ndarray.Int64 || c == sum && t == ndarray.Int32
}

// memoryUse says what an intrinsic's Memory is.
type memoryUse uint8

const (
	noMemory  memoryUse = iota
	address             // with the offset Args[0]
	tensorMap           // a parameter
)

var signatures = [...]signature{
	TaskIndex: {name: "task", result: ndarray.Int64},

	Dot: {name: "dot", open: true},

	TileConfigure: {name: "tile_configure"},
	TileRelease:   {name: "tile_release"},
	TileZero:      {name: "tile_zero"},
	TileLoad:      {name: "tile_load", args: []class{index, index}, memory: address},
	TileStream:    {name: "tile_stream", args: []class{index, index}, memory: address},
	TileStore:     {name: "tile_store", args: []class{index, index}, memory: address},
	TileDot:       {name: "tile_dot"},

	ThreadIndex:  {name: "thread_idx", result: ndarray.Int32},
	BlockIndex:   {name: "block_idx", result: ndarray.Int32},
	Barrier:      {name: "barrier"},
	ShuffleXor:   {name: "shfl_xor", result: ndarray.Uint32, args: []class{word}},
	UnpackHalf:   {name: "unpack_f16", result: ndarray.Float32, args: []class{word}},
	PackFloat16:  {name: "pack_f16x2", result: ndarray.Uint32, args: []class{float, float}},
	PackBFloat16: {name: "pack_bf16x2", result: ndarray.Uint32, args: []class{float, float}},
	FastExp2:     {name: "ex2_approx", result: ndarray.Float32, args: []class{float}},
	FastInverse:  {name: "rcp_approx", result: ndarray.Float32, args: []class{float}},
	MMA:          {name: "mma", open: true},

	WaveBarrier:    {name: "wave_barrier"},
	MatrixZero:     {name: "matrix_zero"},
	MatrixLoadA:    {name: "matrix_load_a", args: []class{index}, memory: address},
	MatrixLoadB:    {name: "matrix_load_b", args: []class{index}, memory: address},
	MatrixMultiply: {name: "matrix_mul_add"},
	MatrixStore:    {name: "matrix_store", args: []class{index}, memory: address},

	Dot4:         {name: "dp4a", result: ndarray.Int32, args: []class{word, word, sum}},
	AndOr:        {name: "and_or", result: ndarray.Uint32, args: []class{word, word, word}},
	PackBytes:    {name: "pack_bytes", result: ndarray.Uint32, args: []class{float, float, float, float}},
	PackFloat8:   {name: "pack_f8x4", result: ndarray.Uint32, args: []class{float, float, float, float}},
	UnpackFloat8: {name: "unpack_f8", result: ndarray.Float32, args: []class{word}},

	CopyAsync:       {name: "cp_async", args: []class{index, index, truth}, memory: address},
	CopyAsyncCommit: {name: "cp_async_commit_group"},
	CopyAsyncWait:   {name: "cp_async_wait_group"},

	GridDependencyWait: {name: "griddepcontrol_wait"},
	LaunchDependents:   {name: "griddepcontrol_launch_dependents"},
	WarpIndex:          {name: "warp_idx", result: ndarray.Int32},
	Elect:              {name: "elect_sync", result: ndarray.Bool},

	MbarrierInit:     {name: "mbarrier_init", args: []class{index}},
	MbarrierArrive:   {name: "mbarrier_arrive", args: []class{index}},
	MbarrierExpectTx: {name: "mbarrier_expect_tx", args: []class{index}},
	MbarrierWait:     {name: "mbarrier_wait", args: []class{index, index}},
	FenceProxyAsync:  {name: "fence_proxy_async"},

	PrefetchTensorMap: {name: "prefetch_tensormap", memory: tensorMap},
	TMABulk:           {name: "cp_async_bulk", args: []class{index, index, index}, memory: address},
	TMATile:           {name: "cp_async_bulk_tensor", args: []class{index, index, index, index, index, index}, memory: tensorMap},
	TMAIm2col:         {name: "cp_async_bulk_tensor_im2col", args: []class{index, index, index, index, index, index, index, index}, memory: tensorMap},

	WGMMAFence:   {name: "wgmma_fence"},
	WGMMACommit:  {name: "wgmma_commit_group"},
	WGMMAWait:    {name: "wgmma_wait_group"},
	WGMMA:        {name: "wgmma", open: true},
	FenceOperand: {name: "fence_operand", args: []class{sum}},

	NamedBarrier:   {name: "bar_sync", args: []class{index}},
	NamedArrive:    {name: "bar_arrive", args: []class{index}},
	LowerRegisters: {name: "setmaxnreg_dec"},
	RaiseRegisters: {name: "setmaxnreg_inc"},

	ClusterArrive: {name: "cluster_arrive"},
	ClusterWait:   {name: "cluster_wait"},
	StoreRemote:   {name: "st_shared_cluster", args: []class{index, float, float, float, float}},
}

func (i Intrinsic) String() string { return signatures[i].name }

// TakesTensorMap reports whether the intrinsic's Memory is a tensor map, and not the base of an address.
func (i Intrinsic) TakesTensorMap() bool { return signatures[i].memory == tensorMap }

// check reports how a call departs from the signature.
func (sig signature) check(s *Stmt) error {
	result := ndarray.DType(0)
	if s.Dst != nil {
		result = s.Dst.Type
	}
	switch {
	case sig.name == "":
		return fmt.Errorf("there is no intrinsic %d", s.Intrinsic)
	case (s.Memory != nil) != (sig.memory != noMemory):
		return fmt.Errorf("%s has the wrong number of memories", sig.name)
	case sig.open:
		return nil
	case result != sig.result:
		return fmt.Errorf("%s does not yield %v", sig.name, result)
	case len(s.Args) != len(sig.args):
		return fmt.Errorf("%s takes %d operands, not %d", sig.name, len(sig.args), len(s.Args))
	}
	for i, arg := range s.Args {
		if !sig.args[i].has(arg.Type) || arg.Lanes != 1 {
			return fmt.Errorf("operand %d of %s is %s, want %v", i, sig.name, typeName(arg), sig.args[i])
		}
	}
	return nil
}
