package emit

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// C returns the dialect of a CPU: freestanding C with the vector extensions that gcc and clang share.
// A vector of bools has 32-bit lanes of 0 or -1.
func C(cpu *target.Processor) Dialect { return cDialect{cpu} }

type cDialect struct{ *target.Processor }

func (cDialect) prelude() string {
	return `#define INLINE static inline __attribute__((always_inline, unused))
#define UNROLL(n) PRAGMA(GCC unroll n)
INLINE f32 f16_to_f32(f16 h) {
  union { u32 bits; f32 value; } u = {(u32)(h & 0x7fff) << 13};
  if (u.bits >= 0x0f800000) u.bits |= 0x7f800000; else u.value *= 0x1p112f;
  u.bits |= (u32)(h & 0x8000) << 16;
  return u.value;
}
INLINE f16 f32_to_f16(f32 x) {
  union { f32 value; u32 bits; } u = {x};
  u32 sign = u.bits >> 16 & 0x8000;
  u.bits &= 0x7fffffff;
  if (u.bits >= 0x47800000) return sign | (u.bits > 0x7f800000 ? 0x7e00 : 0x7c00);
  if (u.bits >= 0x38800000) return sign | (u.bits - 0x38000000 + 0xfff + (u.bits >> 13 & 1)) >> 13;
  u.value += 0.5f; /* rounds to a multiple of 2^-24 */
  return sign | (u.bits - 0x3f000000);
}`
}

func (cDialect) trueLane() string { return "-1" }

func (cDialect) open(p *printer, k *loop.Kernel, symbol string) {
	p.line("void %s(const long *args, long task, char *local) {", symbol)
	for i, param := range k.Params {
		if param.Memory != nil {
			p.line("  %srestrict %s = (%[1]s)args[%[3]d];", pointerType(param.Memory), p.memory(param.Memory), i)
		} else {
			p.line("  const i64 %s = args[%d];", p.value(param.Value), i)
		}
	}
}

func laneType(t ndarray.DType) ndarray.DType {
	if t == ndarray.Bool {
		return ndarray.Int32
	}
	return t
}

// bitsOf returns the type of a vector of signed integers with the size of t's lanes, such as comparing those yields.
func (p *printer) bitsOf(t ndarray.DType, lanes int) string {
	return p.vector(signedOfSize[laneType(t).Size()], lanes)
}

func (cDialect) vectorType(name string, t ndarray.DType, lanes int) string {
	t = laneType(t)
	return fmt.Sprintf("typedef %[1]s %[2]s __attribute__((vector_size(%[3]d))), %[2]s_u __attribute__((vector_size(%[3]d), aligned(1)));",
		scalarNames[t], name, lanes*t.Size())
}

func (d cDialect) function(p *printer, op ir.Op, t ndarray.DType, args []string) string {
	if op == ir.OpMin || op == ir.OpMax {
		return p.extreme(op, t, args)
	}
	if op == ir.OpAbs || op == ir.OpSqrt || d.FMA {
		return "__builtin_" + floatCall(op, t, args[0])
	}
	name := scalarNames[t]
	// SSE2 has no rounding instruction, and there is no library to call. Adding 2^23 or 2^52 drops the fraction.
	p.define(`INLINE %[1]s %[2]v_%[1]s(%[1]s x) {
  %[1]s size = __builtin_fabs%[3]s(x), r = size < %[4]s ? __builtin_copysign%[3]s(size + %[4]s - %[4]s, x) : x;
  return %[5]s;
}`, name, op, floatSuffix(t), map[ndarray.DType]string{ndarray.Float32: "0x1p23f", ndarray.Float64: "0x1p52"}[t],
		map[ir.Op]string{ir.OpFloor: "r > x ? r - 1 : r", ir.OpCeil: "r < x ? r + 1 : r", ir.OpRound: "r"}[op])
	return fmt.Sprintf("%v_%s(%s)", op, name, args[0])
}

