package emit

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// intrinsic prints a call of one of the CPU's intrinsics.
func (d cDialect) intrinsic(p *printer, s *loop.Stmt, args []string) {
	switch s.Intrinsic {
	case loop.TaskIndex:
		p.let(s.Dst, "task")
	case loop.Dot:
		p.let(s.Dst, "%s(%s)", d.defineDot(p, s.Dst), strings.Join(args, ", "))
	default:
		d.tileInstruction(p, s, args)
	}
}

// defineDot defines the function that adds the products of four bytes of a and of b to each lane of s.
func (d cDialect) defineDot(p *printer, v *loop.Value) (name string) {
	words, body := p.typeOf(v), ""
	switch d.Dot.Instruction {
	case target.VPDPBUSD:
		body = `__asm__("vpdpbusd %2, %1, %0" : "+v"(s) : "v"(a), "v"(b)); return s;`
	case target.VexVPDPBUSD:
		body = `__asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(s) : "x"(a), "x"(b)); return s;`
	case target.SDOT:
		body = `__asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(s) : "w"(a), "w"(b)); return s;`
	case target.SMULL:
		body = words + ` low, high; __asm__("smull %0.8h, %2.8b, %3.8b; smull2 %1.8h, %2.16b, %3.16b; saddlp %0.4s, %0.8h; ` +
			`saddlp %1.4s, %1.8h; addp %0.4s, %0.4s, %1.4s" : "=&w"(low), "=&w"(high) : "w"(a), "w"(b)); return s + low;`
	case target.PMADDWD:
		// Even and odd bytes are widened apart, since pmaddubsw would saturate.
		unsigned, signed := p.vector(ndarray.Uint16, 2*v.Lanes), p.vector(ndarray.Int16, 2*v.Lanes)
		// The addition is in the same statement, or gcc would make all of a step's products first, and spill the sums.
		add := `"vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+&v"(s), "=v"(r) : "v"(a), "v"(b)`
		if !d.FMA {
			add = `"movdqa %2, %1; pmaddwd %3, %1; paddd %1, %0" : "+x"(s), "=&x"(r) : "x"(a), "x"(b)`
		}
		p.define("INLINE %[1]s pairs_%[1]s(%[1]s s, %[2]s a, %[3]s b) { %[1]s r; __asm__(%[4]s); return s; }", words, unsigned, signed, add)
		body = fmt.Sprintf(`s = pairs_%[1]s(s, (%[2]s)a & 255, (%[3]s)((%[2]s)b << 8) >> 8); `+
			`return pairs_%[1]s(s, (%[2]s)a >> 8, (%[3]s)b >> 8);`, words, unsigned, signed)
	}
	p.define("INLINE %[1]s dot_%[1]s(%[1]s s, %[1]s a, %[1]s b) { %[2]s }", words, body)
	return "dot_" + words
}

// tileMacros spell AMX's instructions. A tile's number is part of the instruction's text.
var tileMacros = map[loop.Intrinsic]string{
	loop.TileConfigure: `(words) do { static const struct { u8 palette, reserved[15]; u16 bytes[16]; u8 rows[16]; } c = {1, {0}, ` +
		`{64, 64, 64, 64, 4 * words, 4 * words, 64, 64}, {16, 16, 16, 16, 16, 16, words, words}}; __asm__ volatile("ldtilecfg %0" :: "m"(c)); } while (0)`,
	loop.TileRelease: `() __asm__ volatile("tilerelease")`,
	loop.TileZero:    `(t) __asm__ volatile("tilezero %%tmm" #t ::)`,
	loop.TileLoad:    `(t, from, pitch) __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #t :: "r"(from), "r"((i64)(pitch)) : "memory")`,
	loop.TileStream:  `(t, from, pitch) __asm__ volatile("tileloaddt1 (%0,%1,1), %%tmm" #t :: "r"(from), "r"((i64)(pitch)) : "memory")`,
	loop.TileStore:   `(t, to, pitch) __asm__ volatile("tilestored %%tmm" #t ", (%0,%1,1)" :: "r"(to), "r"((i64)(pitch)) : "memory")`,
	loop.TileDot:     `(instruction, s, a, b) __asm__ volatile(#instruction " %%tmm" #b ", %%tmm" #a ", %%tmm" #s ::)`,
}

func (d cDialect) tileInstruction(p *printer, s *loop.Stmt, args []string) {
	p.define("#define %v%s", s.Intrinsic, tileMacros[s.Intrinsic])
	operands := ir.Map(s.Pattern, strconv.Itoa)
	if s.Intrinsic == loop.TileDot {
		operands[0] = string(d.Tiles[s.Pattern[0]].Instruction)
	}
	if s.Memory != nil {
		operands = append(operands, p.memory(s.Memory)+" + "+args[0], args[1])
	}
	p.line("%v(%s);", s.Intrinsic, strings.Join(operands, ", "))
}
