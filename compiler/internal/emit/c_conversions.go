package emit

import (
	"fmt"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// convert prints the cast of a whole vector, unless it must go lane by lane.
func (d cDialect) convert(p *printer, s *loop.Stmt) bool {
	from, to := s.Args[0], s.Dst
	x, result := p.value(from), p.typeOf(to)
	switch {
	case from.Type == ndarray.Float16 || to.Type == ndarray.Float16:
		return d.halfConversion(p, s)
	case from.Type == ndarray.BFloat16:
		p.let(to, "(%s)(%s << 16)", result, d.widened(p, x, ndarray.Uint16, to.Lanes))
	case to.Type == ndarray.BFloat16:
		p.let(to, "%s(%s)", d.defineToBFloat16(p, from, to), x)
	case from.Type == ndarray.Bool:
		p.let(to, "__builtin_convertvector(-%s, %s)", x, result)
	case from.Type.IsInt() && from.Type.Size() < 4 && to.Type.Size() == 4:
		p.let(to, "__builtin_convertvector(%s, %s)", d.widened(p, x, from.Type, to.Lanes), result)
	case from.Type.IsInt() && from.Type.Size() == 4 && to.Type.Size() == 1:
		p.let(to, "%s", d.lowBytes(p, from, to))
	case from.Type.IsInt() || to.Type.IsFloat():
		p.let(to, "__builtin_convertvector(%s, %s)", x, result)
	case !s.Plain:
		p.let(to, "%s(%s)", p.saturatingCast(from, to), x)
	case p.rounded[from] != nil && from.Type == ndarray.Float32 && d.isX86Register(from):
		p.letByInstruction(to, "vcvtps2dq %1, %0", "v", p.rounded[from])
	default:
		p.let(to, "__builtin_convertvector(%s, %s)", x, result)
	}
	return true
}

// letByInstruction defines dst by an instruction on x. Both are in registers of the given class.
func (p *printer) letByInstruction(dst *loop.Value, template, class string, x *loop.Value) {
	p.line(`%s %s; __asm__("%s" : "=%s"(%[2]s) : "%[4]s"(%[5]s));`, p.typeOf(dst), p.value(dst), template, class, p.value(x))
}

func (d cDialect) isX86Register(v *loop.Value) bool { return d.Arch == "amd64" && d.inRegister(v) }

// widened returns the text of a vector of small integers as int32. gcc would take it apart.
func (d cDialect) widened(p *printer, x string, t ndarray.DType, lanes int) string {
	source, result := p.vector(t, lanes), p.vector(ndarray.Int32, lanes)
	if !d.isX86Register(&loop.Value{Type: ndarray.Int32, Lanes: lanes}) || lanes*t.Size() < 8 {
		return fmt.Sprintf("__builtin_convertvector(%s, %s)", x, result)
	}
	sign, width := map[bool]string{true: "z", false: "s"}[t.IsUnsigned()], map[int]string{1: "b", 2: "w"}[t.Size()]
	// clang needs no help, and has no register for a vector of eight bytes.
	p.define(`INLINE %[2]s widen_%[1]s(%[1]s x) {
#ifdef __clang__
  return __builtin_convertvector(x, %[2]s);
#else
  %[2]s r; __asm__("vpmov%[3]sx%[4]sd %%1, %%0" : "=v"(r) : "v"(x)); return r;
#endif
}`, source, result, sign, width)
	return fmt.Sprintf("widen_%s(%s)", source, x)
}

// lowBytes returns the text of the low byte of each 32-bit lane.
func (d cDialect) lowBytes(p *printer, from, to *loop.Value) string {
	source, result := p.typeOf(from), p.typeOf(to)
	if !d.isX86Register(from) || d.avx512() || from.Lanes != 8 {
		return fmt.Sprintf("__builtin_convertvector(%s, %s)", p.value(from), result)
	}
	p.define(`INLINE %[2]s %[1]s_to_%[2]s(%[1]s x) {
  const %[1]s bytes = {0x0c080400, 0, 0, 0, 0x0c080400}, words = {0, 4};
  __asm__("vpshufb %%1, %%0, %%0; vpermd %%0, %%2, %%0" : "+&x"(x) : "x"(bytes), "x"(words));
  return ((union { %[1]s whole; %[2]s low; }){x}).low;
}`, source, result)
	return fmt.Sprintf("%s_to_%s(%s)", source, result, p.value(from))
}

// defineToBFloat16 defines rounding to the nearest. The instruction for it flushes subnormal values, so it serves only
// where bfloat16 was asked for to gain speed.
func (d cDialect) defineToBFloat16(p *printer, from, to *loop.Value) (name string) {
	source, result, bits := p.typeOf(from), p.typeOf(to), p.vector(ndarray.Uint32, from.Lanes)
	body := fmt.Sprintf(`%[1]s b = (%[1]s)x, nan = (%[1]s)(x != x); `+
		`return __builtin_convertvector((((b + 0x7fff + (b >> 16 & 1)) >> 16) & ~nan) | (nan & 0x7fc0), %[2]s);`, bits, result)
	if d.BFloat16 && d.isX86Register(to) {
		body = result + ` r; __asm__("vcvtneps2bf16 %1, %0" : "=v"(r) : "v"(x)); return r;`
	}
	p.define("INLINE %[2]s %[1]s_to_%[2]s(%[1]s x) { %[3]s }", source, result, body)
	return source + "_to_" + result
}

func (d cDialect) halfConversion(p *printer, s *loop.Stmt) bool {
	from, to := s.Args[0], s.Dst
	if d.Arch == "arm64" && from.Lanes == 4 {
		template := map[ndarray.DType]string{ndarray.Float32: "fcvtl %0.4s, %1.4h", ndarray.Float16: "fcvtn %0.4h, %1.4s"}[to.Type]
		p.letByInstruction(to, template, "w", from)
		return true
	}
	if !d.isX86Register(from) || !d.isX86Register(to) {
		return false
	}
	template := "vcvtph2ps %1, %0"
	if to.Type == ndarray.Float16 {
		template = "vcvtps2ph $8, %1, %0"
	}
	p.letByInstruction(to, template, "v", from)
	return true
}

// saturatingCast defines the conversion of a vector of floats to integers, and returns its name. Lane by lane it
// would be slow, and gcc 12 crashes on some.
func (p *printer) saturatingCast(from, to *loop.Value) string {
	source, result := p.typeOf(from), p.typeOf(to)
	bits, resultBits := p.bitsOf(from.Type, from.Lanes), p.bitsOf(to.Type, to.Lanes)
	converted := result
	if to.Type.Size() < 4 { // machines convert to 32 bits or more
		converted = p.vector(ndarray.Int32, to.Lanes)
	}
	p.define(`INLINE %[2]s %[1]s_to_%[2]s(%[1]s x) {
  %[3]s high = x >= (%[6]s)%[8]s, low = x <= (%[6]s)%[7]s, inside = (x == x) & ~(high | low);
  %[2]s r = __builtin_convertvector(__builtin_convertvector((%[1]s)((%[3]s)x & inside), %[5]s), %[2]s);
  return r | ((%[2]s)__builtin_convertvector(high, %[4]s) & %[8]s) | ((%[2]s)__builtin_convertvector(low, %[4]s) & %[7]s);
}`, source, result, bits, resultBits, converted, scalarNames[from.Type],
		p.literal(ir.Maximum.Identity(to.Type)), p.literal(ir.Minimum.Identity(to.Type)))
	return source + "_to_" + result
}
