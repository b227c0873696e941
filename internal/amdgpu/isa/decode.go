package isa

import (
	"encoding/binary"
	"fmt"
)

// Decode reads the instruction at the start of code.
func Decode(p Processor, code []byte) (*Inst, error) {
	var padded [8]byte
	copy(padded[:], code)
	d := decoder{Inst: &Inst{Processor: p, Size: 4}, word: binary.LittleEndian.Uint64(padded[:])}
	d.decode()
	switch {
	case d.Size > len(code):
		return nil, fmt.Errorf("the code ends inside an instruction, after %d of its %d bytes", len(code), d.Size)
	case d.problem == "":
		return d.Inst, nil
	}
	text := fmt.Sprintf("%08x", uint32(d.word))
	if d.Size == 8 {
		text += fmt.Sprintf(" %08x", d.word>>32)
	}
	if d.Name != "" {
		text = d.Name + " (" + text + ")"
	}
	return nil, fmt.Errorf("instruction %s: %s", text, d.problem)
}

// decoder fills in an instruction, and keeps the first problem that it meets.
type decoder struct {
	*Inst
	op      *opcode
	word    uint64 // the first eight bytes
	problem string
}

// field returns the bits from high down to low.
func (d *decoder) field(high, low int) int { return int(d.word >> low & (1<<(high-low+1) - 1)) }

func (d *decoder) signedField(high, low int) int {
	return int(int64(d.word) << (63 - high) >> (63 - high + low))
}

func (d *decoder) flag(bit int) bool { return d.word>>bit&1 != 0 }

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

// formats recognises an encoding by the leading bits of its first word. Longer prefixes come first.
var formats = []struct {
	prefix, bits int
	encoding     Encoding
	size         int
	high, low    int // the opcode field
	operands     func(*decoder)
}{
	{0b101111101, 9, SOP1, 4, 15, 8, (*decoder).scalar},
	{0b101111110, 9, SOPC, 4, 22, 16, (*decoder).scalar},
	{0b101111111, 9, SOPP, 4, 22, 16, (*decoder).scalar},
	{0b110100111, 9, VOP3P, 8, 22, 16, (*decoder).packed},
	{0b0111111, 7, VOP1, 4, 16, 9, (*decoder).shortVector},
	{0b0111110, 7, VOPC, 4, 24, 17, (*decoder).shortVector},
	{0b110000, 6, SMEM, 8, 25, 18, (*decoder).scalarMemory},
	{0b110100, 6, VOP3, 8, 25, 16, (*decoder).longVector},
	{0b110110, 6, DS, 8, 24, 17, (*decoder).sharedMemory},
	{0b110111, 6, Flat, 8, 24, 18, (*decoder).flatMemory},
	{0b111000, 6, MUBUF, 8, 24, 18, (*decoder).bufferMemory},
	{0b1011, 4, SOPK, 4, 27, 23, (*decoder).scalar},
	{0b10, 2, SOP2, 4, 29, 23, (*decoder).scalar},
	{0b0, 1, VOP2, 4, 30, 25, (*decoder).shortVector},
}

func (d *decoder) decode() {
	for _, format := range formats {
		if d.field(31, 32-format.bits) != format.prefix {
			continue
		}
		d.Encoding, d.Size = format.encoding, format.size
		if d.Encoding == Flat {
			d.Encoding = [...]Encoding{Flat, Scratch, Global, Flat}[d.field(15, 14)]
		}
		number := d.field(format.high, format.low)
		if d.op = d.lookUp(number); d.op == nil {
			d.refuse("%v opcode %#x is not supported on %v", d.Encoding, number, d.Processor)
			return
		}
		d.Name, d.Accumulates = d.op.name, d.op.accumulates
		if d.op.memory != nil {
			d.Memory = new(*d.op.memory)
		}
		format.operands(d)
		return
	}
	d.refuse("the encoding is not supported")
}

func (d *decoder) lookUp(number int) *opcode {
	encoding := d.Encoding
	if encoding == VOP3 { // Its first opcodes are the long forms of the short encodings.
		switch {
		case number < 0x100:
			encoding = VOPC
		case number < 0x140:
			encoding, number = VOP2, number-0x100
		case number < 0x1c0:
			encoding, number = VOP1, number-0x140
		}
	}
	d.hasTwoForms = encoding == VOPC || encoding == VOP2 || encoding == VOP1
	return opcodes()[opcodeKey{d.Processor, encoding, number}]
}

func wordsOf(t Type) int { return (t.Bits + 31) / 32 }

// operand decodes the 9-bit code of a source. A zero type yields no operand.
func (d *decoder) operand(code int, t Type) Operand { return d.operandOf(code, t, wordsOf(t)) }

func (d *decoder) operandOf(code int, t Type, words int) Operand {
	o := Operand{Index: code, Type: t, Words: words}
	switch {
	case words == 0:
		return Operand{}
	case code >= codeFirstVGPR:
		o.Place, o.Index = VGPR, code-codeFirstVGPR
		if o.Index+words > 256 || words > 1 && o.Index%2 != 0 || t.Class == LaneMask {
			d.refuse("%v is not a valid operand", o)
		}
	case code < codeZero:
		o.Place = SGPR
		if o.scalarName() == "" {
			d.refuse("scalar operand %d of %d registers is not supported", code, words)
		}
	case code <= codeMinus16 || code >= codeFirstFloat && code <= codeInverse2Pi:
		o.Place = Constant
	case code == codeLiteral && d.takesLiteral():
		o.Place, o.Literal, d.Size = Constant, uint32(d.word>>32), 8
	case code == SharedBase || code == PrivateBase || code == SCC:
		o.Place = Special
	default:
		d.refuse("operand %d is not supported", code)
	}
	return o
}

func (d *decoder) takesLiteral() bool {
	return d.Encoding != SMEM && d.Encoding < VOP3 && d.SDWA == nil && d.DPP == nil
}

// scalarRegister decodes an operand that cannot be a constant.
func (d *decoder) scalarRegister(code int, t Type) Operand {
	o := d.operand(code, t)
	if o.Place != SGPR && o.Place != None {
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

func (d *decoder) scalar() {
	d.Dst = d.scalarRegister(d.field(22, 16), d.op.dst)
	switch {
	case d.Encoding == SOPK || d.Encoding == SOPP:
		d.Imm = int32(d.signedField(15, 0))
		if containsAny(d.Name, "getreg", "setreg") && d.field(5, 0) != modeRegister {
			d.refuse("hardware register %d is not supported", d.field(5, 0))
		}
		if d.op.literal == 0 {
			d.Src[0] = d.operand(codeLiteral, b32)
		}
		return
	case d.Name == "s_set_gpr_idx_on":
		d.Imm = int32(d.field(15, 8))
		d.refuseModifier(d.Imm > 15, "gpr_idx")
	}
	d.Src[0] = d.operand(d.field(7, 0), d.op.src[0])
	d.Src[1] = d.operand(d.field(15, 8), d.op.src[1])
}
