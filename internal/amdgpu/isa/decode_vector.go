package isa

import "strings"

// shortVector decodes VOP1, VOP2 and VOPC, with their SDWA and DPP extensions.
func (d *decoder) shortVector() {
	op := d.op
	codes, result := d.sourceCodes(d.field(8, 0), codeFirstVGPR+d.field(16, 9), codeFirstVGPR+d.field(24, 17)), d.field(24, 17)
	carry := VCC
	switch {
	case codes[0] == codeSDWA && !d.Processor.IsRDNA():
		carry = d.sdwa(codes)
	case codes[0] == codeDPP:
		codes[0] = d.dpp()
	}
	extended := d.SDWA != nil || d.DPP != nil
	for i, code := range codes {
		d.Src[i] = d.operand(code, op.src[i])
	}
	if op.carries || d.Encoding == VOPC {
		d.laneMaskResult(carry)
	}
	d.vectorResult(result)
	if d.Processor.IsRDNA() {
		d.namedHalves()
	}
	if d.hasOnlyShortForm() {
		d.hasTwoForms = false
		d.refuseModifier(extended, "sdwa or dpp")
	}
	for i := range 2 {
		src := &d.Src[i]
		switch {
		case d.SDWA != nil:
			src.Neg, src.Abs = d.flag(52+8*i), d.flag(53+8*i)
			d.refuseModifier(src.Words > 1 || d.Dst.Words > 1, "sdwa")
			d.refuseModifier(d.SDWA.SignExtend[i] && (src.Type.Class == Float || src.Place == None), "sext")
		case d.DPP != nil:
			src.Neg, src.Abs = d.flag(52+2*i), d.flag(53+2*i)
		}
	}
	d.checkModifiers()
}

// laneMaskResult decodes where a carry or a comparison goes. On RDNA, one that writes EXEC writes nothing else.
func (d *decoder) laneMaskResult(code int) {
	if !d.Processor.IsRDNA() || !strings.HasPrefix(d.Name, "v_cmpx_") {
		d.Carry = d.scalarRegister(code, d.Processor.laneMask())
	}
}

// namedHalves reads the top bit of a 16-bit operand's register number, with which RDNA's short encodings pick a half.
func (d *decoder) namedHalves() {
	const highHalf = 128
	d.KeepsHalf = true
	for i, o := range []*Operand{&d.Src[0], &d.Src[1], &d.Src[2], &d.Dst} {
		if o.Place == VGPR && o.Type.Bits == 16 && o.Index >= highHalf {
			o.Index -= highHalf
			d.OpSel |= 1 << i
		}
	}
}

// dual decodes VOPD.
func (d *decoder) dual() {
	result := d.field(63, 56)
	d.dualHalf(0, result)
	first, firstOp := d.Inst, d.op
	d.Inst = &Inst{Processor: d.Processor, Encoding: VOPD, Size: d.Size}
	if d.lookUp(d.field(21, 17)) {
		d.dualHalf(32, d.field(55, 49)<<1|^result&1) // one result is in an odd register, and one in an even one
	}
	first.Dual, first.Size = d.Inst, d.Size
	d.Inst, d.op = first, firstOp
}

func (d *decoder) dualHalf(start, result int) {
	for i, code := range d.sourceCodes(d.field(start+8, start), codeFirstVGPR+d.field(start+16, start+9), codeFirstVGPR+result) {
		d.Src[i] = d.operand(code, d.op.src[i])
	}
	d.vectorResult(result)
}

func (d *decoder) hasOnlyShortForm() bool {
	return d.op.literal >= 0 || containsAny(d.Name, "v_nop", "v_readfirstlane", "v_swap", "v_accvgpr_mov")
}

// vectorResult decodes the destination, and the few operands that are not in the usual register file.
func (d *decoder) vectorResult(number int) {
	if strings.HasPrefix(d.Name, "v_read") || strings.HasPrefix(d.Name, "v_s_") {
		d.Dst = d.scalarRegister(number, d.op.dst)
	} else {
		d.Dst = d.vectorRegister(number, d.op.dst)
	}
	switch d.Name {
	case "v_accvgpr_mov_b32":
		d.Dst, d.Src[0] = accumulated(d.Dst, true), accumulated(d.Src[0], true)
	case "v_accvgpr_read_b32":
		d.Src[0] = accumulated(d.Src[0], true)
	case "v_accvgpr_write_b32":
		d.Dst = accumulated(d.Dst, true)
	}
	isVector := func(i int) bool { return d.Src[i].Place == VGPR || d.Src[i].Place == AGPR }
	wantsVector := containsAny(d.Name, "v_read", "v_swap", "v_accvgpr_mov", "v_accvgpr_read", "v_permlane", "v_movrels")
	wantsScalar := containsAny(d.Name, "v_writelane", "v_s_")
	if wantsVector && !isVector(0) || wantsScalar && isVector(0) || strings.Contains(d.Name, "lane") && (isVector(1) || isVector(2)) {
		d.refuse("a source is in the wrong register file")
	}
}

