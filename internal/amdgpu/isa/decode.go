package isa

import (
	"encoding/binary"
	"fmt"
	"strings"
)

// maxSize is the bytes of the longest instruction.
const maxSize = 12

// Decode reads the instruction at the start of code.
func Decode(p Processor, code []byte) (*Inst, error) {
	var padded [maxSize]byte
	copy(padded[:], code)
	d := decoder{Inst: &Inst{Processor: p, Size: 4}}
	for i := range d.words {
		d.words[i] = binary.LittleEndian.Uint32(padded[4*i:])
	}
	d.decode()
	switch {
	case d.Size > len(code):
		return nil, fmt.Errorf("the code ends inside an instruction, after %d of its %d bytes", len(code), d.Size)
	case d.problem == "":
		return d.Inst, nil
	}
	text := strings.Trim(fmt.Sprintf("%08x", d.words[:d.Size/4]), "[]")
	if d.Mnemonic != "" {
		text = d.Mnemonic + " (" + text + ")"
	}
	return nil, fmt.Errorf("instruction %s: %s", text, d.problem)
}

// decoder fills in an instruction, and keeps the first problem that it meets.
type decoder struct {
	*Inst
	op       *opcode
	words    [maxSize / 4]uint32
	baseSize int // where a literal or an extension begins
	problem  string
}

// field returns the bits from high down to low, which are in one word.
func (d *decoder) field(high, low int) int {
	return int(d.words[low/32] >> (low % 32) & (1<<(high-low+1) - 1))
}

func (d *decoder) signedField(high, low int) int {
	spare := 32 - (high - low + 1)
	return int(int32(d.field(high, low)) << spare >> spare)
}

func (d *decoder) flag(bit int) bool { return d.field(bit, bit) != 0 }

func (d *decoder) refuse(format string, args ...any) {
	if d.problem == "" {
		d.problem = fmt.Sprintf(format, args...)
	}
}

func (d *decoder) refuseModifier(present bool, name string) {
	if present {
		d.refuse("the modifier %s is not supported here", name)
	}
}

func (d *decoder) decode() {
	for _, format := range generations[d.Processor].formats {
		if d.field(31, 32-format.bits) != format.prefix {
			continue
		}
		d.Encoding, d.Size, d.baseSize = format.encoding, format.size, format.size
		if d.Encoding == Flat {
			d.Encoding = d.segment()
		}
		if d.lookUp(d.field(format.high, format.low)) {
			format.operands(d)
		}
		return
	}
	d.refuse("the encoding is not supported")
}

// lookUp finds an opcode, and reports whether it is known.
func (d *decoder) lookUp(number int) bool {
	const firstLongVOP2 = 0x100
	key, g := opcodeKey{d.Processor, d.Encoding, number}, &generations[d.Processor]
	if d.Encoding == VOP3 { // Its first opcodes are the long forms of the short encodings.
		switch {
		case number < firstLongVOP2:
			key.encoding = VOPC
		case number < g.firstLongVOP1:
			key.encoding, key.number = VOP2, number-firstLongVOP2
		case number < g.firstTernary:
			key.encoding, key.number = VOP1, number-g.firstLongVOP1
		}
	}
	if d.op = opcodes()[key]; d.op == nil {
		d.refuse("%v opcode %#x is not supported on %v", d.Encoding, number, d.Processor)
		return false
	}
	d.hasTwoForms = key.encoding == VOPC || key.encoding == VOP2 || key.encoding == VOP1
	d.Name, d.Mnemonic, d.Accumulates = d.op.name, d.op.mnemonic, d.op.accumulates
	if d.op.memory != nil {
		d.Memory = new(*d.op.memory)
	}
	return true
}

func wordsOf(t Type) int { return (t.Bits + 31) / 32 }

// operand decodes the 9-bit code of a source. A zero type yields no operand.
func (d *decoder) operand(code int, t Type) Operand { return d.operandOf(code, t, wordsOf(t)) }

