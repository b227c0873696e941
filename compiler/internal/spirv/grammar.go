package spirv

// The numbers of the SPIR-V specification, under its names.

type opcode uint32

const (
	opExtension                  opcode = 10
	opExtInstImport              opcode = 11
	opExtInst                    opcode = 12
	opMemoryModel                opcode = 14
	opEntryPoint                 opcode = 15
	opExecutionMode              opcode = 16
	opCapability                 opcode = 17
	opTypeVoid                   opcode = 19
	opTypeBool                   opcode = 20
	opTypeInt                    opcode = 21
	opTypeFloat                  opcode = 22
	opTypeVector                 opcode = 23
	opTypeArray                  opcode = 28
	opTypeStruct                 opcode = 30
	opTypePointer                opcode = 32
	opTypeFunction               opcode = 33
	opConstantTrue               opcode = 41
	opConstantFalse              opcode = 42
	opConstant                   opcode = 43
	opConstantComposite          opcode = 44
	opConstantNull               opcode = 46
	opFunction                   opcode = 54
	opFunctionEnd                opcode = 56
	opVariable                   opcode = 59
	opLoad                       opcode = 61
	opStore                      opcode = 62
	opAccessChain                opcode = 65
	opDecorate                   opcode = 71
	opMemberDecorate             opcode = 72
	opCompositeConstruct         opcode = 80
	opCompositeExtract           opcode = 81
	opConvertFToU                opcode = 109
	opConvertFToS                opcode = 110
	opConvertSToF                opcode = 111
	opConvertUToF                opcode = 112
	opUConvert                   opcode = 113
	opSConvert                   opcode = 114
	opFConvert                   opcode = 115
	opConvertUToPtr              opcode = 120
	opBitcast                    opcode = 124
	opSNegate                    opcode = 126
	opFNegate                    opcode = 127
	opIAdd                       opcode = 128
	opFAdd                       opcode = 129
	opISub                       opcode = 130
	opFSub                       opcode = 131
	opIMul                       opcode = 132
	opFMul                       opcode = 133
	opUDiv                       opcode = 134
	opSDiv                       opcode = 135
	opFDiv                       opcode = 136
	opUMod                       opcode = 137
	opIsNan                      opcode = 156
	opLogicalEqual               opcode = 164
	opLogicalNotEqual            opcode = 165
	opLogicalOr                  opcode = 166
	opLogicalAnd                 opcode = 167
	opLogicalNot                 opcode = 168
	opSelect                     opcode = 169
	opIEqual                     opcode = 170
	opINotEqual                  opcode = 171
	opULessThan                  opcode = 176
	opSLessThan                  opcode = 177
	opULessThanEqual             opcode = 178
	opSLessThanEqual             opcode = 179
	opFOrdEqual                  opcode = 180
	opFUnordNotEqual             opcode = 183
	opFOrdLessThan               opcode = 184
	opFOrdLessThanEqual          opcode = 188
	opShiftRightLogical          opcode = 194
	opShiftRightArithmetic       opcode = 195
	opShiftLeftLogical           opcode = 196
	opBitwiseOr                  opcode = 197
	opBitwiseXor                 opcode = 198
	opBitwiseAnd                 opcode = 199
	opNot                        opcode = 200
	opControlBarrier             opcode = 224
	opPhi                        opcode = 245
	opLoopMerge                  opcode = 246
	opSelectionMerge             opcode = 247
	opLabel                      opcode = 248
	opBranch                     opcode = 249
	opBranchConditional          opcode = 250
	opReturn                     opcode = 253
	opGroupNonUniformShuffleXor  opcode = 346
	opTypeCooperativeMatrixKHR   opcode = 4456
	opCooperativeMatrixLoadKHR   opcode = 4457
	opCooperativeMatrixStoreKHR  opcode = 4458
	opCooperativeMatrixMulAddKHR opcode = 4459
)

// The instructions of GLSL.std.450.
const (
	glslRoundEven = 2
	glslFAbs      = 4
	glslFloor     = 8
	glslCeil      = 9
	glslExp2      = 29
	glslSqrt      = 31
	glslUMin      = 38
	glslSMin      = 39
	glslUMax      = 41
	glslSMax      = 42
	glslFma       = 50
)

const (
	capabilityShader                         = 1
	capabilityFloat16                        = 9
	capabilityFloat64                        = 10
	capabilityInt64                          = 11
	capabilityInt16                          = 22
	capabilityInt8                           = 39
	capabilityGroupNonUniform                = 61
	capabilityGroupNonUniformShuffle         = 65
	capabilityStorageBuffer16BitAccess       = 4433
	capabilityStorageBuffer8BitAccess        = 4448
	capabilitySignedZeroInfNanPreserve       = 4466
	capabilityRoundingModeRTE                = 4467
	capabilityVulkanMemoryModel              = 5345
	capabilityPhysicalStorageBufferAddresses = 5347
	capabilityCooperativeMatrixKHR           = 6022
)

const (
	storageInput                 = 1
	storageWorkgroup             = 4
	storageFunction              = 7
	storagePushConstant          = 9
	storagePhysicalStorageBuffer = 5349
)

const (
	decorationBlock         = 2
	decorationArrayStride   = 6
	decorationBuiltIn       = 11
	decorationOffset        = 35
	decorationNoContraction = 42
)

const (
	builtInNumWorkgroups             = 24
	builtInWorkgroupID               = 26
	builtInLocalInvocationIndex      = 29
	builtInSubgroupSize              = 36
	builtInSubgroupID                = 40
	builtInSubgroupLocalInvocationID = 41
)

const (
	magicNumber, version16 = 0x07230203, 0x10600

	addressingPhysicalStorageBuffer64 = 5348
	memoryModelVulkan                 = 3
	executionModelGLCompute           = 5

	modeLocalSize, modeSignedZeroInfNanPreserve, modeRoundingModeRTE = 17, 4461, 4462

	controlNone, loopUnroll, loopDontUnroll, loopPartialCount = 0, 1, 2, 0x100

	accessAligned, accessNonPrivatePointer = 2, 0x20

	scopeWorkgroup, scopeSubgroup = 2, 3

	semanticsAcquireRelease, semanticsWorkgroupMemory = 0x8, 0x100
	semanticsMakeAvailable, semanticsMakeVisible      = 0x2000, 0x4000

	matrixA, matrixB, matrixAccumulator = 0, 1, 2
	rowMajor, columnMajor               = 0, 1
)
