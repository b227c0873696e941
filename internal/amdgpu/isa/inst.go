// Package isa decodes the machine code of AMD's gfx942, gfx90a, gfx1100 and gfx1201 processors, and prints it as LLVM does.
//
// It knows the instructions that compilers emit for compute kernels. Any other opcode or modifier is an error.
package isa

// Encoding is an instruction format, under the name that AMD's manuals give it.
type Encoding uint8

// The encodings. Global and Scratch are segments of FLAT.
const (
	SOP2 Encoding = iota
	SOPK
	SOP1
	SOPC
	SOPP
	SMEM
	VOP2
	VOP1
	VOPC
	VOP3
	VOP3P
	VOPD
	DS
	Flat
	Global
	Scratch
	MUBUF
)

func (e Encoding) String() string {
	return [...]string{
		"SOP2", "SOPK", "SOP1", "SOPC", "SOPP", "SMEM", "VOP2", "VOP1", "VOPC", "VOP3", "VOP3P", "VOPD",
		"DS", "FLAT", "GLOBAL", "SCRATCH", "MUBUF",
	}[e]
}

// Class says how the bits of a value are read. Its values are the letters used in mnemonics.
type Class byte

// The classes.
const (
	Untyped  Class = 'b'
	Signed   Class = 'i'
	Unsigned Class = 'u'
	Float    Class = 'f'
	LaneMask Class = 'm' // one bit for each lane, in scalar registers
)

// Type is the type of an operand, or of each half of a packed one. The zero Type means no operand.
type Type struct {
	Class Class
	Bits  int
}

// Types that get special treatment.
var (
	F16 = Type{Float, 16}
	F32 = Type{Float, 32}
	F64 = Type{Float, 64}

	b32 = Type{Untyped, 32}
	b64 = Type{Untyped, 64}
)

// Place says where an operand is.
type Place uint8

// The places.
const (
	None     Place = iota
	SGPR           // Index is a scalar register, or one of the special registers below
	VGPR           // Index is a vector register
	AGPR           // Index is an accumulation register
	Constant       // Index is the operand's code; see Operand.Value
	Special        // Index is one of the read-only sources below
)

// Scalar registers with a fixed meaning. VCC and Exec take two in a wave of 64.
const (
	VCC  = 106
	TTMP = 108 // the first of sixteen, in which gfx12 passes the ids of a workgroup
	M0   = 124
	Exec = 126
)

// Read-only sources.
const (
	Null        = 125 // reads as zero, and discards a result
	SharedBase  = 235
	PrivateBase = 237
	SCC         = 253
)

// Operand is a source or a destination.
type Operand struct {
	Place   Place
	Index   int
	Words   int // how many consecutive registers it takes
	Type    Type
	Literal uint32 // the word after the instruction, for a constant that is not inline
	// Abs applies before Neg. Both act on the sign bit.
	Abs, Neg bool

	isPacked, onRDNA bool
}

// Inst is one decoded instruction.
type Inst struct {
	// Mnemonic is the processor's own, without a suffix such as _e32. Name is CDNA's, for an operation that RDNA renamed.
	Name, Mnemonic string
	Processor      Processor
	Encoding       Encoding
	Size           int // in bytes

	Dst Operand
	// Carry receives a lane mask: the result of a comparison, or a carry.
	Carry Operand
	// Src holds the sources or, for a memory instruction, the data.
	Src [3]Operand
	// Accumulates means that Src[2] is Dst and is not written in assembly.
	Accumulates bool
	// Imm is the immediate of SOPK and SOPP, sign-extended.
	Imm int32

	Clamp bool
	OMod  int // scales the result: 1 by 2, 2 by 4, 3 by a half
	// OpSel has one bit for each source, which picks its high half; bit 3 does so for Dst.
	// In a packed instruction it and Operand.Neg serve the low result, and OpSelHi and NegHi the high one.
	OpSel, OpSelHi, NegHi uint8
	// KeepsHalf means that a 16-bit result leaves the other half of its register alone, instead of clearing it.
	KeepsHalf bool

	// Signs says which of the first two sources of an instruction on "iu8" are signed.
	Signs [2]bool

	Dual   *Inst // the second operation of VOPD. Both read their sources before either writes
	SDWA   *SDWA
	DPP    *DPP
	Matrix *Matrix
	Memory *Memory

	hasTwoForms bool // the opcode exists in 32 and 64 bits, so the mnemonic says which
}

// ModeBits returns the bits of the mode register that s_getreg or s_setreg touches.
func (in *Inst) ModeBits() (shift, width int) { return int(in.Imm >> 6 & 31), int(in.Imm>>11&31) + 1 }

// Part is a part of a register: bytes 0 to 3, then the two halves, then all of it.
type Part uint8

// The parts that are not bytes.
const (
	LowHalf Part = iota + 4
	HighHalf
	Whole
)

// Span returns the position and width of the part, in bits.
func (p Part) Span() (shift, width uint) {
	switch p {
	case LowHalf, HighHalf:
		return 16 * uint(p-LowHalf), 16
	case Whole:
		return 0, 32
	}
	return 8 * uint(p), 8
}

// Fill says what becomes of the bits outside the part that is written.
type Fill uint8

// The fills.
const (
	FillZero Fill = iota
	FillSign
	FillKeep
)

// SDWA makes an instruction read and write parts of registers.
type SDWA struct {
	Src        [2]Part
	SignExtend [2]bool
	Dst        Part
	Fill       Fill
}

// DPP makes an instruction read its first source from other lanes.
type DPP struct {
	Control           int
	RowMask, BankMask uint8
	// ZeroFill reads zero from a lane that is absent or inactive. Otherwise the reading lane is not written.
	ZeroFill bool

	onRDNA bool
}

// Matrix describes a matrix instruction: D = A*B + C, where A is Size by Depth and B is Depth by Size.
type Matrix struct {
	Size, Depth int
	Elements    [2]string // the types of A and B: f64, f32, xf32, f16, bf16, fp8, bf8, i8 or iu8
}

// Action is what a memory instruction does.
type Action uint8

// The actions.
const (
	Load Action = iota + 1
	Store
	Atomic
	Shuffle // moves data between lanes, touching no memory
	Fence   // acts on caches only
)

// Memory describes a memory instruction. The address is Base + Address + ScalarOffset + Offset.
type Memory struct {
	Action Action
	Bytes  int
	Signed bool // a narrow load extends the sign
	// Part is the part of the register that a narrow load writes or a narrow store reads.
	Part Part
	// Operation names an atomic as LDS mnemonics do, such as "add_u32" or "cmpst_b64".
	Operation string
	// Coherent means that the access sees, or is seen by, other compute units: it is a volatile or an atomic one.
	Coherent bool

	Base         Operand // scalar; for MUBUF, a buffer descriptor
	Address      Operand // vector
	ScalarOffset Operand
	Offset       int
	// An LDS instruction with a Stride makes two accesses, at Offset*Stride and at Offset1*Stride.
	Offset1, Stride int

	hasOffset bool     // SMEM only: an offset of zero is printed
	cache     []string // modifiers
}