func (d cDialect) statement(p *printer, s *loop.Stmt) bool {
	args := ir.Map(s.Args, p.value)
	switch {
	case s.Op == loop.Call:
		d.intrinsic(p, s, args)
	case s.Op == loop.Invoke:
		p.let(s.Dst, "%s(%s)", d.defineCallee(p, s), strings.Join(args, ", "))
	case s.Op == loop.Prefetch:
		p.line("__builtin_prefetch(%s + %s, 0, %d);", p.memory(s.Memory), args[0], 4-s.N)
	case s.Op == loop.Load || s.Op == loop.Store:
		return d.access(p, s)
	case s.Dst == nil || s.Dst.Lanes == 1:
		return false
	case s.Op == loop.Apply:
		return d.apply(p, s, args)
	case s.Op == loop.Splat:
		if s.Dst.Type == ndarray.Bool {
			args[0] = "-(i32)" + args[0]
		}
		p.define("INLINE %[1]s splat_%[1]s(%s x) { return (%[1]s){%[3]s}; }",
			p.typeOf(s.Dst), scalarNames[laneType(s.Dst.Type)], listLanes(s.Dst, func(int) string { return "x" }))
		p.let(s.Dst, "splat_%s(%s)", p.typeOf(s.Dst), args[0])
	case s.Op == loop.Iota:
		p.let(s.Dst, "{%s}", listLanes(s.Dst, strconv.Itoa))
	case s.Op == loop.Extract && s.Dst.Lanes < s.Args[0].Lanes:
		p.line("%s %s = ((union { %s whole; %[1]s parts[%[4]d]; }){%[5]s}).parts[%[6]d];",
			p.typeOf(s.Dst), p.value(s.Dst), p.typeOf(s.Args[0]), s.Args[0].Lanes/s.Dst.Lanes, args[0], s.N/s.Dst.Lanes)
	case s.Op == loop.Shuffle:
		p.define("#ifdef __clang__\n#define SHUFFLE(a, b, type, ...) __builtin_shufflevector(a, b, __VA_ARGS__)\n#else\n" +
			"#define SHUFFLE(a, b, type, ...) __builtin_shuffle(a, b, (type){__VA_ARGS__})\n#endif")
		p.let(s.Dst, "SHUFFLE(%s, %s, %s, %s)", args[0], args[1], p.bitsOf(s.Dst.Type, s.Dst.Lanes),
			listLanes(s.Dst, func(l int) string { return strconv.Itoa(s.Pattern[l]) }))
	default:
		return false
	}
	return true
}

// listLanes returns the text of each lane of v, with commas between them.
func listLanes(v *loop.Value, text func(lane int) string) string {
	lanes := make([]string, v.Lanes)
	for l := range lanes {
		lanes[l] = text(l)
	}
	return strings.Join(lanes, ", ")
}

// defineCallee returns the name of the function that a statement invokes.
func (d cDialect) defineCallee(p *printer, s *loop.Stmt) string {
	if p.callees[s.Callee] == "" {
		own := newPrinter(d)
		own.definitions = p.definitions
		params := ir.Map(s.Callee.Params, func(v *loop.Value) string { return own.typeOf(v) + " " + own.value(v) })
		own.line("(%s) {", strings.Join(params, ", "))
		own.block(s.Callee.Body)
		own.line("  return %s;\n}", own.value(s.Callee.Result))
		sum := sha256.Sum256([]byte(own.text.String()))
		p.definitions, p.callees[s.Callee] = own.definitions, fmt.Sprintf("%v_%x", s.Code, sum[:4])
		p.define("static __attribute__((noinline)) %s %s%s", p.typeOf(s.Dst), p.callees[s.Callee], own.text.String())
	}
	return p.callees[s.Callee]
}

