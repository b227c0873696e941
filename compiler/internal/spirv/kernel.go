package spirv

import (
	"fmt"
	"slices"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/vkabi"
	"github.com/trivet/trivet/ndarray"
)

// kernel translates one kernel's statements. A vector is a list of scalars, and is whole only in a load or a store.
type kernel struct {
	*module
	gpu       *target.GPU
	source    *loop.Kernel
	values    map[*loop.Value][]id
	variables map[*loop.Value][]id // the addresses of mutable values
	memories  map[*loop.Memory]memory
	matrices  map[matrixRegister]id
	factors   map[id][2]id // of each product of floats

	threadNumber, blockNumber id
	// hiddenZero is a word of zero that the driver takes for any word, and fuses says whether its Fma rounds only once.
	hiddenZero, fuses id
	dividesLongs      bool
}

func encode(gpu *target.GPU, source *loop.Kernel) (named func(string) []uint32) {
	k := &kernel{
		module: newModule(), gpu: gpu, source: source,
		values: map[*loop.Value][]id{}, variables: map[*loop.Value][]id{}, memories: map[*loop.Memory]memory{},
		matrices: map[matrixRegister]id{}, factors: map[id][2]id{}, dividesLongs: dividesLongs(source.Body),
	}
	blocks := k.takeArguments()
	k.locateThread()
	k.probeFma()
	k.allocateShared()
	k.branch(k.test(opULessThan, k.blockNumber, blocks), func() { k.statements(source.Body) }, nil)
	return k.finish(source.Block[0])
}

// takeArguments reads the push constants, and returns the number of blocks.
func (k *kernel) takeArguments() (blocks id) {
	const long = ndarray.Uint64
	hasTable := len(k.source.Params) > vkabi.MaxPushed
	words := k.array(k.scalar(long), vkabi.PushedWords(len(k.source.Params)))
	block := k.declare(opTypeStruct, 0, words)
	k.decorations.add(opDecorate, words, decorationArrayStride, uint32(long.Size()))
	k.decorations.add(opDecorate, block, decorationBlock)
	k.decorations.add(opMemberDecorate, block, 0, decorationOffset, 0)
	constants := k.variable(storagePushConstant, block)
	pushed := func(i int) id {
		return k.op(opLoad, long, k.emit(opAccessChain, k.pointer(storagePushConstant, k.scalar(long)), constants, k.word(0), k.word(i)))
	}

	for i, param := range k.source.Params {
		var argument id
		if hasTable {
			argument = k.loadGlobal(k.op(opIAdd, long, pushed(1), k.constant(long, uint64(i*long.Size()))), long, 1)
		} else {
			argument = pushed(1 + i)
		}
		if param.Memory != nil {
			k.memories[param.Memory] = memory{base: argument}
		} else {
			k.values[param.Value] = []id{k.cast(ndarray.Int64, param.Value.Type, argument)}
		}
	}
	header := pushed(0)
	k.hiddenZero = k.op(opUConvert, word, k.op(opShiftRightLogical, long, header, k.word(32)))
	return k.op(opUConvert, word, header)
}

func (k *kernel) locateThread() {
	const widestSubgroup = 64
	mulAdd := func(a, b, c id) id { return k.op(opIAdd, word, k.op(opIMul, word, a, b), c) }
	group := k.builtIn(builtInWorkgroupID, 3)
	k.blockNumber = mulAdd(group[1], k.builtIn(builtInNumWorkgroups, 3)[0], group[0])

	// Vulkan does not promise that neighbouring invocations share a subgroup, so where all are full, they give the number.
	threads, isExact := k.source.Block[0], len(k.gpu.Matrix) > 0
	if threads%widestSubgroup != 0 && (!isExact || threads%k.gpu.Wave != 0) {
		k.threadNumber = k.builtIn(builtInLocalInvocationIndex, 1)[0]
		return
	}
	k.need(capabilityGroupNonUniform)
	size := k.word(k.gpu.Wave)
	if !isExact {
		size = k.builtIn(builtInSubgroupSize, 1)[0]
	}
	k.threadNumber = mulAdd(k.builtIn(builtInSubgroupID, 1)[0], size, k.builtIn(builtInSubgroupLocalInvocationID, 1)[0])
}

// lanes returns what a value is now.
func (k *kernel) lanes(v *loop.Value) []id {
	if v.Const != nil {
		return []id{k.literal(v.Const)}
	}
	if addresses := k.variables[v]; addresses != nil {
		return ir.Map(addresses, func(address id) id { return k.op(opLoad, v.Type, address) })
	}
	return k.values[v]
}

func (k *kernel) value(v *loop.Value) id { return k.lanes(v)[0] }