// sdwa replaces the codes of the sources, and returns the register that takes a lane mask.
func (d *decoder) sdwa(codes []int) (carry int) {
	s := &SDWA{Dst: Whole}
	d.SDWA, d.Size, carry = s, 8, VCC
	codes[0] = codeFirstVGPR + d.field(39, 32)
	for i := range 2 {
		s.Src[i], s.SignExtend[i] = Part(d.field(50+8*i, 48+8*i)), d.flag(51+8*i)
		if d.flag(55 + 8*i) {
			codes[i] -= codeFirstVGPR
		}
	}
	if d.Encoding != VOPC {
		s.Dst, s.Fill = Part(d.field(42, 40)), Fill(d.field(44, 43))
		d.Clamp, d.OMod = d.flag(45), d.field(47, 46)
	} else if d.flag(47) {
		carry = d.field(46, 40)
	}
	d.refuseModifier(max(s.Src[0], s.Src[1], s.Dst) > Whole || s.Fill > FillKeep || d.op.accumulates, "sdwa")
	return carry
}

// dpp decodes the word after the instruction, and returns the code of the first source.
func (d *decoder) dpp() (code int) {
	at := 8 * d.baseSize
	d.Size = d.baseSize + 4
	d.DPP = &DPP{
		Control: d.field(at+16, at+8), ZeroFill: d.flag(at + 19),
		BankMask: uint8(d.field(at+27, at+24)), RowMask: uint8(d.field(at+31, at+28)), onRDNA: d.Processor.IsRDNA(),
	}
	isWide := d.op.src[0].Bits == 64 && (d.DPP.onRDNA || d.DPP.Control&^15 != dppRowShare)
	isComparison, crossesLanes := d.op.dst == Type{}, containsAny(d.Name, "lane", "v_movrel", "v_s_")
	d.refuseModifier(d.DPP.controlText() == "" || isComparison || isWide || crossesLanes, "dpp")
	d.refuseModifier(d.DPP.onRDNA && d.flag(at+18), "fi")
	return codeFirstVGPR + d.field(at+7, at)
}

// longVector decodes VOP3.
func (d *decoder) longVector() {
	op := d.op
	d.Clamp, d.OMod = d.flag(15), d.field(60, 59)
	for i, t := range op.src {
		code := d.field(40+9*i, 32+9*i)
		if i == 2 && op.accumulates {
			code = codeFirstVGPR + d.field(7, 0)
		} else if i == 0 && code == codeDPP && d.Processor.IsRDNA() {
			code = d.dpp()
		}
		d.Src[i] = d.operand(code, t)
		d.Src[i].Neg, d.Src[i].Abs = d.flag(61+i), !op.carries && d.flag(8+i)
	}
	d.vectorResult(d.field(7, 0))
	switch {
	case d.hasOnlyShortForm():
		d.refuse("it has no 64-bit form")
	case op.carries:
		d.laneMaskResult(d.field(14, 8))
		d.checkModifiers()
		return
	case op.dst == Type{}:
		d.laneMaskResult(d.field(7, 0))
	}
	d.KeepsHalf = d.Processor.IsRDNA() || !d.hasTwoForms && op.src[0].Bits == 16 && !strings.Contains(d.Name, "_legacy_")
	d.OpSel = uint8(d.field(14, 11))
	d.refuseModifier(op.accumulates && d.flag(13) != d.flag(14), "op_sel")
	for i, o := range [...]Operand{d.Src[0], d.Src[1], d.Src[2], d.Dst} {
		d.refuseModifier(d.OpSel>>i&1 != 0 && (!d.KeepsHalf || o.Type.Bits != 16), "op_sel")
	}
	d.checkModifiers()
}

