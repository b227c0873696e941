package machine

import (
	"strings"

	"github.com/trivet/trivet/internal/amdgpu/isa"
)

var branchConditions = map[string]func(*wave) bool{
	"s_branch":         func(*wave) bool { return true },
	"s_cbranch_scc0":   func(w *wave) bool { return !w.scc },
	"s_cbranch_scc1":   func(w *wave) bool { return w.scc },
	"s_cbranch_vccz":   func(w *wave) bool { return w.vcc() == 0 },
	"s_cbranch_vccnz":  func(w *wave) bool { return w.vcc() != 0 },
	"s_cbranch_execz":  func(w *wave) bool { return w.exec() == 0 },
	"s_cbranch_execnz": func(w *wave) bool { return w.exec() != 0 },
}

// jumpStep returns the step of an instruction that ends a block, or else nil. next is the address after it.
func jumpStep(in *isa.Inst, next uint64) step {
	if taken, ok := branchConditions[in.Name]; ok {
		target := next + 4*uint64(in.Imm)
		return func(w *wave) {
			if taken(w) {
				w.pc = target
			}
		}
	}
	switch in.Name {
	case "s_setpc_b64", "s_swappc_b64":
		target, link := scalarReader(in.Src[0]), scalarWriter(in.Dst)
		return func(w *wave) {
			w.pc = target(w)
			link(w, next)
		}
	case "s_barrier":
		return func(w *wave) {
			w.signal(next)
			w.awaitBarrier()
		}
	case "s_barrier_wait":
		return (*wave).awaitBarrier
	case "s_code_end":
		return func(w *wave) { w.fail("the wave has run past the end of the code") }
	case "s_endpgm":
		return func(w *wave) { w.state = ended }
	case "s_trap":
		return func(w *wave) { w.fail("the kernel trapped") }
	}
	return nil
}

// isIdle reports whether an instruction only concerns the timing of arithmetic, or something else that is not modelled.
func isIdle(in *isa.Inst) bool {
	switch in.Name {
	case "s_nop", "v_nop", "s_sleep", "s_setprio", "s_icache_inv", "s_clause", "s_delay_alu", "s_wait_alu", "s_sendmsg",
		"s_set_inst_prefetch_distance", "s_wait_samplecnt", "s_wait_bvhcnt", "s_wait_expcnt":
		return true
	}
	return false
}

// stateStep returns the step of an instruction on the wave's hidden state, or else nil.
func stateStep(in *isa.Inst, next uint64, initialMode uint32) step {
	switch {
	case in.Name == "s_getpc_b64":
		return func(w *wave) { w.setWide(in.Dst.Index, next) }
	case in.Name == "s_barrier_signal":
		return func(w *wave) { w.signal(next) }
	case strings.HasPrefix(in.Name, "s_set_gpr_idx_"):
		return indexStep(in)
	case strings.HasPrefix(in.Name, "s_getreg") || strings.HasPrefix(in.Name, "s_setreg") || in.Name == "s_denorm_mode":
		return modeStep(in, initialMode)
	}
	return waitStep(in)
}

// indexStep serves code that indexes registers as an array. M0 keeps the index, and from bit 12 the operands it moves.
func indexStep(in *isa.Inst) step {
	if in.Name == "s_set_gpr_idx_off" {
		return func(w *wave) { w.index = [4]int{} }
	}
	read := scalarReader(in.Src[0])
	return func(w *wave) {
		m0 := w.sgpr[isa.M0]&^0xff | uint32(read(w))&0xff
		if in.Encoding == isa.SOPC {
			m0 = m0&^0xf000 | uint32(in.Imm)<<12
		}
		w.sgpr[isa.M0] = m0
		for i := range w.index {
			w.index[i] = int(m0 & 0xff * (m0 >> (12 + i) & 1))
		}
	}
}

// Fields of the mode register.
const (
	modeRounding       = 0x0f // zero is to nearest even
	modeKeepDenormal32 = 0x30
	modeKeepDenormal   = 0xc0 // float16 and float64
	modeClampNaN       = 0x100
	modeIEEE           = 0x200
)

// supportsMode accepts what compilers use: nearest-even rounding, and denormals kept in all types but maybe float32.
func supportsMode(mode uint32) bool {
	denormals := mode & modeKeepDenormal32
	return mode&(modeRounding|modeKeepDenormal) == modeKeepDenormal && (denormals == 0 || denormals == modeKeepDenormal32)
}

func modeStep(in *isa.Inst, initial uint32) step {
	shift, width := in.ModeBits()
	read := scalarReader(in.Dst)
	if in.Name == "s_denorm_mode" {
		shift, width, read = 4, 4, func(*wave) uint64 { return uint64(in.Imm) }
	} else if in.Dst.Place == isa.None {
		read = scalarReader(in.Src[0])
	}
	mask := uint32((uint64(1)<<width - 1) << shift)
	if in.Name == "s_getreg_b32" {
		return func(w *wave) { w.sgpr[in.Dst.Index] = w.mode & mask >> shift }
	}
	return func(w *wave) {
		w.mode = w.mode&^mask | uint32(read(w))<<shift&mask
		// A kernel that starts with denormals was translated without the code that flushes them.
		if !supportsMode(w.mode) || initial&^w.mode != 0 || (w.mode^initial)&^modeKeepDenormal32 != 0 {
			w.fail("the floating-point mode %#x is not supported", w.mode)
		}
	}
}
