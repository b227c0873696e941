package isa

import "strings"

// shortVector decodes VOP1, VOP2 and VOPC, with their SDWA and DPP extensions.
func (d *decoder) shortVector() {
	op := d.op
	codes := []int{d.field(8, 0), codeFirstVGPR + d.field(16, 9), VCC}
	carry := VCC
	switch codes[0] {
	case codeSDWA:
		carry = d.sdwa(codes)
	case codeDPP:
		d.dpp(codes)
	}
	extended := d.SDWA != nil || d.DPP != nil
	switch {
	case op.accumulates:
		codes[2] = codeFirstVGPR + d.field(24, 17)
	case op.literal >= 0:
		codes[2], codes[op.literal] = codes[1], codeLiteral
	}
	for i, code := range codes {
		d.Src[i] = d.operand(code, op.src[i])
	}
	if op.carries || d.Encoding == VOPC {
		d.Carry = d.scalarRegister(carry, laneMask)
	}
	d.vectorResult(d.field(24, 17))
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

func (d *decoder) hasOnlyShortForm() bool {
	return d.op.literal >= 0 || containsAny(d.Name, "v_nop", "v_readfirstlane", "v_swap", "v_accvgpr_mov")
}

// vectorResult decodes the destination, and the few operands that are not in the usual register file.
func (d *decoder) vectorResult(number int) {
	if strings.HasPrefix(d.Name, "v_read") {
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
	fromVector := containsAny(d.Name, "v_read", "v_swap", "v_accvgpr_mov", "v_accvgpr_read")
	if fromVector != (d.Src[0].Place == VGPR || d.Src[0].Place == AGPR) && (fromVector || d.Name == "v_writelane_b32") ||
		strings.HasSuffix(d.Name, "lane_b32") && d.Src[1].Place == VGPR {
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

func (d *decoder) dpp(codes []int) {
	d.Size, codes[0] = 8, codeFirstVGPR+d.field(39, 32)
	d.DPP = &DPP{
		Control: d.field(48, 40), ZeroFill: d.flag(51),
		BankMask: uint8(d.field(59, 56)), RowMask: uint8(d.field(63, 60)),
	}
	broadcast := d.DPP.Control&^15 == dppRowNewBroadcast
	d.refuseModifier(d.DPP.controlText() == "" || d.Encoding == VOPC || d.op.src[0].Bits == 64 && !broadcast, "dpp")
}

// longVector decodes VOP3.
func (d *decoder) longVector() {
	op := d.op
	d.Clamp, d.OMod = d.flag(15), d.field(60, 59)
	for i, t := range op.src {
		code := d.field(40+9*i, 32+9*i)
		if i == 2 && op.accumulates {
			code = codeFirstVGPR + d.field(7, 0)
		}
		d.Src[i] = d.operand(code, t)
		d.Src[i].Neg, d.Src[i].Abs = d.flag(61+i), !op.carries && d.flag(8+i)
	}
	d.vectorResult(d.field(7, 0))
	switch {
	case d.hasOnlyShortForm():
		d.refuse("it has no 64-bit form")
	case op.carries:
		d.Carry = d.scalarRegister(d.field(14, 8), laneMask)
		d.checkModifiers()
		return
	case op.dst == Type{}:
		d.Carry = d.scalarRegister(d.field(7, 0), laneMask)
	}
	d.KeepsHalf = !d.hasTwoForms && op.src[0].Bits == 16 && !strings.Contains(d.Name, "_legacy_")
	d.OpSel = uint8(d.field(14, 11))
	for i, o := range [...]Operand{d.Src[0], d.Src[1], d.Src[2], d.Dst} {
		d.refuseModifier(d.OpSel>>i&1 != 0 && (!d.KeepsHalf || o.Type.Bits != 16), "op_sel")
	}
	d.checkModifiers()
}

func (d *decoder) checkModifiers() {
	for i, src := range d.Src {
		isFloat := src.Type.Class == Float && (i < 2 || !d.Accumulates) || d.Name == "v_cndmask_b32" && i < 2 && d.SDWA == nil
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
	for i, t := range d.op.src {
		if t.Bits != 0 {
			present |= 1 << i
			d.Src[i] = d.operandOf(d.field(40+9*i, 32+9*i), t, words)
		}
		d.Src[i].Neg, d.Src[i].isPacked = d.flag(61+i), isPacked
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

func (d *decoder) matrix() {
	op := d.op
	d.Matrix = op.matrix
	d.refuseModifier(d.field(14, 8) != 0 || d.field(63, 61) != 0, "cbsz, abid or blgp")
	for i := range 2 {
		if d.Src[i] = d.operand(d.field(40+9*i, 32+9*i), op.src[i]); d.Src[i].Place != VGPR {
			d.refuse("A and B must be in vector registers")
		}
		d.Src[i] = accumulated(d.Src[i], d.flag(59+i))
	}
	words := op.matrix.Size * op.matrix.Size / 64 * wordsOf(op.dst)
	d.Dst = accumulated(d.operandOf(codeFirstVGPR+d.field(7, 0), op.dst, words), d.flag(15))
	d.Src[2] = accumulated(d.operandOf(d.field(58, 50), op.dst, words), d.flag(15))
	if d.Src[2].Place == SGPR || d.Src[2].Place == Special {
		d.refuse("C must be a constant or in vector registers")
	}
}
