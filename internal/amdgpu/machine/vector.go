package machine

import (
	"errors"
	"maps"
	"strings"
	"sync"

	"github.com/trivet/trivet/internal/amdgpu/isa"
)

var vectorOperations = sync.OnceValue(func() map[string]operation {
	table := integerOperations()
	maps.Copy(table, bitOperations())
	maps.Copy(table, floatOperations())
	maps.Copy(table, compareOperations())
	return table
})

var clampedOperations = sync.OnceValue(saturatingOperations)

// synonyms rewrites a mnemonic that differs from another only in where its operands are.
var synonyms = strings.NewReplacer(
	"v_pk_", "v_", "v_cmpx_", "v_cmp_",
	"v_fmac_", "v_fma_", "v_fmaak_", "v_fma_", "v_fmamk_", "v_fma_",
	"v_mac_", "v_mad_", "v_madak_", "v_mad_", "v_madmk_", "v_mad_",
	"v_fma_mix_f32", "v_fma_f32", "v_fma_mixlo_f16", "v_fma_f32", "v_fma_mixhi_f16", "v_fma_f32",
	"v_dot2c_", "v_dot2_", "v_dot4c_", "v_dot4_", "v_dot8c_", "v_dot8_",
	"v_accvgpr_read_", "v_mov_", "v_accvgpr_write_", "v_mov_", "v_accvgpr_mov_", "v_mov_",
	"v_movrels_", "v_mov_", "v_movreld_", "v_mov_", "v_cvt_i32_i16", "v_mov_b32", "v_cvt_u32_u16", "v_mov_b32",
	"v_s_", "v_", "v_cvt_hi_", "v_cvt_",
	"v_mad_legacy_", "v_mad_", "v_fma_legacy_", "v_fma_", "v_div_fixup_legacy_", "v_div_fixup_",
)

var (
	errUnsupported = errors.New("the instruction is not supported")
	errClamp       = errors.New("the modifier clamp is not supported here")
)

func (t translator) lookUp(in *isa.Inst) (operation, error) {
	name := synonyms.Replace("v" + in.Name[1:]) // gfx12's scalar unit has some of them too
	if name == "v_dot4_i32_iu8" && !in.Clamp {
		return ternary(mixedDot(in.Signs)), nil
	}
	if name == "v_dot2_f32_f16" && t.processor == isa.GFX90A {
		return ternary(flushedHalfDot), nil
	}
	if in.Clamp && in.Dst.Type.Class != isa.Float {
		if op := clampedOperations()[name]; op != nil {
			return op, nil
		}
		return nil, errClamp
	}
	for _, candidate := range []string{name, strings.ReplaceAll(name, "16", "32")} {
		if op := vectorOperations()[candidate]; op != nil {
			return op, nil
		}
	}
	return nil, errUnsupported
}

// computation is a vector operation bound to its sources.
type computation struct {
	op      operation
	a, b, c reader
	mask    func(*wave) uint64
	finish  []step // what is then done to the result, in place
}

// run leaves the result in d, and returns the lane mask that the operation made.
func (c *computation) run(w *wave, d *pair) uint64 {
	x := &w.computing
	x.d, x.a, x.b, x.c, x.mask = d, c.a(w), c.b(w), c.c(w), 0
	if c.mask != nil {
		x.mask = c.mask(w)
	}
	c.op(x)
	for _, finish := range c.finish {
		x.a = d
		finish(w)
	}
	return x.mask
}

// computation binds op to the halves of the sources that high selects.
func (t translator) computation(in *isa.Inst, op operation, src [3]isa.Operand, high uint8) *computation {
	c := &computation{
		op: op, finish: t.finishing(in),
		a: t.source(in, src[0], 0, high&1 != 0), b: t.source(in, src[1], 1, high&2 != 0), c: t.source(in, src[2], 2, high&4 != 0),
	}
	if src[2].Type.Class == isa.LaneMask {
		c.mask = scalarReader(src[2])
	} else if strings.HasPrefix(in.Name, "v_div_fmas") {
		c.mask = (*wave).vcc
	}
	return c
}

func (t translator) flushes(in *isa.Inst) bool {
	return t.mode&modeKeepDenormal32 == 0 && !strings.HasPrefix(in.Name, "v_cmp_class") && !strings.HasPrefix(in.Name, "v_div_")
}

// finishing returns what happens to a floating-point result before it is written.
func (t translator) finishing(in *isa.Inst) (steps []step) {
	apply := func(op operation) { steps = append(steps, func(w *wave) { op(&w.computing) }) }
	switch kind := in.Dst.Type; {
	case kind.Class != isa.Float || !in.Clamp:
	case kind == isa.F64:
		apply(unary(clampToUnit[float64](t.mode)))
	default:
		apply(unary(clampToUnit[float32](t.mode)))
	}
	if in.Dst.Type == isa.F16 {
		apply(unary(floatToHalf))
	}
	if in.Dst.Type == isa.F32 && t.flushes(in) {
		steps = append(steps, func(w *wave) {
			if w.mode&modeKeepDenormal32 == 0 {
				flushAll(&w.computing)
			}
		})
	}
	return steps
}

func clampToUnit[T float](mode uint32) func(T) T {
	return func(a T) T {
		if isNaN(a) && mode&modeClampNaN != 0 {
			return 0
		}
		return min(max(a, 0), 1)
	}
}

