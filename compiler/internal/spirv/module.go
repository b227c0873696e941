package spirv

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// id names a type, a value or a block. Zero is none.
type id = uint32

// section is a run of instructions.
type section []uint32

func (s *section) add(op opcode, operands ...uint32) {
	*s = append(append(*s, uint32(len(operands)+1)<<16|uint32(op)), operands...)
}

// module is a SPIR-V module of one function, in the making.
type module struct {
	last, main, glsl                        id
	capabilities                            map[uint32]bool
	floatWidths                             map[uint32]bool
	interned                                map[string]id
	globalVariables                         []id
	decorations, declarations, locals, code section
	block                                   id // that code is added to
	entry                                   id
}

func newModule() *module {
	m := &module{capabilities: map[uint32]bool{}, floatWidths: map[uint32]bool{}, interned: map[string]id{}}
	m.main, m.glsl, m.entry = m.newID(), m.newID(), m.newID()
	m.block = m.entry
	m.need(capabilityShader, capabilityVulkanMemoryModel, capabilityPhysicalStorageBufferAddresses, capabilitySignedZeroInfNanPreserve)
	return m
}

func (m *module) newID() id {
	m.last++
	return m.last
}

func (m *module) need(capabilities ...uint32) {
	for _, c := range capabilities {
		m.capabilities[c] = true
	}
}

// declare returns a constant of type t, or a type if t is zero. Each is declared once.
func (m *module) declare(op opcode, t id, operands ...uint32) id {
	key := fmt.Sprint(op, t, operands)
	if m.interned[key] == 0 {
		m.interned[key] = m.newID()
		head := []id{t, m.interned[key]}
		if t == 0 {
			head = head[1:]
		}
		m.declarations.add(op, append(head, operands...)...)
	}
	return m.interned[key]
}

// scalar returns the type that holds a value. Integers have no sign, which is the instruction's, and a half is its bits.
func (m *module) scalar(t ndarray.DType) id {
	key := "scalar " + t.String()
	if known := m.interned[key]; known != 0 {
		return known
	}
	bits := uint32(8 * t.Size())
	switch t {
	case ndarray.Bool:
		m.interned[key] = m.declare(opTypeBool, 0)
	case ndarray.Float32, ndarray.Float64:
		m.interned[key] = m.float(bits)
	default:
		m.need(map[uint32][]uint32{8: {capabilityInt8}, 16: {capabilityInt16}, 64: {capabilityInt64}}[bits]...)
		m.interned[key] = m.declare(opTypeInt, 0, bits, 0)
	}
	return m.interned[key]
}

func (m *module) float(bits uint32) id {
	m.floatWidths[bits] = true
	m.need(map[uint32][]uint32{16: {capabilityFloat16, capabilityRoundingModeRTE}, 64: {capabilityFloat64}}[bits]...)
	return m.declare(opTypeFloat, 0, bits)
}

func (m *module) vector(element id, lanes int) id {
	if lanes == 1 {
		return element
	}
	return m.declare(opTypeVector, 0, element, uint32(lanes))
}

func (m *module) array(element id, length int) id {
	return m.declare(opTypeArray, 0, element, m.word(length))
}

func (m *module) pointer(storage uint32, to id) id { return m.declare(opTypePointer, 0, storage, to) }

// constant returns the value of a type that has the given low bits.
func (m *module) constant(t ndarray.DType, bits uint64) id {
	switch {
	case t == ndarray.Bool && bits == 0:
		return m.declare(opConstantFalse, m.scalar(t))
	case t == ndarray.Bool:
		return m.declare(opConstantTrue, m.scalar(t))
	case t.Size() == 8:
		return m.declare(opConstant, m.scalar(t), uint32(bits), uint32(bits>>32))
	}
	return m.declare(opConstant, m.scalar(t), uint32(bits&(1<<(8*t.Size())-1)))
}

func (m *module) word(n int) id         { return m.constant(ndarray.Uint32, uint64(n)) }
func (m *module) literal(e *ir.Expr) id { return m.constant(e.Type, ir.Encode(e.Type, e.Bits)) }

func (m *module) variable(storage uint32, of id) id {
	t, v := m.pointer(storage, of), m.newID()
	if storage == storageFunction {
		m.locals.add(opVariable, t, v, storage)
		return v
	}
	m.declarations.add(opVariable, t, v, storage)
	m.globalVariables = append(m.globalVariables, v)
	return v
}

