package emit

import (
	"fmt"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// The instructions here have no spelling in vector C that gcc and clang share, so they are inline assembly.

// inRegister reports whether v fills one AVX or NEON register.
func (d cDialect) inRegister(v *loop.Value) bool {
	bytes := v.Lanes * laneType(v.Type).Size()
	return d.FMA && bytes >= 16 && bytes <= 4*d.Lanes
}

func (d cDialect) avx512() bool { return d.Lanes == 16 }

// instruction prints an operation that the machine has an instruction for.
func (d cDialect) instruction(p *printer, s *loop.Stmt, args []string) bool {
	x := s.Args[0]
	if s.Code == ir.OpRound {
		p.rounded[s.Dst] = x
	}
	isIntegerBound := x.Type == ndarray.Int32 && (s.Code == ir.OpMin || s.Code == ir.OpMax)
	if !x.Type.IsFloat() && !isIntegerBound || !d.inRegister(x) {
		return false
	}
	template, register := d.armTemplate(s.Code, x), "w"
	if d.Arch == "amd64" {
		template, register = d.x86Template(s.Code, x), "v"
	}
	if template == "" {
		return false
	}
	t := p.typeOf(x)
	p.define(`INLINE %[1]s %[2]v_%[1]s(%[1]s a, %[1]s b) { %[1]s r; __asm__("%[3]s" : "=%[4]s"(r) : "%[4]s"(a), "%[4]s"(b)); return r; }`,
		t, s.Code, template, register)
	a, b := args[0], args[len(args)-1]
	call := fmt.Sprintf("%v_%s(%s, %s)", s.Code, t, a, b)
	if len(args) == 2 && d.Arch == "amd64" && s.Code != ir.OpAtLeast && !s.Plain && !isIntegerBound {
		// x86 yields a if either is NaN, so only a NaN in b needs putting back.
		call = blend(t, p.bitsOf(x.Type, x.Lanes), fmt.Sprintf("(%s != %[1]s)", b), b, call)
	}
	p.let(s.Dst, "%s", call)
	return true
}

func (d cDialect) x86Template(op ir.Op, x *loop.Value) string {
	suffix, round := map[int]string{4: "ps", 8: "pd"}[x.Type.Size()], "vround"
	if d.avx512() {
		round = "vrndscale"
	}
	switch op {
	case ir.OpMin, ir.OpMax:
		if x.Type.IsInt() {
			return fmt.Sprintf("vp%vsd %%1, %%2, %%0", op)
		}
		return fmt.Sprintf("v%v%s %%1, %%2, %%0", op, suffix)
	case ir.OpAtLeast:
		return "vmax" + suffix + " %2, %1, %0"
	case ir.OpSqrt:
		return "vsqrt" + suffix + " %1, %0"
	case ir.OpRound, ir.OpFloor, ir.OpCeil:
		return fmt.Sprintf("%s%s $%d, %%1, %%0", round, suffix, map[ir.Op]int{ir.OpRound: 8, ir.OpFloor: 9, ir.OpCeil: 10}[op])
	}
	return ""
}

func (cDialect) armTemplate(op ir.Op, x *loop.Value) string {
	lanes := map[int]string{4: "4s", 8: "2d"}[x.Type.Size()]
	switch op {
	case ir.OpMin, ir.OpMax:
		kind := map[bool]string{true: "f", false: "s"}[x.Type.IsFloat()]
		return fmt.Sprintf("%s%v %%0.%s, %%1.%[3]s, %%2.%[3]s", kind, op, lanes)
	case ir.OpSqrt, ir.OpRound, ir.OpFloor, ir.OpCeil:
		name := map[ir.Op]string{ir.OpSqrt: "fsqrt", ir.OpRound: "frintn", ir.OpFloor: "frintm", ir.OpCeil: "frintp"}[op]
		return fmt.Sprintf("%s %%0.%s, %%1.%[2]s", name, lanes)
	}
	return ""
}

// maskedAccess prints a load or a store of the lanes that a mask selects; the others cannot fault.
func (d cDialect) maskedAccess(p *printer, s *loop.Stmt, v *loop.Value, address string) bool {
	if size := v.Type.Size(); !d.isX86Register(v) || size > 4 || size < 4 && !d.avx512() {
		return false
	}
	t, bools, mask := p.typeOf(v), p.typeOf(s.Mask()), `"x"(mask)`
	load, store := "vmaskmovps %1, %2, %0", "vmaskmovps %1, %2, %0"
	if d.avx512() {
		p.define(`INLINE u16 bits_%[1]s(%[1]s mask) { u16 k; __asm__("vpmovd2m %%1, %%0" : "=k"(k) : "v"(mask)); return k; }`, bools)
		move := map[int]string{1: "vmovdqu8", 2: "vmovdqu16", 4: "vmovups"}[v.Type.Size()]
		load, store, mask = move+" %1, %0%{%2%}%{z%}", move+" %1, %0%{%2%}", `"Yk"(bits_`+bools+`(mask))`
	}
	if s.Op == loop.Load {
		p.define(`INLINE %[1]s load_%[1]s(const %[1]s_u *from, %[2]s mask) { %[1]s r; __asm__("%[3]s" : "=v"(r) : "m"(*from), %[4]s); return r; }`,
			t, bools, load, mask)
		p.let(v, "load_%s(%s, %s)", t, address, p.value(s.Mask()))
		return true
	}
	p.define(`INLINE void store_%[1]s(%[1]s_u *to, %[1]s x, %[2]s mask) { __asm__("%[3]s" : "+m"(*to) : "v"(x), %[4]s); }`, t, bools, store, mask)
	p.line("store_%s(%s, %s, %s);", t, address, p.value(v), p.value(s.Mask()))
	return true
}