// placement returns the operation that puts a narrow result a into the old value b of its register,
// or nil if the result fills the register.
func placement(in *isa.Inst) operation {
	part, rest := isa.LowHalf, isa.FillZero
	switch {
	case in.SDWA != nil && in.SDWA.Dst != isa.Whole:
		part, rest = in.SDWA.Dst, in.SDWA.Fill
	case in.Dst.Type.Bits != 16:
		return nil
	case in.KeepsHalf:
		part, rest = isa.LowHalf+isa.Part(in.OpSel>>3), isa.FillKeep
	}
	shift, width := part.Span()
	if rest == isa.FillSign {
		return unary(func(a int32) int32 { return field(a, 0, width) << shift })
	}
	written, kept := uint32(1<<width-1)<<shift, uint32(0)
	if rest == isa.FillKeep {
		kept = ^written
	}
	return func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return a<<(shift&31)&written | b&kept }) }
}

func (t translator) vectorStep(in *isa.Inst) (step, error) {
	if run := crossLaneStep(in); run != nil {
		return run, nil
	}
	op, err := t.lookUp(in)
	switch {
	case err != nil:
		return nil, err
	case in.OMod != 0: // Compilers use it only outside the IEEE mode that kernels run in.
		return nil, errors.New("the modifier omod is not supported")
	case strings.HasPrefix(in.Name, "v_pk_"):
		return t.packedStep(in, op), nil
	case in.Dual != nil:
		return t.dualStep(in, op)
	case in.Encoding <= isa.SOPP || strings.HasPrefix(in.Name, "v_s_"):
		return t.uniformStep(in, op), nil
	case strings.HasPrefix(in.Name, "v_movrel"):
		return relative(in, t.plainStep(in, op)), nil
	}
	return t.plainStep(in, op), nil
}

func (t translator) plainStep(in *isa.Inst, op operation) step {
	c, place := t.computation(in, op, in.Src, in.OpSel), placement(in)
	dst, words, dpp := registerNumber(in.Dst), in.Dst.Words, in.DPP
	carry, carries, setsExec := scalarWriter(in.Carry), in.Carry.Place != isa.None, strings.HasPrefix(in.Name, "v_cmpx_")
	return func(w *wave) {
		lanes, d := w.exec(), w.pairAt(dst+w.index[3])
		if dpp != nil {
			lanes = dppLanes(dpp, lanes)
		}
		var mask uint64
		switch result := &w.results[0]; {
		case lanes == w.everyLane && place == nil:
			mask = c.run(w, d) & lanes
		case lanes != 0:
			mask = c.run(w, result) & lanes
			if place != nil {
				w.computing.a, w.computing.b = result, d
				place(&w.computing)
			}
			for i := range words {
				merge(&d[i], &result[i], lanes)
			}
		}
		if carries {
			carry(w, mask)
		}
		if setsExec {
			w.setWide(isa.Exec, mask)
		}
	}
}

// dualStep runs the two operations of VOPD.
func (t translator) dualStep(in *isa.Inst, op operation) (step, error) {
	second, err := t.lookUp(in.Dual)
	if err != nil {
		return nil, err
	}
	x, y := t.computation(in, op, in.Src, 0), t.computation(in.Dual, second, in.Dual.Src, 0)
	return func(w *wave) {
		x.run(w, &w.results[0])
		y.run(w, &w.results[1])
		merge(&w.vgpr[in.Dst.Index], &w.results[0][0], w.exec())
		merge(&w.vgpr[in.Dual.Dst.Index], &w.results[1][0], w.exec())
	}, nil
}

// uniformStep runs a floating-point operation on scalars, whatever EXEC holds. A comparison sets SCC.
func (t translator) uniformStep(in *isa.Inst, op operation) step {
	c, write := t.computation(in, op, in.Src, in.OpSel), scalarWriter(in.Dst)
	return func(w *wave) {
		w.computing.lanes = 1
		mask := c.run(w, &w.results[0])
		w.computing.lanes = w.lanes
		if write(w, uint64(w.results[0][0][0])); in.Encoding == isa.SOPC {
			w.scc = mask&1 != 0
		}
	}
}

// relative adds M0 to the register number of a move's source or destination.
func relative(in *isa.Inst, move step) step {
	operand := map[string]int{"v_movrels_b32": 0, "v_movreld_b32": 3}[in.Name]
	return func(w *wave) {
		w.index[operand] = int(w.sgpr[isa.M0])
		move(w)
		w.index[operand] = 0
	}
}

// packedStep runs op once for each half of the result.
func (t translator) packedStep(in *isa.Inst, op operation) step {
	upper := in.Src
	for i := range upper {
		upper[i].Neg = in.NegHi>>i&1 != 0
	}
	low, high := t.computation(in, op, in.Src, in.OpSel), t.computation(in, op, upper, in.OpSelHi)
	if in.Name == "v_pk_mov_b32" { // Each half has a source of its own.
		high = t.computation(in, op, [3]isa.Operand{in.Src[1]}, in.OpSel>>1)
	}
	dst, isWide := registerNumber(in.Dst), in.Dst.Words == 2
	return func(w *wave) {
		lanes, d := w.exec(), w.pairAt(dst)
		low.run(w, &w.results[0])
		high.run(w, &w.results[1])
		a, b := &w.results[0][0], &w.results[1][0]
		if isWide {
			merge(&d[1], b, lanes)
		} else {
			for i := range a[:w.lanes] {
				a[i] = a[i]&0xffff | b[i]<<16
			}
		}
		merge(&d[0], a, lanes)
	}
}
