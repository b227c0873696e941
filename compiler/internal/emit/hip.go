package emit

import (
	"fmt"
	"strings"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// HIP returns the dialect of an AMD GPU. It uses clang's builtins alone, and so needs nothing of ROCm.
func HIP(gpu *target.GPU) Dialect { return hipDialect{gpu} }

type hipDialect struct{ *target.GPU }

func (d hipDialect) prelude() string {
	return fmt.Sprintf(`#define INLINE static inline __attribute__((device, always_inline))
#define UNROLL(n) PRAGMA(unroll n)
#define WAVE %d
// clang 19 would sink an RDNA instruction that reads other lanes into a branch that they skip. It moves no asm there.
#define BY_WHOLE_WAVE(x) asm("" : "+v"(x))
extern __attribute__((shared, aligned(16))) char local[];
INLINE f32 f16_to_f32(f16 h) { return __builtin_bit_cast(_Float16, h); }
INLINE f16 f32_to_f16(f32 x) { return __builtin_bit_cast(f16, (_Float16)x); }`, d.Wave)
}

var hipHelpers = helpers{
	loop.ThreadIndex: `i32 NAME() { return __builtin_amdgcn_workitem_id_x(); }`,
	loop.BlockIndex:  `i32 NAME() { return __builtin_amdgcn_workgroup_id_x(); }`,
	loop.Barrier: `void NAME() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}`,
	loop.ShuffleXor: `u32 NAME(u32 x) {
#if WAVE == 32
  if (N == 16) { // with no trip through LDS
    x = __builtin_amdgcn_permlanex16(x, x, 0x76543210, 0xfedcba98, false, false);
    BY_WHOLE_WAVE(x);
    return x;
  }
#endif
  return __builtin_amdgcn_ds_bpermute(((__builtin_amdgcn_workitem_id_x() % WAVE) ^ N) * 4, x);
}`,
	loop.UnpackHalf:  `f32 NAME(u32 x) { return f16_to_f32(x >> 16 * N); }`,
	loop.PackFloat16: `u32 NAME(f32 a, f32 b) { return f32_to_f16(a) | (u32)f32_to_f16(b) << 16; }`,
	loop.PackBFloat16: `u32 NAME(f32 a, f32 b) {
  auto round = [](f32 x) { u32 b = __builtin_bit_cast(u32, x); return x != x ? 0x7fc00000 : b + 0x7fff + (b >> 16 & 1); };
  return round(a) >> 16 | (round(b) & 0xffff0000);
}`,
	loop.FastExp2:    `f32 NAME(f32 x) { return __builtin_amdgcn_exp2f(x); }`,
	loop.FastInverse: `f32 NAME(f32 x) { return __builtin_amdgcn_rcpf(x); }`,
}

func (hipDialect) trueLane() string { return "1" }

func (hipDialect) open(p *printer, k *loop.Kernel, symbol string) {
	p.line(`extern "C" __attribute__((global, amdgpu_flat_work_group_size(%d, %[1]d))) void %s(%s) {`, k.Block[0], symbol, p.parameters(k))
}

func (hipDialect) vectorType(name string, t ndarray.DType, lanes int) string {
	return fmt.Sprintf("typedef %s %s __attribute__((ext_vector_type(%d)));", scalarNames[t], name, lanes)
}

func (hipDialect) function(p *printer, op ir.Op, t ndarray.DType, args []string) string {
	if op == ir.OpMin || op == ir.OpMax {
		return p.extreme(op, t, args)
	}
	return "__builtin_" + floatCall(op, t, args[0])
}

func (d hipDialect) statement(p *printer, s *loop.Stmt) bool {
	if s.Intrinsic != loop.MMA {
		return hipHelpers.statement(p, s)
	}
	m := d.Matrix[s.N]
	sums, a, b := operandsOf(p, s)
	operand := func(t ndarray.DType, words []string) string {
		if m.SignsFirst {
			return fmt.Sprintf("%v, %s", !t.IsUnsigned(), d.matrixOperand(p, t, words))
		}
		return d.matrixOperand(p, t, words)
	}
	var results strings.Builder
	if d.Wave != mfmaWave {
		results.WriteString(" BY_WHOLE_WAVE(c);")
	}
	for i, sum := range sums {
		fmt.Fprintf(&results, " %s = c[%d];", sum, i)
	}
	p.line("{ auto c = %s(%s, %s, %s{%s}%s);%s }",
		m.Name, operand(m.Types.B, b), operand(m.Types.A, a), p.vector(m.Types.Sum, len(sums)), strings.Join(sums, ", "), m.Controls, &results)
	return true
}

// matrixOperand gives words the type in which the builtins take elements of type t.
func (d hipDialect) matrixOperand(p *printer, t ndarray.DType, words []string) string {
	var spelt string
	switch halves := 2 * len(words); {
	case t == ndarray.Float32:
		return fmt.Sprintf("__builtin_bit_cast(f32, %s)", words[0])
	case len(words) == 1: // bytes
		return "(i32)" + words[0]
	case t == ndarray.Float16:
		spelt = fmt.Sprint("halves", halves)
		p.define("typedef _Float16 %s __attribute__((ext_vector_type(%d)));", spelt, halves)
	case t == ndarray.BFloat16:
		spelt = p.vector(ndarray.Int16, halves)
	case d.Wave == mfmaWave:
		spelt = "i64"
	default:
		spelt = p.vector(ndarray.Int32, len(words))
	}
	return fmt.Sprintf("__builtin_bit_cast(%s, (%s{%s}))", spelt, p.vector(ndarray.Uint32, len(words)), strings.Join(words, ", "))
}

const mfmaWave = 64