func (k *kernel) statements(body []*loop.Stmt) {
	for _, s := range body {
		if result := k.statement(s); result != nil {
			k.values[s.Dst] = result
		}
	}
}

// statement returns the lanes of what s yields, if anything.
func (k *kernel) statement(s *loop.Stmt) []id {
	switch s.Op {
	case loop.Apply:
		args := ir.Map(s.Args, k.lanes)
		return eachLane(s.Dst, func(l int) id { return k.apply(s, ir.Map(args, func(arg []id) id { return arg[l%len(arg)] })) })
	case loop.Splat:
		return slices.Repeat(k.lanes(s.Args[0]), s.Dst.Lanes)
	case loop.Iota:
		return eachLane(s.Dst, func(l int) id { return k.literal(ir.Number(s.Dst.Type, int64(l))) })
	case loop.Pack:
		return ir.Map(s.Args, k.value)
	case loop.Extract:
		return k.lanes(s.Args[0])[s.N:][:s.Dst.Lanes]
	case loop.Shuffle:
		both := slices.Concat(ir.Map(s.Args, k.lanes)...)
		return ir.Map(s.Pattern, func(lane int) id { return both[lane] })
	case loop.Declare:
		k.variables[s.Dst] = eachLane(s.Dst, func(int) id { return k.variable(storageFunction, k.scalar(s.Dst.Type)) })
		k.assign(s)
	case loop.Assign:
		k.assign(s)
	case loop.Load:
		return k.load(s)
	case loop.Store:
		k.store(s)
	case loop.Prefetch:
	case loop.Allocate:
		if s.Memory.Space == loop.Private {
			k.memories[s.Memory] = memory{base: k.variable(storageFunction, k.array(k.scalar(s.Memory.Type), max(s.N, 1))), group: 1}
		}
	case loop.For:
		k.loop(s)
	case loop.If:
		k.conditional(s)
	case loop.Fault:
		for _, failed := range k.lanes(s.Args[0]) {
			k.branch(failed, func() {
				k.storeGlobal(k.memories[s.Memory].base, ndarray.Int32, []id{k.cast(s.Args[1].Type, ndarray.Int32, k.value(s.Args[1]))})
			}, nil)
		}
	case loop.Call:
		if result := k.intrinsic(s, ir.Map(s.Args, k.value)); result != 0 {
			return []id{result}
		}
	default:
		panic(fmt.Sprint("spirv: no GPU has the statement ", s.Op))
	}
	return nil
}

func eachLane(v *loop.Value, f func(lane int) id) []id {
	lanes := make([]id, v.Lanes)
	for l := range lanes {
		lanes[l] = f(l)
	}
	return lanes
}

func (k *kernel) assign(s *loop.Stmt) {
	for _, arg := range s.Args {
		for l, lane := range k.lanes(arg) {
			k.code.add(opStore, k.variables[s.Dst][l], lane)
		}
	}
}

func (k *kernel) conditional(s *loop.Stmt) {
	var otherwise func()
	if len(s.Else) > 0 {
		otherwise = func() { k.statements(s.Else) }
	}
	k.branch(k.value(s.Args[0]), func() { k.statements(s.Body) }, otherwise)
}

func (k *kernel) loop(s *loop.Stmt) {
	t, first, before := s.Dst.Type, k.value(s.Args[0]), k.block
	header, check, body, step, end, next := k.newID(), k.newID(), k.newID(), k.newID(), k.newID(), k.newID()
	k.code.add(opBranch, header)
	k.begin(header)
	index := k.op(opPhi, t, first, before, next, step)
	k.code.add(opLoopMerge, append([]id{end, step}, loopControl(s)...)...)
	k.code.add(opBranch, check)

	k.begin(check)
	k.code.add(opBranchConditional, k.test(opSLessThan, index, k.value(s.Args[1])), body, end)

	k.begin(body)
	k.values[s.Dst] = []id{index}
	k.statements(s.Body)
	k.code.add(opBranch, step)

	k.begin(step)
	k.code.add(opIAdd, k.scalar(t), next, index, k.constant(t, 1))
	k.code.add(opBranch, header)
	k.begin(end)
}

func loopControl(s *loop.Stmt) []uint32 {
	const shortLoop = 8 // NVIDIA ignores a request to unroll in part, so one of so few turns is unrolled whole
	first, end := s.Args[0].Const, s.Args[1].Const
	hasAtMost := func(turns int) bool { return first != nil && end != nil && end.Min-first.Min <= int64(turns) }
	switch {
	case s.N == 0:
		return []uint32{controlNone}
	case hasAtMost(s.N), s.N > 1 && hasAtMost(shortLoop):
		return []uint32{loopUnroll}
	case s.N == 1:
		return []uint32{loopDontUnroll}
	}
	return []uint32{loopPartialCount, uint32(s.N)}
}
