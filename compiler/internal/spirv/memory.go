package spirv

import (
	"cmp"
	"slices"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// memory is an address in global memory, or the variable of an array.
type memory struct {
	base id
	// group is how many of an array's elements make one of the variable's, which is a vector so that they move together.
	group int
}

// widestGroup is the most lanes that a vector can have.
const widestGroup = 4

func visit(body []*loop.Stmt, f func(*loop.Stmt)) {
	for _, s := range body {
		f(s)
		visit(s.Body, f)
		visit(s.Else, f)
	}
}

// allocateShared gives each shared array a variable, as SPIR-V has no casts of those. An array ends where the next begins.
func (k *kernel) allocateShared() {
	var arrays []*loop.Stmt
	isWide := map[*loop.Memory]bool{}
	visit(k.source.Body, func(s *loop.Stmt) {
		switch {
		case s.Op == loop.Allocate && s.Memory.Space == loop.Shared:
			arrays = append(arrays, s)
		case s.Op == loop.Call, s.Op == loop.Load && s.Dst.Lanes == widestGroup, s.Op == loop.Store && s.Args[1].Lanes == widestGroup:
			isWide[s.Memory] = true
		}
	})
	start := func(s *loop.Stmt) int { return int(s.Args[0].Const.Min) }
	slices.SortStableFunc(arrays, func(a, b *loop.Stmt) int { return cmp.Compare(start(a), start(b)) })
	for i, s := range arrays {
		end, group := int(k.source.Local.Max), 1
		if i+1 < len(arrays) {
			end = start(arrays[i+1])
		}
		if isWide[s.Memory] {
			group = widestGroup
		}
		groupBytes := group * s.Memory.Type.Size()
		length := max((end-start(s)+groupBytes-1)/groupBytes, 1)
		k.memories[s.Memory] = memory{k.variable(storageWorkgroup, k.array(k.vector(k.scalar(s.Memory.Type), group), length)), group}
	}
}

func (k *kernel) load(s *loop.Stmt) []id {
	t, lanes := s.Dst.Type, s.Dst.Lanes
	read := func() id {
		if s.Memory.Space == loop.Global {
			return k.loadGlobal(k.address(s), t, lanes)
		}
		return k.loadArray(s, t, lanes)
	}
	if s.Mask() == nil {
		return k.split(k.scalar(t), read(), lanes)
	}
	var value, reader id
	condition, before := k.value(s.Mask()), k.block
	k.branch(condition, func() { value, reader = read(), k.block }, nil)
	whole := k.vector(k.scalar(t), lanes)
	return k.split(k.scalar(t), k.emit(opPhi, whole, value, reader, k.declare(opConstantNull, whole), before), lanes)
}

func (k *kernel) store(s *loop.Stmt) {
	write := func() {
		if v := s.Args[1]; s.Memory.Space == loop.Global {
			k.storeGlobal(k.address(s), v.Type, k.lanes(v))
		} else {
			k.storeArray(s, v.Type, k.lanes(v))
		}
	}
	if s.Mask() == nil {
		write()
	} else {
		k.branch(k.value(s.Mask()), write, nil)
	}
}

// address returns where an access to global memory begins.
func (k *kernel) address(s *loop.Stmt) id {
	const long = ndarray.Int64
	offset := k.cast(s.Args[0].Type, long, k.value(s.Args[0]))
	return k.op(opIAdd, long, k.memories[s.Memory].base, k.op(opIMul, long, offset, k.constant(long, uint64(s.Memory.Type.Size()))))
}

// inBuffer returns the type that a value has in global memory, and a pointer to some lanes of that.
func (k *kernel) inBuffer(address id, t ndarray.DType, lanes int) (stored ndarray.DType, pointer id) {
	if t == ndarray.Bool {
		t = ndarray.Uint8
	}
	k.need(map[int][]uint32{1: {capabilityStorageBuffer8BitAccess}, 2: {capabilityStorageBuffer16BitAccess}}[t.Size()]...)
	return t, k.emit(opConvertUToPtr, k.pointer(storagePhysicalStorageBuffer, k.vector(k.scalar(t), lanes)), address)
}

func (k *kernel) loadGlobal(address id, t ndarray.DType, lanes int) id {
	stored, pointer := k.inBuffer(address, t, lanes)
	return k.cast(stored, t, k.emit(opLoad, k.vector(k.scalar(stored), lanes), pointer, accessAligned, uint32(lanes*t.Size())))
}

func (k *kernel) storeGlobal(address id, t ndarray.DType, lanes []id) {
	stored, pointer := k.inBuffer(address, t, len(lanes))
	value := k.join(k.scalar(stored), ir.Map(lanes, func(lane id) id { return k.cast(t, stored, lane) }))
	k.code.add(opStore, pointer, value, accessAligned, uint32(len(lanes)*t.Size()))
}

// arrayAccess is the pointers to the parts of an access, each of the same type, and the operands that it needs.
type arrayAccess struct {
	pointers []id
	part     id
	operands []uint32
}

// inArray reaches a whole group at once, and anything else lane by lane.
func (k *kernel) inArray(s *loop.Stmt, lanes int) (a arrayAccess) {
	const index = ndarray.Uint32
	m, storage := k.memories[s.Memory], uint32(storageFunction)
	if s.Memory.Space == loop.Shared {
		storage, a.operands = storageWorkgroup, []uint32{accessNonPrivatePointer}
	}
	first := k.cast(s.Args[0].Type, index, k.value(s.Args[0]))
	if lanes == m.group {
		a.part = k.vector(k.scalar(s.Memory.Type), lanes)
		a.pointers = []id{k.emit(opAccessChain, k.pointer(storage, a.part), m.base, k.op(opUDiv, index, first, k.word(lanes)))}
		return a
	}
	a.part = k.scalar(s.Memory.Type)
	for l := range lanes {
		path := []id{m.base, k.op(opIAdd, index, first, k.word(l))}
		if m.group > 1 {
			path = []id{m.base, k.op(opUDiv, index, path[1], k.word(m.group)), k.op(opUMod, index, path[1], k.word(m.group))}
		}
		a.pointers = append(a.pointers, k.emit(opAccessChain, k.pointer(storage, a.part), path...))
	}
	return a
}

func (k *kernel) loadArray(s *loop.Stmt, t ndarray.DType, lanes int) id {
	element := s.Memory.Type
	count := lanes * t.Size() / element.Size()
	a := k.inArray(s, count)
	parts := ir.Map(a.pointers, func(pointer id) id { return k.emit(opLoad, a.part, append([]id{pointer}, a.operands...)...) })
	if len(parts) == 1 {
		parts = k.split(k.scalar(element), parts[0], count)
	}
	return k.join(k.scalar(t), k.reinterpret(element, t, parts))
}

func (k *kernel) storeArray(s *loop.Stmt, t ndarray.DType, lanes []id) {
	lanes = k.reinterpret(t, s.Memory.Type, lanes)
	a := k.inArray(s, len(lanes))
	if len(a.pointers) == 1 {
		lanes = []id{k.join(k.scalar(s.Memory.Type), lanes)}
	}
	for i, pointer := range a.pointers {
		k.code.add(opStore, append([]id{pointer, lanes[i]}, a.operands...)...)
	}
}
