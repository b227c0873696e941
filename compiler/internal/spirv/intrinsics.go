package spirv

import (
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/target"
)

// intrinsic returns zero if the call yields nothing.
func (k *kernel) intrinsic(s *loop.Stmt, args []id) id {
	switch s.Intrinsic {
	case loop.ThreadIndex:
		return k.threadNumber
	case loop.BlockIndex:
		return k.blockNumber
	case loop.Barrier:
		k.barrier(scopeWorkgroup)
	case loop.WaveBarrier:
		k.barrier(scopeSubgroup)
	case loop.ShuffleXor:
		k.need(capabilityGroupNonUniform, capabilityGroupNonUniformShuffle)
		return k.op(opGroupNonUniformShuffleXor, word, k.word(scopeSubgroup), args[0], k.word(s.N))
	case loop.UnpackHalf:
		return k.unpackFloat16(args[0], s.N)
	case loop.PackFloat16:
		return k.packFloat16(args[0], args[1])
	case loop.PackBFloat16:
		return k.op(opBitwiseOr, word, k.toBFloat16(args[0]), k.op(opShiftLeftLogical, word, k.toBFloat16(args[1]), k.word(halfBits)))
	case loop.FastExp2:
		return k.function(glslExp2, single, args[0])
	case loop.FastInverse:
		return k.op(opFDiv, single, k.number(1), args[0])
	case loop.MatrixZero, loop.MatrixLoadA, loop.MatrixLoadB, loop.MatrixMultiply, loop.MatrixStore:
		matrixUnit{k, &k.gpu.Matrix[0]}.do(s, args)
	default:
		panic("spirv: Vulkan has no intrinsic " + s.Intrinsic.String())
	}
	return 0
}

func (k *kernel) barrier(scope int) {
	const semantics = semanticsAcquireRelease | semanticsWorkgroupMemory | semanticsMakeAvailable | semanticsMakeVisible
	k.code.add(opControlBarrier, k.word(scope), k.word(scope), k.word(semantics))
}

// matrixRegister is one of a wave's cooperative matrices.
type matrixRegister struct{ use, number int }

// matrixUnit encodes the intrinsics of cooperative matrices, whose operands are float16 and whose sums are float32.
type matrixUnit struct {
	*kernel
	shape *target.Matrix
}

func (u matrixUnit) do(s *loop.Stmt, args []id) {
	u.need(capabilityCooperativeMatrixKHR)
	switch s.Intrinsic {
	case loop.MatrixZero:
		u.set(matrixAccumulator, s.Pattern[0], u.declare(opConstantComposite, u.typeOf(matrixAccumulator), u.number(0)))
	case loop.MatrixLoadA:
		u.loadOperand(s, args[0], matrixA, rowMajor)
	case loop.MatrixLoadB:
		u.loadOperand(s, args[0], matrixB, columnMajor)
	case loop.MatrixMultiply:
		sums, a, b := u.get(matrixAccumulator, s.Pattern[0]), u.get(matrixA, s.Pattern[1]), u.get(matrixB, s.Pattern[2])
		u.set(matrixAccumulator, s.Pattern[0], u.emit(opCooperativeMatrixMulAddKHR, u.typeOf(matrixAccumulator), a, b, sums))
	default:
		corner, stride := u.locate(s, args[0])
		u.code.add(opCooperativeMatrixStoreKHR, corner, u.get(matrixAccumulator, s.Pattern[0]), u.word(rowMajor), stride, accessNonPrivatePointer)
	}
}

func (u matrixUnit) typeOf(use int) id {
	element, rows, columns := u.float(halfBits), u.shape.M, u.shape.K
	switch use {
	case matrixB:
		rows, columns = u.shape.K, u.shape.N
	case matrixAccumulator:
		element, columns = u.scalar(single), u.shape.N
	}
	return u.declare(opTypeCooperativeMatrixKHR, 0, element, u.word(scopeSubgroup), u.word(rows), u.word(columns), u.word(use))
}

func (u matrixUnit) register(use, number int) id {
	r := matrixRegister{use, number}
	if u.matrices[r] == 0 {
		u.matrices[r] = u.variable(storageFunction, u.typeOf(use))
	}
	return u.matrices[r]
}

func (u matrixUnit) get(use, number int) id {
	return u.emit(opLoad, u.typeOf(use), u.register(use, number))
}

func (u matrixUnit) set(use, number int, matrix id) {
	u.code.add(opStore, u.register(use, number), matrix)
}

// locate returns the group of shared words at a place, and the groups from one row to the next.
func (u matrixUnit) locate(s *loop.Stmt, place id) (corner, stride id) {
	groupBytes := widestGroup * word.Size()
	index := u.op(opUDiv, word, u.cast(s.Args[0].Type, word, place), u.word(groupBytes))
	group := u.pointer(storageWorkgroup, u.vector(u.scalar(word), widestGroup))
	return u.emit(opAccessChain, group, u.memories[s.Memory].base, index), u.word(s.N / groupBytes)
}

func (u matrixUnit) loadOperand(s *loop.Stmt, place id, use, order int) {
	corner, stride := u.locate(s, place)
	u.set(use, s.Pattern[0], u.emit(opCooperativeMatrixLoadKHR, u.typeOf(use), corner, u.word(order), stride, accessNonPrivatePointer))
}