func (d cDialect) access(p *printer, s *loop.Stmt) bool {
	v := s.Dst
	if s.Op == loop.Store {
		v = s.Args[1]
	}
	if v.Lanes == 1 || v.Type == ndarray.Bool {
		return false
	}
	if s.Args[0].Lanes > 1 {
		return d.gather(p, s)
	}
	address := fmt.Sprintf("(%s_u *)(%s + %s)", p.typeOf(v), p.memory(s.Memory), p.value(s.Args[0]))
	switch mask := s.Mask(); {
	case mask == nil && s.Op == loop.Load:
		p.let(v, "*%s", address)
	case mask == nil:
		p.line("*%s = %s;", address, p.value(v))
	case mask.Lanes == 1 && s.Op == loop.Load:
		p.let(v, "%s ? *%s : (%s){0}", p.value(mask), address, p.typeOf(v))
	default:
		return mask.Lanes > 1 && d.maskedAccess(p, s, v, address)
	}
	return true
}

// gather prints a load of each lane as an initialiser. Lane by lane, the vector would pass through memory.
func (cDialect) gather(p *printer, s *loop.Stmt) bool {
	if s.Op != loop.Load || s.Mask() != nil {
		return false
	}
	element := func(l int) string { return fmt.Sprintf("%s[%s[%d]]", p.memory(s.Memory), p.value(s.Args[0]), l) }
	p.let(s.Dst, "{%s}", listLanes(s.Dst, element))
	return true
}

// apply prints an operation on whole vectors, where the language or the machine has one.
func (d cDialect) apply(p *printer, s *loop.Stmt, args []string) bool {
	op, t, result := s.Code, s.Args[len(args)-1].Type, p.typeOf(s.Dst)
	bits := p.bitsOf(t, s.Dst.Lanes)
	switch {
	case op == ir.OpCast:
		return d.convert(p, s)
	case d.instruction(p, s, args):
	case op == ir.OpAtLeast:
		p.let(s.Dst, "%s", blend(result, bits, fmt.Sprintf("(%s > %s)", args[0], args[1]), args[0], args[1]))
	case op == ir.OpSelect && s.Args[0].Lanes == 1:
		p.let(s.Dst, "%s ? %s : %s", args[0], args[1], args[2])
	case op == ir.OpSelect:
		p.let(s.Dst, "%s", blend(result, bits, fmt.Sprintf("__builtin_convertvector(%s, %s)", args[0], bits), args[1], args[2]))
	case op == ir.OpMin || op == ir.OpMax:
		first := fmt.Sprintf("((%s %s %s) | (%[1]s != %[1]s))", args[0], beats[op], args[1])
		p.let(s.Dst, "%s", blend(result, bits, first, args[0], args[1]))
	case op == ir.OpBitcast:
		p.let(s.Dst, "(%s)%s", result, args[0])
	case op.IsComparison(): // clang compares bytes into plain chars, which are unsigned on Arm
		p.let(s.Dst, "__builtin_convertvector((%s)(%s %s %s), %s)", bits, args[0], operators[op], args[1], result)
	case op == ir.OpShl || op == ir.OpShr:
		p.let(s.Dst, "%s %s (%s & %d)", args[0], operators[op], args[1], 8*t.Size()-1)
	case op == ir.OpNeg:
		p.let(s.Dst, "-%s", args[0])
	case op == ir.OpNot:
		p.let(s.Dst, "~%s", args[0])
	case op == ir.OpAbs:
		p.let(s.Dst, "(%s)((%s)%s & %s)", result, bits, args[0], p.literal(ir.Minimum.Identity(signedOfSize[t.Size()])))
	case operators[op] != "" && (op != ir.OpDiv || t.IsFloat()):
		p.let(s.Dst, "%s %s %s", args[0], operators[op], args[1])
	default:
		return false
	}
	return true
}

func blend(result, bits, mask, a, b string) string {
	return fmt.Sprintf("(%s)(((%s)%[3]s & (%[2]s)%[4]s) | (~(%[2]s)%[3]s & (%[2]s)%[5]s))", result, bits, mask, a, b)
}
