package machine

import (
	"cmp"
	"math"
	"math/bits"
	"strings"
	"sync"

	"github.com/trivet/trivet/internal/amdgpu/isa"
)

// scalarOperation computes a result, and may read and set SCC. Sources of 32 bits arrive extended with zeros.
type scalarOperation func(w *wave, a, b uint64) uint64

var scalarOperations = sync.OnceValue(func() map[string]scalarOperation {
	table := map[string]scalarOperation{
		"s_add_u32":  func(w *wave, a, b uint64) uint64 { return w.carry(a + b) },
		"s_sub_u32":  func(w *wave, a, b uint64) uint64 { return w.carry(a - b) },
		"s_addc_u32": func(w *wave, a, b uint64) uint64 { return w.carry(a + b + bit(w.scc)) },
		"s_subb_u32": func(w *wave, a, b uint64) uint64 { return w.carry(a - b - bit(w.scc)) },
		"s_add_i32":  func(w *wave, a, b uint64) uint64 { return w.overflow(signed(a) + signed(b)) },
		"s_sub_i32":  func(w *wave, a, b uint64) uint64 { return w.overflow(signed(a) - signed(b)) },

		"s_min_u32": func(w *wave, a, b uint64) uint64 { return w.pick(a < b, a, b) },
		"s_max_u32": func(w *wave, a, b uint64) uint64 { return w.pick(a > b, a, b) },
		"s_min_i32": func(w *wave, a, b uint64) uint64 { return w.pick(signed(a) < signed(b), a, b) },
		"s_max_i32": func(w *wave, a, b uint64) uint64 { return w.pick(signed(a) > signed(b), a, b) },

		"s_add_u64":    func(_ *wave, a, b uint64) uint64 { return a + b },
		"s_sub_u64":    func(_ *wave, a, b uint64) uint64 { return a - b },
		"s_mul_u64":    func(_ *wave, a, b uint64) uint64 { return a * b },
		"s_mul_i32":    func(_ *wave, a, b uint64) uint64 { return a * b },
		"s_mul_hi_u32": func(_ *wave, a, b uint64) uint64 { return a * b >> 32 },
		"s_mul_hi_i32": func(_ *wave, a, b uint64) uint64 { return uint64(signed(a) * signed(b) >> 32) },

		"s_abs_i32":     func(w *wave, a, _ uint64) uint64 { return w.nonZero(uint64(max(signed(a), -signed(a)))) },
		"s_absdiff_i32": func(w *wave, a, b uint64) uint64 { return w.nonZero(uint64(max(signed(a-b), -signed(a-b)))) },

		"s_ashr_i32": func(w *wave, a, b uint64) uint64 { return w.nonZero(uint64(signed(a) >> (b & 31))) },
		"s_ashr_i64": func(w *wave, a, b uint64) uint64 { return w.nonZero(uint64(int64(a) >> (b & 63))) },
		"s_bfe_u32":  func(w *wave, a, b uint64) uint64 { return w.nonZero(wideField(a, b&31, b)) },
		"s_bfe_u64":  func(w *wave, a, b uint64) uint64 { return w.nonZero(wideField(a, b&63, b)) },
		"s_bfe_i32":  func(w *wave, a, b uint64) uint64 { return w.nonZero(wideField(signed(a), b&31, b)) },
		"s_bfe_i64":  func(w *wave, a, b uint64) uint64 { return w.nonZero(wideField(int64(a), b&63, b)) },

		"s_sext_i32_i8":   func(_ *wave, a, _ uint64) uint64 { return uint64(int8(a)) },
		"s_sext_i32_i16":  func(_ *wave, a, _ uint64) uint64 { return uint64(int16(a)) },
		"s_flbit_i32":     func(_ *wave, a, _ uint64) uint64 { return uint64(firstFromTop(uint64(signed(a)^signed(a)>>31), 32)) },
		"s_flbit_i32_i64": func(_ *wave, a, _ uint64) uint64 { return uint64(firstFromTop(a^uint64(int64(a)>>63), 64)) },

		"s_pack_ll_b32_b16": func(_ *wave, a, b uint64) uint64 { return a&0xffff | b<<16 },
		"s_pack_lh_b32_b16": func(_ *wave, a, b uint64) uint64 { return a&0xffff | b&^0xffff },
		"s_pack_hl_b32_b16": func(_ *wave, a, b uint64) uint64 { return a>>16 | b<<16 },
		"s_pack_hh_b32_b16": func(_ *wave, a, b uint64) uint64 { return a>>16 | b&^0xffff },
	}
	for i, digit := range "1234" {
		table["s_lshl"+string(digit)+"_add_u32"] = func(w *wave, a, b uint64) uint64 { return w.carry(a<<(i+1) + b) }
	}
	addScalarBitOperations(table, "_b32", 32)
	addScalarBitOperations(table, "_b64", 64)
	addScalarComparisons(table)
	return table
})

var scalarLogic = map[string]func(a, b uint64) uint64{
	"s_and":   func(a, b uint64) uint64 { return a & b },
	"s_or":    func(a, b uint64) uint64 { return a | b },
	"s_xor":   func(a, b uint64) uint64 { return a ^ b },
	"s_nand":  func(a, b uint64) uint64 { return ^(a & b) },
	"s_nor":   func(a, b uint64) uint64 { return ^(a | b) },
	"s_xnor":  func(a, b uint64) uint64 { return ^(a ^ b) },
	"s_andn1": func(a, b uint64) uint64 { return ^a & b },
	"s_andn2": func(a, b uint64) uint64 { return a & ^b },
	"s_orn1":  func(a, b uint64) uint64 { return ^a | b },
	"s_orn2":  func(a, b uint64) uint64 { return a | ^b },
	"s_not":   func(a, _ uint64) uint64 { return ^a },
}

