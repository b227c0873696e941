package isa

import (
	"fmt"
	"strings"
)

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
	a.present(in.Dst)
	for i, src := range in.Src {
		if src.Place != None && (i < 2 || !in.Accumulates) {
			a.source(in, i)
		}
	}
	switch {
	case in.Name == "s_waitcnt":
		a.counters(in)
	case in.Name == "s_delay_alu":
		a.operand("%s", delayText(imm))
	case in.Name == "s_sendmsg":
		a.operand("sendmsg(MSG_DEALLOC_VGPRS)")
	case in.Name == "s_wait_alu":
		a.dependencies(imm)
	case containsAny(in.Name, "s_wait_", "s_barrier_wait", "s_clause", "s_set_inst_prefetch"):
		a.operand("%#x", imm)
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
	case containsAny(in.Name, "s_nop", "s_sleep", "s_setprio", "s_trap", "s_denorm_mode"):
		a.present(Operand{Place: Constant, Index: codeLiteral, Literal: uint32(imm)})
	}
}

// counters prints the counters that s_waitcnt waits for: those below their maximum, or else all.
func (a *assembly) counters(in *Inst) {
	const exportLimit = 7
	vector, export, lds := in.waitFields()
	vectorLimit, ldsLimit := in.Processor.CounterLimit(VectorLoads), in.Processor.CounterLimit(LDSAccesses)
	all := vector == vectorLimit && export == exportLimit && lds == ldsLimit
	a.modifier(all || vector != vectorLimit, "vmcnt(%d)", vector)
	a.modifier(all || export != exportLimit, "expcnt(%d)", export)
	a.modifier(all || lds != ldsLimit, "lgkmcnt(%d)", lds)
}

var (
	delayCauses = strings.Fields(`NO_DEP VALU_DEP_1 VALU_DEP_2 VALU_DEP_3 VALU_DEP_4 TRANS32_DEP_1 TRANS32_DEP_2 TRANS32_DEP_3
		FMA_ACCUM_CYCLE_1 SALU_CYCLE_1 SALU_CYCLE_2 SALU_CYCLE_3`)
	delaySkips = strings.Fields("SAME NEXT SKIP_1 SKIP_2 SKIP_3 SKIP_4")
)

func delayText(imm uint16) string {
	var parts []string
	add := func(label string, value uint16, names []string) {
		switch {
		case int(value) >= len(names):
			parts = append(parts, fmt.Sprintf("%s(%d)", label, value))
		case value != 0:
			parts = append(parts, label+"("+names[value]+")")
		}
	}
	add("instid0", imm&15, delayCauses)
	add("instskip", imm>>4&7, delaySkips)
	add("instid1", imm>>7&15, delayCauses)
	if len(parts) == 0 {
		return "0"
	}
	return strings.Join(parts, " | ")
}

// dependencyCounters are the fields of s_wait_alu, in the order that they are printed.
var dependencyCounters = []struct {
	name         string
	shift, limit uint16
}{{"hold_cnt", 7, 1}, {"sa_sdst", 0, 1}, {"va_vdst", 12, 15}, {"va_sdst", 9, 7}, {"va_ssrc", 8, 1}, {"va_vcc", 1, 1}, {"vm_vsrc", 2, 7}}

func (a *assembly) dependencies(imm uint16) {
	const unnamed = 0x60
	if imm&unnamed != 0 {
		a.operand("%#x", imm)
		return
	}
	for _, c := range dependencyCounters {
		count := imm >> c.shift & c.limit
		a.modifier(count != c.limit || imm|unnamed == 0xffff, "depctr_%s(%d)", c.name, count)
	}
}
