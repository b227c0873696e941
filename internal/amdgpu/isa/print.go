package isa

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// String returns the instruction as llvm-objdump prints it, except that a swizzle pattern stays a number.
func (in *Inst) String() string {
	var line assembly
	switch {
	case in.Memory != nil:
		line.memory(in)
	case in.Encoding <= SOPP:
		line.scalar(in)
	default:
		line.vector(in)
	}
	words := []string{in.Mnemonic + in.suffix()}
	if len(line.operands) > 0 {
		words = append(words, strings.Join(line.operands, ", "))
	}
	line.modifier(in.Dual != nil, ":: %v", in.Dual)
	return strings.Join(append(words, line.modifiers...), " ")
}

func (in *Inst) suffix() string {
	switch {
	case in.SDWA != nil:
		return "_sdwa"
	case in.DPP != nil && in.Encoding == VOP3:
		return "_e64_dpp"
	case in.DPP != nil:
		return "_dpp"
	case !in.hasTwoForms || in.Mnemonic == "v_dot2acc_f32_f16":
		return ""
	case in.Encoding == VOP3:
		return "_e64"
	}
	return "_e32"
}

// String returns the operand without its modifiers.
func (o Operand) String() string {
	switch o.Place {
	case SGPR:
		return o.scalarName()
	case VGPR:
		return registers("v", o.Index, o.Words)
	case AGPR:
		return registers("a", o.Index, o.Words)
	case Special:
		return map[int]string{Null: "null", SharedBase: "src_shared_base", PrivateBase: "src_private_base", SCC: "src_scc"}[o.Index]
	case Constant:
		return o.constantText()
	}
	return "off"
}

func registers(file string, first, count int) string {
	if count == 1 {
		return file + strconv.Itoa(first)
	}
	return fmt.Sprintf("%s[%d:%d]", file, first, first+count-1)
}

// scalarName is empty for registers that are misaligned, or that a kernel has no use for.
func (o Operand) scalarName() string {
	const flatScratch, temporaries = 102, 16
	general, alignment := flatScratch, min(o.Words, 4)
	if o.onRDNA {
		general = VCC
	}
	if o.Words == 3 {
		alignment = 4
	}
	pair, isPair := map[int]string{flatScratch: "flat_scratch", VCC: "vcc", Exec: "exec"}[o.Index&^1]
	switch {
	case o.Index%alignment != 0:
		return ""
	case o.Index+o.Words <= general:
		return registers("s", o.Index, o.Words)
	case o.onRDNA && o.Index >= TTMP && o.Index+o.Words <= TTMP+temporaries:
		return registers("ttmp", o.Index-TTMP, o.Words)
	case isPair && o.Words == 2:
		return pair
	case isPair && o.Words == 1:
		return pair + [...]string{"_lo", "_hi"}[o.Index%2]
	case o.Index == M0 && o.Words == 1:
		return "m0"
	}
	return ""
}

func (o Operand) constantText() string {
	value := o.Value()
	if o.Type.Bits == 16 && o.Index == codeLiteral && !o.isPacked {
		value &= 0xffff
	}
	signed := int64(value)
	if o.Type.Bits < 64 {
		signed = int64(int32(value))
	}
	if -16 <= signed && signed <= 64 {
		return strconv.FormatInt(signed, 10)
	}
	for i, x := range inlineFloats {
		switch {
		case value != floatBits(x, o.Type):
		case o.Type.Bits == 16 && o.Type.Class != Float && !o.isPacked:
			return fmt.Sprintf("%#x", floatBits(x, F16))
		case codeFirstFloat+i != codeInverse2Pi:
			return strconv.FormatFloat(x, 'f', 1, 64)
		default:
			return strconv.FormatFloat(x, 'f', -1, max(o.Type.Bits, 32))
		}
	}
	if o.Type.Bits == 64 {
		value = uint64(o.Literal)
	}
	return fmt.Sprintf("%#x", value)
}

// assembly collects the two halves of a line: operands, between commas, then modifiers.
type assembly struct{ operands, modifiers []string }

// present adds the operands that exist.
func (a *assembly) present(operands ...Operand) {
	for _, o := range operands {
		if o.Place != None {
			a.operands = append(a.operands, o.String())
		}
	}
}

func (a *assembly) operand(format string, args ...any) {
	a.operands = append(a.operands, fmt.Sprintf(format, args...))
}

func (a *assembly) modifier(present bool, format string, args ...any) {
	if present {
		a.modifiers = append(a.modifiers, fmt.Sprintf(format, args...))
	}
}

