package emit

import (
	"fmt"
	"strings"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// CUDA returns the dialect of an NVIDIA GPU. What C++ cannot say without headers is inline PTX.
func CUDA(gpu *target.GPU) Dialect { return cudaDialect{gpu} }

type cudaDialect struct{ *target.GPU }

func (cudaDialect) prelude() string {
	return `#define INLINE static __device__ __forceinline__
#define UNROLL(n) PRAGMA(unroll n)
extern __shared__ __align__(1024) char local[];
struct __align__(64) tensor_map { char bytes[128]; };
INLINE u32 place(i32 offset) { return (u32)__cvta_generic_to_shared(local) + offset; }
INLINE f32 f16_to_f32(f16 h) { f32 x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x; }
INLINE f16 f32_to_f16(f32 x) { f16 h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }`
}

// ordered defines a helper of PTX that no access to memory may move across.
func ordered(parameters, ptx, inputs string) string {
	return fmt.Sprintf("void NAME(%s) { asm volatile(%q :: %s : \"memory\"); }", parameters, ptx, inputs)
}

const (
	tmaCopy    = ".shared::cluster.global.mbarrier::complete_tx::bytes"
	tileInputs = `"r"(place(to)), "l"(map), "r"(place(mbarrier))`
)

var cudaHelpers = helpers{
	loop.ThreadIndex: `i32 NAME() { return threadIdx.x; }`,
	loop.BlockIndex:  `i32 NAME() { return blockIdx.x; }`,
	loop.Barrier:     `void NAME() { __syncthreads(); }`,
	loop.ShuffleXor:  `u32 NAME(u32 x) { return __shfl_xor_sync(~0u, x, N); }`,
	loop.UnpackHalf: `f32 NAME(u32 x) {
  f16 h[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(h[0]), "=h"(h[1]) : "r"(x));
  return f16_to_f32(h[N]);
}`,
	loop.PackFloat16: `u32 NAME(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  u32 x; asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(x) : "f"(a), "f"(b)); return x;
#else
  return f32_to_f16(a) | (u32)f32_to_f16(b) << 16;
#endif
}`,
	loop.PackBFloat16: `u32 NAME(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  u32 x; asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(x) : "f"(a), "f"(b)); return x;
#else
  auto round = [](f32 x) { u32 b = __float_as_uint(x); return x != x ? 0x7fc00000 : b + 0x7fff + (b >> 16 & 1); };
  return round(a) >> 16 | (round(b) & 0xffff0000);
#endif
}`,
	loop.FastExp2:    `f32 NAME(f32 x) { f32 y; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }`,
	loop.FastInverse: `f32 NAME(f32 x) { f32 y; asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }`,

	loop.Dot4: `i32 NAME(u32 a, u32 b, i32 c) {
  if (N == 0) asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  if (N == 1) asm("dp4a.s32.u32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  if (N == 2) asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  if (N == 3) asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
}`,
	loop.AndOr: `u32 NAME(u32 a, u32 b, u32 c) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}`,
	loop.PackBytes: `u32 NAME(f32 a, f32 b, f32 c, f32 d) {
  auto pair = [](f32 low, f32 high, u32 above) {
    u32 x;
    if (N) asm("cvt.pack.sat.s8.s32.b32 %0, %2, %1, %3;" : "=r"(x) : "r"(__float2int_rn(low)), "r"(__float2int_rn(high)), "r"(above));
    else asm("cvt.pack.sat.u8.s32.b32 %0, %2, %1, %3;" : "=r"(x) : "r"(__float2int_rn(low)), "r"(__float2int_rn(high)), "r"(above));
    return x;
  };
  return pair(a, b, pair(c, d, 0));
}`,
	loop.PackFloat8: fmt.Sprintf(`u32 NAME(f32 a, f32 b, f32 c, f32 d) {
  auto pair = [](f32 low, f32 high) {
    u16 x;
    if (N == %d) asm("cvt.rn.satfinite.e4m3x2.f32 %%0, %%2, %%1;" : "=h"(x) : "f"(low), "f"(high));
    else asm("cvt.rn.satfinite.e5m2x2.f32 %%0, %%2, %%1;" : "=h"(x) : "f"(low), "f"(high));
    return x;
  };
  u32 x; asm("mov.b32 %%0, {%%1, %%2};" : "=r"(x) : "h"(pair(a, b)), "h"(pair(c, d))); return x;
}`, ir.E4M3FN),
	loop.UnpackFloat8: fmt.Sprintf(`f32 NAME(u32 code) {
  u32 x;
  if (N == %d) asm("cvt.rn.f16x2.e4m3x2 %%0, %%1;" : "=r"(x) : "h"((u16)code));
  else asm("cvt.rn.f16x2.e5m2x2 %%0, %%1;" : "=r"(x) : "h"((u16)code));
  return f16_to_f32((f16)x);
}`, ir.E4M3FN),

	loop.CopyAsync: ordered("const void *from, i32 to, b8 inside", "cp.async.cg.shared.global [%0], [%1], 16, %2;",
		`"r"(place(to)), "l"(from), "r"(inside ? 16 : 0)`),
	loop.CopyAsyncCommit: ordered("", "cp.async.commit_group;", ""),
	loop.CopyAsyncWait:   ordered("", "cp.async.wait_group %0;", `"n"(N)`),

	loop.GridDependencyWait: ordered("", "griddepcontrol.wait;", ""),
	loop.LaunchDependents:   ordered("", "griddepcontrol.launch_dependents;", ""),

	loop.WarpIndex: `i32 NAME() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }`,
	loop.Elect: `b8 NAME() {
  u32 x; asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(x)); return x;
}`,

	loop.MbarrierInit:     ordered("i32 mbarrier", "mbarrier.init.shared::cta.b64 [%0], %1;", `"r"(place(mbarrier)), "n"(N)`),
	loop.MbarrierArrive:   ordered("i32 mbarrier", "mbarrier.arrive.shared::cta.b64 _, [%0];", `"r"(place(mbarrier))`),
	loop.MbarrierExpectTx: ordered("i32 mbarrier", "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;", `"r"(place(mbarrier)), "n"(N)`),
	loop.MbarrierWait: ordered("i32 mbarrier, i32 parity",
		"{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }", `"r"(place(mbarrier)), "r"(parity)`),
	loop.FenceProxyAsync: ordered("", "fence.proxy.async.shared::cta;", ""),

	loop.PrefetchTensorMap: ordered("const tensor_map *map", "prefetch.tensormap [%0];", `"l"(map)`),
	loop.TMABulk: ordered("const void *from, i32 to, i32 mbarrier", "cp.async.bulk"+tmaCopy+" [%0], [%1], %3, [%2];",
		`"r"(place(to)), "l"(from), "r"(place(mbarrier)), "n"(N)`),
	loop.TMATile: ordered("const tensor_map *map, i32 to, i32 mbarrier, i32 k, i32 row, i32 inner, i32 outer",
		"cp.async.bulk.tensor.4d"+tmaCopy+" [%0], [%1, {%3, %4, %5, %6}], [%2];", tileInputs+`, "r"(k), "r"(row), "r"(inner), "r"(outer)`),
	loop.TMAIm2col: ordered("const tensor_map *map, i32 to, i32 mbarrier, i32 c, i32 w, i32 h, i32 n, i32 right, i32 down",
		"cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};",
		tileInputs+`, "r"(c), "r"(w), "r"(h), "r"(n), "h"((u16)right), "h"((u16)down)`),

	loop.WGMMAFence:   ordered("", "wgmma.fence.sync.aligned;", ""),
	loop.WGMMACommit:  ordered("", "wgmma.commit_group.sync.aligned;", ""),
	loop.WGMMAWait:    ordered("", "wgmma.wait_group.sync.aligned %0;", `"n"(N)`),
	loop.FenceOperand: `void NAME(f32 &x) { asm volatile("" : "+f"(x) :: "memory"); }`,

	loop.NamedBarrier:   ordered("i32 number", "bar.sync %0, %1;", `"r"(number), "n"(N)`),
	loop.NamedArrive:    ordered("i32 number", "bar.arrive %0, %1;", `"r"(number), "n"(N)`),
	loop.LowerRegisters: ordered("", "setmaxnreg.dec.sync.aligned.u32 %0;", `"n"(N)`),
	loop.RaiseRegisters: ordered("", "setmaxnreg.inc.sync.aligned.u32 %0;", `"n"(N)`),

	loop.ClusterArrive: `void NAME() {
  if (N) asm volatile("barrier.cluster.arrive.release;" ::: "memory");
  else asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}`,
	loop.ClusterWait: ordered("", "barrier.cluster.wait.acquire;", ""),
	loop.StoreRemote: ordered("i32 to, f32 a, f32 b, f32 c, f32 d",
		"{ .reg .b32 far; mapa.shared::cluster.u32 far, %0, %1; st.shared::cluster.v4.f32 [far], {%2, %3, %4, %5}; }",
		`"r"(place(to)), "n"(N), "f"(a), "f"(b), "f"(c), "f"(d)`),
}

func (cudaDialect) trueLane() string { return "1" }

func (cudaDialect) open(p *printer, k *loop.Kernel, symbol string) {
	attributes := fmt.Sprintf("__launch_bounds__(%d)", k.Block[0])
	if k.Resident > 0 {
		attributes = fmt.Sprintf("__launch_bounds__(%d, %d)", k.Block[0], k.Resident)
	}
	if k.Cluster > 1 {
		attributes += fmt.Sprintf(" __cluster_dims__(%d, 1, 1)", k.Cluster)
	}
	p.line(`extern "C" __global__ void %s %s(%s) {`, attributes, symbol, p.parameters(k))
}

// vectorType serves only for words, the one kind of vector in GPU kernels.
func (cudaDialect) vectorType(name string, _ ndarray.DType, lanes int) string {
	return fmt.Sprintf("typedef uint%d %s;", lanes, name)
}

func (d cudaDialect) function(p *printer, op ir.Op, t ndarray.DType, args []string) string {
	switch {
	case op != ir.OpMin && op != ir.OpMax:
		return floatCall(op, t, args[0])
	case t != ndarray.Float32 || !d.AsyncCopy: // the instruction came with sm_80, as those copies did
		return p.extreme(op, t, args)
	}
	p.define(`INLINE f32 %[1]v_f32(f32 a, f32 b) { f32 x; asm("%[1]v.NaN.f32 %%0, %%1, %%2;" : "=f"(x) : "f"(a), "f"(b)); return x; }`, op)
	return fmt.Sprintf("%v_f32(%s, %s)", op, args[0], args[1])
}

func (d cudaDialect) statement(p *printer, s *loop.Stmt) bool {
	switch {
	case s.Op == loop.Extract && s.Args[0].Lanes > 1:
		p.let(s.Dst, "%s.%c", p.value(s.Args[0]), "xyzw"[s.N])
	case s.Intrinsic == loop.MMA:
		sums, a, b := operandsOf(p, s)
		c := registers(0, len(sums))
		p.line(`asm("%s %s, %s, %s, %[2]s;" : %[5]s : %s, %s);`, d.Matrix[s.N].Name, c, registers(len(sums), len(a)),
			registers(len(sums)+len(a), len(b)), constrained(sumConstraint(d.Matrix[s.N]), sums), constrained("r", a), constrained("r", b))
	case s.Intrinsic == loop.WGMMA:
		d.wgmma(p, s)
	case s.Intrinsic == loop.FenceOperand && s.Args[0].Type == ndarray.Int32:
		p.line(`asm volatile("" : "+r"(%s) :: "memory");`, p.value(s.Args[0]))
	default:
		return cudaHelpers.statement(p, s)
	}
	return true
}

func (d cudaDialect) wgmma(p *printer, s *loop.Stmt) {
	const descriptorUnit, squareSide = 16, 64
	m, how, args := d.Matrix[s.N], loop.GroupProductOf(s), ir.Map(s.Args, p.value)
	n, flag := len(args)-1-max(how.WordsOfA, 1), map[bool]string{false: ", 0", true: ", 1"}
	// A descriptor of rows of 128 swizzled bytes, in groups of eight. Transposed, a row is one term of 64 columns,
	// and the next 64 are 8 KiB further on.
	p.define("INLINE u64 describe(i32 tile) { return (place(tile) & 0x3ffff) >> 4 | 512ull << 16 | 64ull << 32 | 1ull << 62; }")
	describe := func(place string, start int) string {
		return fmt.Sprintf(`"l"(describe(%s) + %d)`, place, start/descriptorUnit)
	}
	a, inputsOfA := fmt.Sprintf("%%%d", n), describe(args[n], how.Start)
	if how.WordsOfA > 0 {
		a, inputsOfA = registers(n, how.WordsOfA), constrained("r", args[n:][:how.WordsOfA])
	}
	startOfB, modifiers := how.Start, flag[!how.Replaces]
	if how.IsBTransposed {
		startOfB *= squareSide
	}
	if m.Types.Sum.IsFloat() { // the operands' signs
		modifiers += ", 1, 1"
	}
	if m.Types.B.Size() == 2 { // no other operands can be transposed, nor can registers
		if how.WordsOfA == 0 {
			modifiers += flag[false]
		}
		modifiers += flag[how.IsBTransposed]
	}
	p.line(`asm volatile("wgmma.mma_async.sync.aligned.m64n%dk%d.%s %s, %s, %%%d%s;" : %s : %s, %s);`, 2*n, m.K, m.WGMMA,
		registers(0, n), a, len(args)-1, modifiers, constrained(sumConstraint(m), args[:n]), inputsOfA, describe(args[len(args)-1], startOfB))
}

func sumConstraint(m target.Matrix) string {
	if m.Types.Sum.IsFloat() {
		return "+f"
	}
	return "+r"
}

// registers returns a PTX vector of consecutive operands.
func registers(first, count int) string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("%%%d", first+i)
	}
	return "{" + strings.Join(names, ", ") + "}"
}

func constrained(constraint string, values []string) string {
	return strings.Join(ir.Map(values, func(v string) string { return fmt.Sprintf("%q(%s)", constraint, v) }), ", ")
}