// emit adds an instruction whose result has the type t.
func (m *module) emit(op opcode, t id, operands ...uint32) id {
	result := m.newID()
	m.code.add(op, append([]id{t, result}, operands...)...)
	return result
}

// op is emit for a scalar result.
func (m *module) op(op opcode, t ndarray.DType, operands ...id) id {
	return m.emit(op, m.scalar(t), operands...)
}

func (m *module) test(op opcode, operands ...id) id { return m.op(op, ndarray.Bool, operands...) }

func (m *module) function(instruction uint32, t ndarray.DType, operands ...id) id {
	return m.op(opExtInst, t, append([]id{m.glsl, instruction}, operands...)...)
}

// join returns the vector of some lanes, and split the reverse. One lane is a scalar.
func (m *module) join(element id, lanes []id) id {
	if len(lanes) == 1 {
		return lanes[0]
	}
	return m.emit(opCompositeConstruct, m.vector(element, len(lanes)), lanes...)
}

func (m *module) split(element, vector id, count int) []id {
	if count == 1 {
		return []id{vector}
	}
	lanes := make([]id, count)
	for i := range lanes {
		lanes[i] = m.emit(opCompositeExtract, element, vector, uint32(i))
	}
	return lanes
}

func (m *module) builtIn(number uint32, lanes int) []id {
	element := m.scalar(ndarray.Uint32)
	v := m.variable(storageInput, m.vector(element, lanes))
	m.decorations.add(opDecorate, v, decorationBuiltIn, number)
	return m.split(element, m.emit(opLoad, m.vector(element, lanes), v), lanes)
}

func (m *module) begin(block id) {
	m.code.add(opLabel, block)
	m.block = block
}

// branch runs then if the condition holds, and otherwise the other, which may be nil.
func (m *module) branch(condition id, then, otherwise func()) {
	taken, end := m.newID(), m.newID()
	notTaken := end
	if otherwise != nil {
		notTaken = m.newID()
	}
	m.code.add(opSelectionMerge, end, controlNone)
	m.code.add(opBranchConditional, condition, taken, notTaken)
	m.begin(taken)
	then()
	m.code.add(opBranch, end)
	if otherwise != nil {
		m.begin(notTaken)
		otherwise()
		m.code.add(opBranch, end)
	}
	m.begin(end)
}

// finish ends the function, and returns what makes the module with a given name for it.
func (m *module) finish(threads int) (named func(name string) []uint32) {
	void := m.declare(opTypeVoid, 0)
	signature := m.declare(opTypeFunction, 0, void)

	before := section{magicNumber, version16, 0, m.last + 1, 0}
	for _, c := range slices.Sorted(maps.Keys(m.capabilities)) {
		before.add(opCapability, c)
	}
	if m.capabilities[capabilityCooperativeMatrixKHR] {
		before.add(opExtension, text("SPV_KHR_cooperative_matrix")...)
	}
	before.add(opExtInstImport, append([]id{m.glsl}, text("GLSL.std.450")...)...)
	before.add(opMemoryModel, addressingPhysicalStorageBuffer64, memoryModelVulkan)

	var after section
	after.add(opExecutionMode, m.main, modeLocalSize, uint32(threads), 1, 1)
	for _, bits := range slices.Sorted(maps.Keys(m.floatWidths)) {
		after.add(opExecutionMode, m.main, modeSignedZeroInfNanPreserve, bits)
	}
	if m.floatWidths[halfBits] {
		after.add(opExecutionMode, m.main, modeRoundingModeRTE, halfBits)
	}
	after = slices.Concat(after, m.decorations, m.declarations)
	after.add(opFunction, void, m.main, controlNone, signature)
	after.add(opLabel, m.entry)
	after = slices.Concat(after, m.locals, m.code)
	after.add(opReturn)
	after.add(opFunctionEnd)

	variables := m.globalVariables
	main := m.main
	return func(name string) []uint32 {
		var entry section
		entry.add(opEntryPoint, slices.Concat([]id{executionModelGLCompute, main}, text(name), variables)...)
		return slices.Concat(before, entry, after)
	}
}

// text returns a string as an operand: ended by a zero, and padded to whole words.
func text(s string) (words []uint32) {
	for rest := append([]byte(s), 0, 0, 0, 0); len(rest) >= 4; rest = rest[4:] {
		words = append(words, binary.LittleEndian.Uint32(rest))
	}
	return words
}