func addScalarBitOperations(table map[string]scalarOperation, suffix string, width int) {
	ones, last := uint64(math.MaxUint64)>>(64-width), uint64(width-1)
	for name, f := range scalarLogic {
		table[name+suffix] = func(w *wave, a, b uint64) uint64 { return w.nonZero(f(a, b) & ones) }
		table[name+"_saveexec"+suffix] = func(w *wave, a, _ uint64) uint64 {
			saved := w.exec()
			w.setWide(isa.Exec, w.nonZero(f(a, saved)&ones))
			return saved
		}
	}
	for name, op := range map[string]scalarOperation{
		"s_mov":     func(_ *wave, a, _ uint64) uint64 { return a },
		"s_cmov":    func(w *wave, a, old uint64) uint64 { return w.pick(w.scc, a, old) },
		"s_cselect": func(w *wave, a, b uint64) uint64 { return w.pick(w.scc, a, b) },
		"s_lshl":    func(w *wave, a, b uint64) uint64 { return w.nonZero(a << (b & last) & ones) },
		"s_lshr":    func(w *wave, a, b uint64) uint64 { return w.nonZero(a >> (b & last)) },
		"s_bfm":     func(_ *wave, a, b uint64) uint64 { return (1<<(a&last) - 1) << (b & last) },
		"s_brev":    func(_ *wave, a, _ uint64) uint64 { return bits.Reverse64(a) >> (64 - width) },
		"s_bitset0": func(_ *wave, a, old uint64) uint64 { return old &^ (1 << (a & last)) },
		"s_bitset1": func(_ *wave, a, old uint64) uint64 { return old | 1<<(a&last) },
		"s_bitcmp0": func(w *wave, a, b uint64) uint64 { return w.nonZero(^a >> (b & last) & 1) },
		"s_bitcmp1": func(w *wave, a, b uint64) uint64 { return w.nonZero(a >> (b & last) & 1) },

		"s_bcnt0_i32": func(w *wave, a, _ uint64) uint64 { return w.nonZero(uint64(width - bits.OnesCount64(a))) },
		"s_bcnt1_i32": func(w *wave, a, _ uint64) uint64 { return w.nonZero(uint64(bits.OnesCount64(a))) },
		"s_ff0_i32":   func(_ *wave, a, _ uint64) uint64 { return uint64(firstFromBottom(^a & ones)) },
		"s_ff1_i32":   func(_ *wave, a, _ uint64) uint64 { return uint64(firstFromBottom(a)) },
		"s_flbit_i32": func(_ *wave, a, _ uint64) uint64 { return uint64(firstFromTop(a, width)) },
	} {
		table[name+suffix] = op
	}
}

func addScalarComparisons(table map[string]scalarOperation) {
	for outcomes, name := range isa.IntegerConditions {
		name = "s_cmp_" + strings.Replace(name, "ne", "lg", 1)
		satisfied := func(order int) uint64 { return uint64(outcomes >> (order + 1) & 1) }
		table[name+"_i32"] = func(w *wave, a, b uint64) uint64 { return w.nonZero(satisfied(cmp.Compare(signed(a), signed(b)))) }
		table[name+"_u32"] = func(w *wave, a, b uint64) uint64 { return w.nonZero(satisfied(cmp.Compare(a, b))) }
		table[name+"_u64"] = table[name+"_u32"]
	}
}

func signed(a uint64) int64 { return int64(int32(a)) }

// wideField takes its width from bits 16 to 22 of control.
func wideField[T int64 | uint64](a T, shift, control uint64) uint64 {
	spare := 64 - min(control>>16&127, 64)
	return uint64(a >> shift << spare >> spare)
}

// These four set SCC from a result, and pass the result on.

func (w *wave) carry(result uint64) uint64 {
	w.scc = result>>32 != 0
	return result
}

func (w *wave) overflow(result int64) uint64 {
	w.scc = result != int64(int32(result))
	return uint64(result)
}

func (w *wave) nonZero(result uint64) uint64 {
	w.scc = result != 0
	return result
}

func (w *wave) pick(first bool, a, b uint64) uint64 {
	if w.scc = first; first {
		return a
	}
	return b
}

// scalarStep returns nil for an instruction that is not in the table.
func scalarStep(in *isa.Inst) step {
	name, dst := in.Name, in.Dst
	a, b := scalarReader(in.Src[0]), scalarReader(in.Src[1])
	switch in.Encoding {
	case isa.SOP1:
		b = scalarReader(dst)
	case isa.SOPK: // An ordinary operation, on the destination and an immediate.
		name = strings.Replace(name, "k_", "_", 1)
		immediate := uint64(uint32(in.Imm))
		if dst.Type.Class == isa.Unsigned {
			immediate &= 0xffff
		}
		a, b = scalarReader(dst), func(*wave) uint64 { return immediate }
		if strings.HasSuffix(name, "mov_i32") {
			name, a, b = strings.Replace(name, "_i32", "_b32", 1), b, a
		} else if strings.HasPrefix(name, "s_cmp") {
			dst = isa.Operand{}
		}
	}
	op, write := scalarOperations()[name], scalarWriter(dst)
	if op == nil {
		return nil
	}
	return func(w *wave) { write(w, op(w, a(w), b(w))) }
}
