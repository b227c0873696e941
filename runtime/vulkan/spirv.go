package vulkan

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/shadermap"
)

// Numbers of SPIR-V's specification.
const (
	headerWords = 5
	lengthShift = 16 // in an instruction's first word, above its opcode
	newestSPIRV = 0x10600

	opEntryPoint      = 15
	opExecutionMode   = 16
	opCapability      = 17
	opTypeInt         = 21
	opTypeFloat       = 22
	opTypeVector      = 23
	opTypeArray       = 28
	opTypeStruct      = 30
	opTypePointer     = 32
	opConstant        = 43
	opFunction        = 54
	opFunctionEnd     = 56
	opVariable        = 59
	opDecorate        = 71
	opMemberDecorate  = 72
	opExecutionModeID = 331

	modelCompute    = 5
	modeLocalSize   = 17
	modeLocalSizeID = 38

	decorationBlock       = 2
	decorationBufferBlock = 3
	decorationBinding     = 33
	decorationSet         = 34
	decorationOffset      = 35

	classOpaque    = 0
	classUniform   = 2
	classWorkgroup = 4
	classPush      = 9
	classStorage   = 12
)

// minOperands is how many operands are read of each instruction that matters here.
var minOperands = map[uint32]int{
	opEntryPoint: 3, opExecutionMode: 2, opExecutionModeID: 2, opCapability: 1, opTypeInt: 2, opTypeFloat: 2, opTypeVector: 3,
	opTypeArray: 3, opTypeStruct: 1, opTypePointer: 3, opConstant: 3, opVariable: 3, opDecorate: 2, opMemberDecorate: 3,
}

// facade is what a shader declares before its first function: all that its caller must agree with.
type facade struct {
	entries      []string
	capabilities []uint32
	floatModes   [][2]uint32 // an execution mode, and the bits of the floats that it is for
	threads      [3]uint32
	shared       []uint64 // the bytes of each variable in shared memory
	buffers      []buffer
	pushed       []member
}

// buffer is a variable that a descriptor is bound to.
type buffer struct {
	set, binding uint32
	uniform      bool
	members      []member
}

// member is a part of a structure.
type member struct {
	offset, size uint64
	isFloat      bool
}

// spirvType is what is known of a type.
type spirvType struct {
	size    uint64 // with no padding
	isFloat bool
	members []member
	target  uint32 // of a pointer
}

// facadeReader holds what has been declared so far, by id.
type facadeReader struct {
	facade
	types       map[uint32]spirvType
	constants   map[uint32]uint32
	decorations map[[2]uint32]uint32 // by id and decoration
	offsets     map[[2]uint32]uint32 // by structure and member
	threadIDs   []uint32
}

// readFacade checks that a shader is whole. What its functions do is for the driver to judge.
func readFacade(words []uint32) (*facade, error) {
	if len(words) < headerWords || words[0] != shadermap.SPIRVMagic {
		return nil, errors.New("it is not SPIR-V")
	}
	if version := words[1]; version > newestSPIRV {
		return nil, fmt.Errorf("it is SPIR-V %d.%d, and Vulkan 1.3 takes up to 1.6", version>>16, uint8(version>>8))
	}
	r := facadeReader{
		types: map[uint32]spirvType{}, constants: map[uint32]uint32{},
		decorations: map[[2]uint32]uint32{}, offsets: map[[2]uint32]uint32{},
	}
	var opcode uint32
	inFunctions := false
	for at := headerWords; at < len(words); {
		length := int(words[at] >> lengthShift)
		if opcode = words[at] & (1<<lengthShift - 1); length <= minOperands[opcode] || length > len(words)-at {
			return nil, fmt.Errorf("its instruction at word %d is damaged or cut short", at)
		}
		if inFunctions = inFunctions || opcode == opFunction; !inFunctions {
			r.declare(opcode, words[at+1:at+length])
		}
		at += length
	}
	if !inFunctions || opcode != opFunctionEnd {
		return nil, errors.New("it is cut short: it does not end with a function")
	}
	for axis, id := range r.threadIDs {
		r.threads[axis] = r.constants[id]
	}
	return &r.facade, nil
}

// maxTypeSize stands for any size from there up, so that sums and products cannot overflow.
const maxTypeSize = 1 << 31

func (r *facadeReader) declare(opcode uint32, operands []uint32) {
	switch opcode {
	case opCapability:
		r.capabilities = append(r.capabilities, operands[0])
	case opEntryPoint:
		if operands[0] == modelCompute {
			text, _ := binary.Append(nil, binary.LittleEndian, operands[2:]) // words always encode
			r.entries = append(r.entries, gpudevice.CString(text))
		}
	case opExecutionMode, opExecutionModeID:
		r.setMode(operands[1], operands[2:])
	case opDecorate:
		r.decorations[[2]uint32(operands)] = operands[len(operands)-1]
	case opMemberDecorate:
		if operands[2] == decorationOffset {
			r.offsets[[2]uint32(operands)] = operands[len(operands)-1]
		}
	case opConstant:
		r.constants[operands[1]] = operands[2]
	case opTypeInt, opTypeFloat:
		r.types[operands[0]] = spirvType{size: uint64(operands[1] / 8), isFloat: opcode == opTypeFloat}
	case opTypeVector:
		r.types[operands[0]] = spirvType{size: min(r.types[operands[1]].size*uint64(operands[2]), maxTypeSize)}
	case opTypeArray:
		r.types[operands[0]] = spirvType{size: min(r.types[operands[1]].size*uint64(r.constants[operands[2]]), maxTypeSize)}
	case opTypePointer:
		r.types[operands[0]] = spirvType{size: 8, target: operands[2]}
	case opTypeStruct:
		var whole spirvType
		for i, id := range operands[1:] {
			part := r.types[id]
			whole.members = append(whole.members, member{uint64(r.offsets[[2]uint32{operands[0], uint32(i)}]), part.size, part.isFloat})
			whole.size = min(whole.size+part.size, maxTypeSize)
		}
		r.types[operands[0]] = whole
	case opVariable:
		r.addVariable(operands[1], operands[2], r.types[operands[0]].target)
	}
}

func (r *facadeReader) setMode(mode uint32, operands []uint32) {
	_, isFloatMode := floatModes[mode]
	switch {
	case mode == modeLocalSize && len(operands) == len(r.threads):
		r.threads = [3]uint32(operands)
	case mode == modeLocalSizeID && len(operands) == len(r.threads):
		r.threadIDs = operands
	case isFloatMode && len(operands) == 1:
		r.floatModes = append(r.floatModes, [2]uint32{mode, operands[0]})
	}
}

func (r *facadeReader) addVariable(id, class, typeID uint32) {
	switch t := r.types[typeID]; class {
	case classWorkgroup:
		r.shared = append(r.shared, t.size)
	case classPush:
		r.pushed = t.members
	case classOpaque, classUniform, classStorage:
		_, isStorage := r.decorations[[2]uint32{typeID, decorationBufferBlock}] // as SPIR-V 1.0 says it
		r.buffers = append(r.buffers, buffer{
			set: r.decorations[[2]uint32{id, decorationSet}], binding: r.decorations[[2]uint32{id, decorationBinding}],
			uniform: class != classStorage && !isStorage, members: t.members,
		})
	}
}