func (d *decoder) operandOf(code int, t Type, words int) Operand {
	o := Operand{Index: code, Type: t, Words: words, onRDNA: d.Processor.IsRDNA()}
	switch {
	case words == 0:
		return Operand{}
	case code >= codeFirstVGPR:
		o.Place, o.Index = VGPR, code-codeFirstVGPR
		if o.Index+words > 256 || words > 1 && o.Index%2 != 0 && !o.onRDNA || t.Class == LaneMask {
			d.refuse("%v is not a valid operand", o)
		}
	case code == codeNull && o.onRDNA && words <= 2:
		o.Place, o.Index = Special, Null
	case code < codeZero:
		if o.Place = SGPR; code == codeNull+1 && o.onRDNA {
			o.Index = M0
		}
		if o.scalarName() == "" {
			d.refuse("scalar operand %d of %d registers is not supported", code, words)
		}
	case code <= codeMinus16 || code >= codeFirstFloat && code <= codeInverse2Pi:
		o.Place = Constant
	case code == codeLiteral && d.takesLiteral():
		o.Place, o.Literal, d.Size = Constant, d.words[d.baseSize/4], d.baseSize+4
	case code == SharedBase || code == PrivateBase || code == SCC:
		o.Place = Special
	default:
		d.refuse("operand %d is not supported", code)
	}
	return o
}

func (d *decoder) takesLiteral() bool {
	hasRoom := d.baseSize == 4 || d.Processor.IsRDNA() && d.Memory == nil
	return hasRoom && d.SDWA == nil && d.DPP == nil
}

// scalarRegister decodes an operand that cannot be a constant.
func (d *decoder) scalarRegister(code int, t Type) Operand {
	o := d.operand(code, t)
	discards := o.Place == Special && o.Index == Null && d.Memory == nil
	if o.Place != SGPR && o.Place != None && !discards {
		d.refuse("operand %d is not a scalar register", code)
	}
	return o
}

func (d *decoder) vectorRegister(number int, t Type) Operand {
	return d.operand(codeFirstVGPR+number, t)
}

// accumulated moves a vector register to the accumulation file if the instruction's bit says so.
func accumulated(o Operand, bit bool) Operand {
	if bit && o.Place == VGPR {
		o.Place = AGPR
	}
	return o
}

// modeRegister is the hardware register that holds the rounding and denormal modes.
const modeRegister = 1

// The operands of s_sendmsg and of gfx12's barriers that compute kernels use.
const (
	deallocateVGPRs  = 3
	workgroupBarrier = -1
)

func (d *decoder) scalar() {
	d.Dst = d.scalarRegister(d.field(22, 16), d.op.dst)
	if d.Encoding == SOPK || d.Encoding == SOPP {
		d.immediate()
		return
	}
	codes := d.sourceCodes(d.field(7, 0), d.field(15, 8), d.field(22, 16))
	for i, code := range codes {
		d.Src[i] = d.operand(code, d.op.src[i])
	}
	switch d.Name {
	case "s_set_gpr_idx_on":
		d.Imm = int32(d.field(15, 8))
		d.refuseModifier(d.Imm > 15, "gpr_idx")
	case "s_barrier_signal":
		d.refuseModifier(codes[0] != codeSixtyFour-workgroupBarrier, "of a named barrier")
	case "s_cvt_hi_f32_f16":
		d.OpSel = 1
	}
}

func (d *decoder) immediate() {
	d.Imm = int32(d.signedField(15, 0))
	if d.op.literal == 0 {
		d.Src[0] = d.operand(codeLiteral, b32)
	}
	switch {
	case containsAny(d.Name, "getreg", "setreg") && d.field(5, 0) != modeRegister:
		d.refuse("hardware register %d is not supported", d.field(5, 0))
	case d.Name == "s_sendmsg" && d.Imm != deallocateVGPRs:
		d.refuse("message %d is not supported", d.Imm)
	case d.Name == "s_barrier_wait":
		d.refuseModifier(d.Imm != workgroupBarrier, "of a named barrier")
	case d.Name == "s_waitcnt_vscnt" && d.Dst.Place == SGPR:
		d.refuse("a count in a register is not supported")
	}
}

// sourceCodes returns the codes of the sources of a short encoding, given its two and that of its result.
func (d *decoder) sourceCodes(first, second, result int) []int {
	codes := []int{first, second, VCC}
	switch {
	case d.op.accumulates:
		codes[2] = result
	case d.op.literal >= 0:
		codes[2], codes[d.op.literal] = codes[1], codeLiteral
	}
	return codes
}