func (d *decoder) checkModifiers() {
	for i, src := range d.Src {
		isFloat := src.Type.Class == Float && (i < 2 || !d.Accumulates) || strings.HasPrefix(d.Name, "v_cndmask_") && i < 2 && d.SDWA == nil
		d.refuseModifier((src.Neg || src.Abs) && !isFloat, "neg or abs")
	}
	d.refuseModifier(d.OMod != 0 && d.Dst.Type.Class != Float, "omod")
}

// packed decodes VOP3P.
func (d *decoder) packed() {
	if d.op.matrix != nil {
		d.matrix()
		return
	}
	d.Clamp = d.flag(15)
	d.OpSel, d.NegHi = uint8(d.field(13, 11)), uint8(d.field(10, 8))
	d.OpSelHi = uint8(d.field(60, 59) | d.field(14, 14)<<2)
	isPacked, isMixed := strings.HasPrefix(d.Name, "v_pk_"), strings.Contains(d.Name, "_mix")
	words := 1
	if isPacked {
		words = d.op.dst.Bits / 16
	}
	var present uint8
	negated := d.signs()
	for i, t := range d.op.src {
		if t.Bits != 0 {
			present |= 1 << i
			d.Src[i] = d.operandOf(d.field(40+9*i, 32+9*i), t, words)
		}
		d.Src[i].Neg, d.Src[i].isPacked = negated>>i&1 != 0, isPacked
		d.refuseModifier((d.Src[i].Neg || d.NegHi>>i&1 != 0) && (t.Class != Float || !isPacked && !isMixed), "neg_lo or neg_hi")
		if isMixed { // The bits for the high result are free, so they give each source an abs and a type.
			d.Src[i].Abs = d.NegHi>>i&1 != 0
			if d.OpSelHi>>i&1 != 0 {
				d.Src[i].Type = F16
			}
		}
	}
	d.OpSel, d.OpSelHi = d.OpSel&present, d.OpSelHi&present
	switch {
	case isPacked:
		d.Dst = d.operandOf(codeFirstVGPR+d.field(7, 0), d.op.dst, words)
		return
	case isMixed:
		d.NegHi, d.KeepsHalf = 0, true
		if d.Name == "v_fma_mixhi_f16" {
			d.OpSel |= 8
		}
	default:
		d.refuseModifier(d.OpSel != 0 || d.OpSelHi != present, "op_sel")
		d.refuseModifier(d.Clamp && strings.HasPrefix(d.Name, "v_accvgpr"), "clamp")
	}
	d.vectorResult(d.field(7, 0))
}

// signs takes the bits that say which sources of "iu8" are signed, and returns those that negate a source.
func (d *decoder) signs() (negated int) {
	if !strings.HasSuffix(d.Name, "_iu8") {
		return d.field(63, 61)
	}
	d.Signs = [2]bool{d.flag(61), d.flag(62)}
	return d.field(63, 61) &^ 3
}

func (d *decoder) matrix() {
	op, isMFMA := d.op, !d.Processor.IsRDNA()
	d.Matrix = op.matrix
	if isMFMA {
		d.refuseModifier(d.field(14, 8) != 0 || d.field(63, 61) != 0, "cbsz, abid or blgp")
	} else {
		d.Clamp = d.flag(15)
		d.refuseModifier(d.field(13, 8) != 0 || !d.flag(14) || d.field(60, 59) != 3 || d.signs() != 0, "op_sel or neg")
		d.refuseModifier(d.Clamp && op.dst == F32, "clamp")
	}
	for i := range 2 {
		if d.Src[i] = d.operand(d.field(40+9*i, 32+9*i), op.src[i]); d.Src[i].Place != VGPR {
			d.refuse("A and B must be in vector registers")
		}
		d.Src[i] = accumulated(d.Src[i], isMFMA && d.flag(59+i))
	}
	words := op.matrix.Size * op.matrix.Size / d.Processor.WaveSize() * wordsOf(op.dst)
	d.Dst = accumulated(d.operandOf(codeFirstVGPR+d.field(7, 0), op.dst, words), isMFMA && d.flag(15))
	d.Src[2] = accumulated(d.operandOf(d.field(58, 50), op.dst, words), isMFMA && d.flag(15))
	if c := d.Src[2]; c.Place == SGPR || c.Place == Special || c.Place == Constant && c.Index == codeLiteral {
		d.refuse("C must be an inline constant or in vector registers")
	}
}
