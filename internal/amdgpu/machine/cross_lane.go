package machine

import (
	"math/bits"

	"github.com/trivet/trivet/internal/amdgpu/isa"
)

// crossLaneStep returns the step of an instruction that moves values between lanes and scalars, or else nil.
func crossLaneStep(in *isa.Inst) step {
	dst, src := in.Dst.Index, in.Src[0].Index
	value, lane := scalarReader(in.Src[0]), scalarReader(in.Src[1])
	switch in.Name {
	case "v_readfirstlane_b32":
		return func(w *wave) { w.sgpr[dst] = w.vgpr[src][bits.TrailingZeros64(w.exec())%maxLanes] }
	case "v_readlane_b32":
		return func(w *wave) { w.sgpr[dst] = w.vgpr[src][lane(w)%uint64(w.lanes)] }
	case "v_writelane_b32":
		return func(w *wave) { w.vgpr[dst][lane(w)%uint64(w.lanes)] = uint32(value(w)) }
	case "v_swap_b32":
		return func(w *wave) {
			for i := range active(w.exec()) {
				w.vgpr[dst][i], w.vgpr[src][i] = w.vgpr[src][i], w.vgpr[dst][i]
			}
		}
	case "v_permlane16_b32", "v_permlanex16_b32":
		return permuteStep(in)
	}
	return nil
}

// permuteStep has each lane read the one that four bits of two scalars name, in its own row of 16 or in the other.
// It keeps its value if that one is inactive.
func permuteStep(in *isa.Inst) step {
	const rowLanes = 16
	low, high := scalarReader(in.Src[1]), scalarReader(in.Src[2])
	across := map[string]int{"v_permlanex16_b32": rowLanes}[in.Name]
	return func(w *wave) {
		from, selectors, exec := w.vgpr[in.Src[0].Index], low(w)|high(w)<<32, w.exec()
		for lane := range active(exec) {
			if other := (lane&rowLanes ^ across) + int(selectors>>(lane%rowLanes*4)%rowLanes); exec>>other&1 != 0 {
				w.vgpr[in.Dst.Index][lane] = from[other]
			}
		}
	}
}

// shuffleStep moves values between lanes. Inactive lanes give zero.
func shuffleStep(in *isa.Inst) (step, error) {
	offset, address, data := in.Memory.Offset, registerNumber(in.Memory.Address), registerNumber(in.Src[0])
	partner := func(w *wave, lane int) int {
		return int((w.vgpr[address][lane] + uint32(offset)) / 4 % uint32(w.lanes))
	}
	if in.Name == "ds_swizzle_b32" {
		const quadMode, otherModes = 0x8000, 0xc000
		if offset >= otherModes {
			return nil, errUnsupported
		}
		data, partner = address, func(_ *wave, lane int) int {
			if offset&quadMode != 0 {
				return lane&^3 + offset>>(2*(lane&3))&3
			}
			return lane&32 | ((lane&offset|offset>>5)^offset>>10)&31
		}
	}
	pushes := in.Name == "ds_permute_b32"
	return func(w *wave) {
		var result row
		exec := w.exec()
		for lane := range active(exec) {
			if other := partner(w, lane); pushes {
				result[other] = w.vgpr[data][lane]
			} else if exec>>other&1 != 0 {
				result[lane] = w.vgpr[data][other]
			}
		}
		merge(&w.vgpr[registerNumber(in.Dst)], &result, exec)
	}, nil
}