func (a *assembly) vector(in *Inst) {
	if in.Dst.Place != None {
		a.operand("%s", in.operandText(in.Dst, 3))
	}
	a.present(in.Carry)
	sources, negated := 0, uint8(0)
	for i, src := range in.Src {
		if src.Place == None || i == 2 && (in.Accumulates || in.Encoding == VOPD && src.Type.Class == LaneMask) {
			break
		}
		sources++
		if src.isPacked && src.Neg || i < 2 && in.Signs[i] {
			negated |= 1 << i
		}
		a.source(in, i)
	}
	if in.Encoding == VOP3P && in.Matrix == nil {
		usualHigh := uint8(1<<sources - 1)
		if strings.Contains(in.Name, "_mix") {
			usualHigh = 0
		}
		a.modifier(in.OpSel&7 != 0, "op_sel:%s", bitList(in.OpSel, sources))
		a.modifier(in.OpSelHi != usualHigh, "op_sel_hi:%s", bitList(in.OpSelHi, sources))
	} else if in.Encoding == VOP3 {
		if in.Accumulates {
			sources++
		}
		a.modifier(in.OpSel != 0, "op_sel:%s", bitList(in.OpSel&(1<<sources-1)|in.OpSel>>3<<sources, sources+1))
	}
	a.modifier(negated != 0, "neg_lo:%s", bitList(negated, sources))
	a.modifier(in.NegHi != 0, "neg_hi:%s", bitList(in.NegHi, sources))
	a.modifier(in.Clamp, "clamp")
	a.modifier(in.OMod != 0, "%s", [...]string{"", "mul:2", "mul:4", "div:2"}[in.OMod])
	if s := in.SDWA; s != nil {
		parts := [...]string{"BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"}
		fills := [...]string{"PAD", "SEXT", "PRESERVE"}
		a.modifier(in.Encoding != VOPC, "dst_sel:%s dst_unused:UNUSED_%s", parts[s.Dst], fills[s.Fill])
		a.modifier(true, "src0_sel:%s", parts[s.Src[0]])
		a.modifier(sources > 1, "src1_sel:%s", parts[s.Src[1]])
	}
	if p := in.DPP; p != nil {
		a.modifier(true, "%s row_mask:%#x bank_mask:%#x", p.controlText(), p.RowMask, p.BankMask)
		a.modifier(p.ZeroFill, "bound_ctrl:1")
	}
}

// operandText takes an operand's position among the bits of OpSel. Only in v_mov_b16 does LLVM 19 name the half of a
// register. Elsewhere in a short encoding, a high half's number counts from 128.
func (in *Inst) operandText(o Operand, position int) string {
	high := int(in.OpSel >> position & 1)
	switch {
	case o.Place == VGPR && in.Name == "v_mov_b16":
		return o.String() + [...]string{".l", ".h"}[high]
	case o.Place == VGPR && in.Encoding < VOP3:
		o.Index += high << 7
	case o.Place == Constant && o.Index >= codeFirstFloat && o.Type == F16 && in.Encoding == SOPC:
		o = Operand{Place: Constant, Index: codeLiteral, Literal: uint32(o.Value()), Type: Type{Untyped, 16}}
	}
	return o.String()
}

func (a *assembly) source(in *Inst, i int) {
	o := in.Src[i]
	text := in.operandText(o, i)
	if o.Abs {
		text = "|" + text + "|"
	}
	switch {
	case o.Place == Constant && o.Index == codeLiteral && i == in.literalSource():
		text = fmt.Sprintf("%#x", o.Literal)
	case o.isPacked:
	case in.SDWA != nil && i < 2 && in.SDWA.SignExtend[i]:
		text = "sext(" + text + ")"
	case o.Neg && o.Place == Constant && !o.Abs:
		text = "neg(" + text + ")"
	case o.Neg:
		text = "-" + text
	}
	a.operands = append(a.operands, text)
}

// literalSource returns which source is always a literal, or -1.
func (in *Inst) literalSource() int {
	switch {
	case strings.Contains(in.Name, "mk_"):
		return 1
	case strings.Contains(in.Name, "ak_"):
		return 2
	}
	return -1
}

func bitList(bits uint8, count int) string {
	digits := make([]string, count)
	for i := range digits {
		digits[i] = strconv.Itoa(int(bits >> i & 1))
	}
	return "[" + strings.Join(digits, ",") + "]"
}

func (a *assembly) memory(in *Inst) {
	m := in.Memory
	switch {
	case m.Action == Fence:
	case in.Encoding == SMEM:
		a.present(in.Dst, m.Base, m.ScalarOffset)
		if m.ScalarOffset.Place == None {
			a.operand("%#x", m.Offset)
		} else {
			a.modifier(m.hasOffset, "offset:%#x", m.Offset)
		}
		a.modifiers = append(a.modifiers, m.cache...)
		return
	case in.Encoding == MUBUF:
		a.operand("%v, %v, %v, %v", cmp.Or(in.Dst, in.Src[0]), m.Address, m.Base, m.ScalarOffset)
		a.modifier(m.Address.Place != None, "offen")
	default:
		a.present(in.Dst)
		a.operand("%v", m.Address)
		a.present(in.Src[:]...)
		if in.Encoding == Global || in.Encoding == Scratch {
			a.operand("%v", m.Base)
		}
	}
	a.modifier(m.Offset != 0 && m.Stride == 0, "offset:%d", m.Offset)
	a.modifier(m.Offset != 0 && m.Stride != 0, "offset0:%d", m.Offset)
	a.modifier(m.Offset1 != 0, "offset1:%d", m.Offset1)
	a.modifiers = append(a.modifiers, m.cache...)
}
