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
	words := []string{in.Name + in.suffix()}
	if len(line.operands) > 0 {
		words = append(words, strings.Join(line.operands, ", "))
	}
	return strings.Join(append(words, line.modifiers...), " ")
}

func (in *Inst) suffix() string {
	switch {
	case in.SDWA != nil:
		return "_sdwa"
	case in.DPP != nil:
		return "_dpp"
	case !in.hasTwoForms:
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
		return map[int]string{SharedBase: "src_shared_base", PrivateBase: "src_private_base", SCC: "src_scc"}[o.Index]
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
	const generalRegisters, flatScratch = 102, 102
	pair, isPair := map[int]string{flatScratch: "flat_scratch", VCC: "vcc", Exec: "exec"}[o.Index&^1]
	switch {
	case o.Index%min(o.Words, 4) != 0:
		return ""
	case o.Index+o.Words <= generalRegisters:
		return registers("s", o.Index, o.Words)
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
	if o.Type.Bits == 16 && o.Index == codeLiteral {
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

func (in *Inst) registerText() string {
	shift, width := in.ModeBits()
	if shift == 0 && width == 32 {
		return "hwreg(HW_REG_MODE)"
	}
	return fmt.Sprintf("hwreg(HW_REG_MODE, %d, %d)", shift, width)
}

func (a *assembly) scalar(in *Inst) {
	imm := uint16(in.Imm)
	if strings.HasPrefix(in.Name, "s_setreg") {
		a.operand("%s", in.registerText())
	}
	a.present(in.Dst, in.Src[0], in.Src[1])
	switch {
	case in.Name == "s_waitcnt":
		a.counters(int(imm))
	case in.Name == "s_getreg_b32":
		a.operand("%s", in.registerText())
	case in.Name == "s_set_gpr_idx_on":
		var indexed []string
		for i, name := range []string{"SRC0", "SRC1", "SRC2", "DST"} {
			if imm>>i&1 != 0 {
				indexed = append(indexed, name)
			}
		}
		a.operand("gpr_idx(%s)", strings.Join(indexed, ","))
	case in.Encoding == SOPK && !strings.HasPrefix(in.Name, "s_setreg"):
		a.operand("%#x", imm)
	case strings.Contains(in.Name, "branch") || in.Name == "s_endpgm" && imm != 0:
		a.operand("%d", imm)
	case containsAny(in.Name, "s_nop", "s_sleep", "s_setprio", "s_trap"):
		a.present(Operand{Place: Constant, Index: codeLiteral, Literal: uint32(imm)})
	}
}

// counters prints the counters that s_waitcnt waits for: those below their maximum, or else all.
func (a *assembly) counters(imm int) {
	vector, export, scalar := imm&15|imm>>14<<4, imm>>4&7, imm>>8&15
	all := vector == 63 && export == 7 && scalar == 15
	a.modifier(all || vector != 63, "vmcnt(%d)", vector)
	a.modifier(all || export != 7, "expcnt(%d)", export)
	a.modifier(all || scalar != 15, "lgkmcnt(%d)", scalar)
}

func (a *assembly) vector(in *Inst) {
	a.present(in.Dst, in.Carry)
	isPacked := strings.HasPrefix(in.Name, "v_pk_")
	sources, negated := 0, uint8(0)
	for i, src := range in.Src {
		if src.Place == None || i == 2 && in.Accumulates {
			break
		}
		sources++
		if isPacked && src.Neg {
			src.Neg, negated = false, negated|1<<i
		}
		if src.Index == codeLiteral && src.Place == Constant && containsAny(in.Name, "mk_", "ak_") {
			a.operand("%#x", src.Literal)
			continue
		}
		a.source(src, in.SDWA != nil && i < 2 && in.SDWA.SignExtend[i])
	}
	if in.Encoding == VOP3P && in.Matrix == nil {
		usualHigh := uint8(1<<sources - 1)
		if strings.Contains(in.Name, "_mix") {
			usualHigh = 0
		}
		a.modifier(in.OpSel&7 != 0, "op_sel:%s", bitList(in.OpSel, sources))
		a.modifier(in.OpSelHi != usualHigh, "op_sel_hi:%s", bitList(in.OpSelHi, sources))
		a.modifier(negated != 0, "neg_lo:%s", bitList(negated, sources))
		a.modifier(in.NegHi != 0, "neg_hi:%s", bitList(in.NegHi, sources))
	} else {
		a.modifier(in.OpSel != 0, "op_sel:%s", bitList(in.OpSel&7|in.OpSel>>3<<sources, sources+1))
	}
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

func (a *assembly) source(o Operand, signExtended bool) {
	text := o.String()
	if o.Abs {
		text = "|" + text + "|"
	}
	switch {
	case signExtended:
		text = "sext(" + text + ")"
	case o.Neg && o.Place == Constant && !o.Abs:
		text = "neg(" + text + ")"
	case o.Neg:
		text = "-" + text
	}
	a.operands = append(a.operands, text)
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
		a.modifier(m.cache[0], "glc")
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
	for i, name := range [...][3]string{GFX942: {"sc0", "nt", "sc1"}, GFX90A: {"glc", "slc", "scc"}}[in.Processor] {
		a.modifier(m.cache[i], "%s", name)
	}
}
