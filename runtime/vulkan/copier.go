package vulkan

import (
	"github.com/trivet/trivet/internal/shadermap"
	"github.com/trivet/trivet/internal/vkabi"
	"github.com/trivet/trivet/serialize"
)

// A kernel copies five times as fast as vkCmdCopyBuffer on an H200. Each of its threads moves one vector.
const (
	copierThreads = 256
	copierVector  = 16
	copierBlock   = copierThreads * copierVector
	// minKernelCopy is the least that is worth a pipeline.
	minKernelCopy = 1 << 20
)

var copierFunction = serialize.FunctionInfo{Name: "copy", ArgTypes: []string{"handle", "handle"}}

func (d *device) newCopier() (*pipeline, error) {
	k, err := newKernel(copierFunction, copierShader())
	if err != nil {
		return nil, err
	}
	return d.newPipeline(k)
}

// copierShader returns copy(dst, src), for a whole number of blocks. It is spelled out so that serving needs no compiler.
func copierShader() shadermap.Shader {
	const ( // its ids
		_ = iota
		entry
		void
		signature
		boolean
		word
		long
		triple
		vector
		vectorPointer
		triplePointer
		pushed
		pushedPointer
		push
		groupID
		groupCount
		threadID
		blockBytes
		vectorBytes
		start
		body
		end
		args
		blocks
		dst
		src
		group
		groups
		thread
		column
		row
		rowLength
		lane
		rowStart
		number
		inside
		wideNumber
		wideLane
		blockOffset
		laneOffset
		offset
		dstAddress
		srcAddress
		dstPointer
		srcPointer
		value
		bound
	)
	const (
		spirv15, name                                         = 0x10500, 'c' | 'o'<<8 | 'p'<<16 | 'y'<<24
		physicalAddressing, glslMemory, aligned               = 5348, 1, 2
		classInput, classPhysical                             = 1, 5349
		builtIn, builtInGroups, builtInGroup, builtInThread   = 11, 24, 26, 27
		opMemoryModel, opTypeVoid, opTypeBool, opTypeFunction = 14, 19, 20, 33
		opLoad, opStore, opExtract, opWiden, opToPointer      = 61, 62, 81, 113, 120
		opAdd, opMultiply, opLess                             = 128, 132, 176
		opMerge, opLabel, opBranch, opBranchIf, opReturn      = 247, 248, 249, 250, 253
	)
	words := []uint32{shadermap.SPIRVMagic, spirv15, 0, bound, 0}
	for _, instruction := range [][]uint32{
		{opCapability, capabilityShader},
		{opCapability, capabilityInt64},
		{opCapability, capabilityAddresses},
		{opMemoryModel, physicalAddressing, glslMemory},
		{opEntryPoint, modelCompute, entry, name, 0, push, groupID, groupCount, threadID},
		{opExecutionMode, entry, modeLocalSize, copierThreads, 1, 1},
		{opDecorate, groupID, builtIn, builtInGroup},
		{opDecorate, groupCount, builtIn, builtInGroups},
		{opDecorate, threadID, builtIn, builtInThread},
		{opDecorate, pushed, decorationBlock},
		{opMemberDecorate, pushed, 0, decorationOffset, 0},
		{opMemberDecorate, pushed, 1, decorationOffset, 8},
		{opMemberDecorate, pushed, 2, decorationOffset, 16},

		{opTypeVoid, void},
		{opTypeFunction, signature, void},
		{opTypeBool, boolean},
		{opTypeInt, word, 32, 0},
		{opTypeInt, long, 64, 0},
		{opTypeVector, triple, word, 3},
		{opTypeVector, vector, word, copierVector / 4},
		{opTypePointer, vectorPointer, classPhysical, vector},
		{opTypePointer, triplePointer, classInput, triple},
		{opTypeStruct, pushed, word, long, long},
		{opTypePointer, pushedPointer, classPush, pushed},
		{opVariable, pushedPointer, push, classPush},
		{opVariable, triplePointer, groupID, classInput},
		{opVariable, triplePointer, groupCount, classInput},
		{opVariable, triplePointer, threadID, classInput},
		{opConstant, long, blockBytes, copierBlock, 0},
		{opConstant, long, vectorBytes, copierVector, 0},

		{opFunction, void, entry, 0, signature},
		{opLabel, start},
		{opLoad, pushed, args, push},
		{opExtract, word, blocks, args, 0},
		{opExtract, long, dst, args, 1},
		{opExtract, long, src, args, 2},
		{opLoad, triple, group, groupID},
		{opLoad, triple, groups, groupCount},
		{opLoad, triple, thread, threadID},
		{opExtract, word, column, group, 0},
		{opExtract, word, row, group, 1},
		{opExtract, word, rowLength, groups, 0},
		{opExtract, word, lane, thread, 0},
		{opMultiply, word, rowStart, row, rowLength},
		{opAdd, word, number, rowStart, column},
		{opLess, boolean, inside, number, blocks},
		{opMerge, end, 0},
		{opBranchIf, inside, body, end},

		{opLabel, body},
		{opWiden, long, wideNumber, number},
		{opWiden, long, wideLane, lane},
		{opMultiply, long, blockOffset, wideNumber, blockBytes},
		{opMultiply, long, laneOffset, wideLane, vectorBytes},
		{opAdd, long, offset, blockOffset, laneOffset},
		{opAdd, long, dstAddress, dst, offset},
		{opAdd, long, srcAddress, src, offset},
		{opToPointer, vectorPointer, dstPointer, dstAddress},
		{opToPointer, vectorPointer, srcPointer, srcAddress},
		{opLoad, vector, value, srcPointer, aligned, copierVector},
		{opStore, dstPointer, value, aligned, copierVector},
		{opBranch, end},

		{opLabel, end},
		{opReturn},
		{opFunctionEnd},
	} {
		instruction[0] |= uint32(len(instruction)) << lengthShift
		words = append(words, instruction...)
	}
	return shadermap.Shader{Name: copierFunction.Name, Flags: uint32(vkabi.Generated), Words: words}
}
