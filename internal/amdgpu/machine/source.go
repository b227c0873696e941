package machine

import "github.com/trivet/trivet/internal/amdgpu/isa"

// reader yields a source of a vector operation. What it returns must not be written to.
//
// A reader that changes a value leaves the result in the worker's buffer for its slot, 0 to 2.
type reader func(*wave) *pair

// absent stands for the sources that an operation does not have.
var absent pair

func registerReader(o isa.Operand, slot int) reader {
	switch o.Place {
	case isa.None:
		return func(*wave) *pair { return &absent }
	case isa.VGPR, isa.AGPR:
		register := registerNumber(o)
		return func(w *wave) *pair { return w.pairAt(register + w.index[slot]) }
	case isa.SGPR:
		first, end := o.Index, o.Index+o.Words
		return func(w *wave) *pair {
			for register := first; register < end; register++ {
				if value := w.sgpr[register]; w.spread[register][0] != value {
					fill(&w.spread[register], value)
				}
			}
			return (*pair)(w.spread[first:])
		}
	}
	read := scalarReader(o)
	return func(w *wave) *pair {
		constant, value := &w.constants[slot], read(w)
		if uint32(value) != constant[0][0] {
			fill(&constant[0], uint32(value))
		}
		if o.Words > 1 && uint32(value>>32) != constant[1][0] {
			fill(&constant[1], uint32(value>>32))
		}
		return constant
	}
}

// through passes a 32-bit source through a unary operation.
func (read reader) through(slot int, op operation) reader {
	return func(w *wave) *pair {
		w.modifying = operands{d: &w.buffers[slot], a: read(w), b: &absent, c: &absent, lanes: w.lanes}
		op(&w.modifying)
		return &w.buffers[slot]
	}
}

// part extracts some bits of a source.
func (read reader) part(slot int, part isa.Part, signExtend bool) reader {
	shift, width := part.Span()
	left, right := 32-shift-width, 32-width
	switch {
	case part == isa.Whole:
		return read
	case signExtend:
		return read.through(slot, func(x *operands) { each(x, func(a, _, _ int32) int32 { return a << (left & 31) >> (right & 31) }) })
	}
	return read.through(slot, func(x *operands) { each(x, func(a, _, _ uint32) uint32 { return a << (left & 31) >> (right & 31) }) })
}

// highWord yields the second register of a pair.
func (read reader) highWord(slot int) reader {
	return read.through(slot, func(x *operands) { x.d[0] = x.a[1] })
}

// fromLanes reads other lanes, as DPP does. Lanes that have no source read zero.
func (read reader) fromLanes(dpp *isa.DPP) reader {
	return func(w *wave) *pair {
		from, to, exec := read(w), &w.buffers[0], w.exec()
		for lane := range w.lanes {
			if source, ok := dpp.Source(lane); ok && exec>>source&1 != 0 {
				to.setWide(lane, from.wide(source))
			} else {
				to.setWide(lane, 0)
			}
		}
		return to
	}
}

// dppLanes returns the lanes that a DPP instruction writes.
func dppLanes(dpp *isa.DPP, exec uint64) (written uint64) {
	for lane := range active(exec) {
		source, ok := dpp.Source(lane)
		written |= bit(dpp.Writes(lane) && (dpp.ZeroFill || ok && exec>>source&1 != 0)) << lane
	}
	return written
}

// withSign applies abs and neg.
func (read reader) withSign(slot int, o isa.Operand) reader {
	if !o.Abs && !o.Neg {
		return read
	}
	drop, flip := uint32(bit(o.Abs))<<31, uint32(bit(o.Neg))<<31
	if o.Type == (isa.Type{Class: isa.Untyped, Bits: 16}) { // which is not widened to a float32
		drop, flip = drop>>16, flip>>16
	}
	if o.Type.Bits < 64 {
		return read.through(slot, func(x *operands) { each(x, func(a, _, _ uint32) uint32 { return a&^drop ^ flip }) })
	}
	return read.through(slot, unary(func(a uint64) uint64 { return a&^join(0, drop) ^ join(0, flip) }))
}

func widenHalves(x *operands) {
	d, a := view[float32](&x.d[0]), &x.a[0]
	for i := range x.count() {
		d[i] = halfToFloat(a[i])
	}
}

var flushAll = unary(flush)

// flushing drops float32 denormals while the wave's mode asks for that.
func (read reader) flushing(slot int) reader {
	flushed := read.through(slot, flushAll)
	return func(w *wave) *pair {
		if w.mode&modeKeepDenormal32 != 0 {
			return read(w)
		}
		return flushed(w)
	}
}

// source builds the reader of one source, with every modifier applied and 16-bit types widened to 32.
// high picks the upper half of the operand.
func (t translator) source(in *isa.Inst, o isa.Operand, slot int, high bool) reader {
	if o.Type.Class == isa.LaneMask {
		o = isa.Operand{}
	}
	read := registerReader(o, slot)
	switch {
	case o.Place == isa.None:
		return read
	case in.DPP != nil && slot == 0:
		read = read.fromLanes(in.DPP)
	case in.SDWA != nil:
		read = read.part(slot, in.SDWA.Src[slot], in.SDWA.SignExtend[slot])
	case high && o.Type.Bits == 16:
		read = read.part(slot, isa.HighHalf, false)
	case high && o.Words == 2:
		read = read.highWord(slot)
	}
	switch {
	case o.Type == isa.F16:
		read = read.through(slot, widenHalves)
	case o.Type.Bits == 16:
		read = read.part(slot, isa.LowHalf, o.Type.Class == isa.Signed)
	case o.Type == isa.F32 && t.flushes(in):
		read = read.flushing(slot)
	}
	return read.withSign(slot, o)
}
