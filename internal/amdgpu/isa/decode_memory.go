package isa

import "strings"

func untyped(bytes int) Type { return Type{Untyped, 8 * max(bytes, 4)} }

// data decodes the registers that hold the given number of bytes.
func (d *decoder) data(number, bytes int, inAccumulators bool) Operand {
	return accumulated(d.vectorRegister(number, untyped(bytes)), inAccumulators)
}

// cacheBit notes a modifier, if its bit is set.
func (d *decoder) cacheBit(bit int, name string) {
	if d.flag(bit) {
		d.Memory.cache = append(d.Memory.cache, name)
	}
}

// cacheBits9 takes the places of glc, slc and scc.
func (d *decoder) cacheBits9(bits ...int) {
	names := map[Processor][]string{GFX942: {"sc0", "nt", "sc1"}, GFX90A: {"glc", "slc", "scc"}}[d.Processor]
	for i, bit := range bits {
		d.cacheBit(bit, names[i])
	}
	d.Memory.Coherent = d.flag(bits[0]) || d.flag(bits[2])
}

var temporalHints = map[Action][]string{
	Load:   strings.Fields("- LOAD_NT LOAD_HT LOAD_LU LOAD_NT_RT LOAD_RT_NT LOAD_NT_HT"),
	Store:  strings.Fields("- STORE_NT STORE_HT STORE_RT_WB STORE_NT_RT STORE_RT_NT STORE_NT_HT STORE_NT_WB"),
	Atomic: strings.Fields("- ATOMIC_RETURN ATOMIC_NT ATOMIC_NT_RETURN"),
}

// cachePolicy12 notes a temporal hint and a scope.
func (d *decoder) cachePolicy12(hint, scope int) {
	const bypass, system = 3, 3
	m, hints := d.Memory, temporalHints[d.Memory.Action]
	switch {
	case hint == 0:
	case hint >= len(hints) || hint == bypass && scope == system && m.Action != Atomic:
		d.refuseModifier(true, "th")
	default:
		m.cache = append(m.cache, "th:TH_"+hints[hint])
	}
	if m.Coherent = scope != 0; m.Coherent {
		m.cache = append(m.cache, "scope:SCOPE_"+[...]string{"CU", "SE", "DEV", "SYS"}[scope])
	}
}

// scalarLoad decodes what all generations share, and reports whether the instruction is a load.
func (d *decoder) scalarLoad() bool {
	if d.Memory.Action == Fence {
		return false
	}
	d.Dst = d.scalarRegister(d.field(12, 6), untyped(d.Memory.Bytes))
	d.Memory.Base = d.scalarRegister(2*d.field(5, 0), b64)
	return true
}

func (d *decoder) scalarMemory9() {
	if !d.scalarLoad() {
		return
	}
	m := d.Memory
	d.cacheBit(16, "glc")
	if m.hasOffset = d.flag(17); m.hasOffset {
		m.Offset = d.signedField(52, 32)
	}
	if d.flag(14) {
		m.ScalarOffset = d.scalarRegister(d.field(63, 57), b32)
	} else if !m.hasOffset {
		m.ScalarOffset = d.scalarRegister(d.field(38, 32), b32)
	}
}

func (d *decoder) scalarMemory11() {
	if d.scalarLoad() {
		d.cacheBit(14, "glc")
		d.cacheBit(13, "dlc")
		d.scalarOffsets(d.signedField(52, 32))
	}
}

func (d *decoder) scalarMemory12() {
	if d.scalarLoad() {
		d.cachePolicy12(d.field(24, 23), d.field(22, 21))
		d.scalarOffsets(d.signedField(55, 32))
	}
}

func (d *decoder) scalarOffsets(offset int) {
	m := d.Memory
	m.Offset, m.hasOffset = offset, offset != 0 || d.Processor == GFX1201
	if code := d.field(63, 57); code != codeNull || !m.hasOffset {
		m.ScalarOffset = d.operand(code, b32)
	}
}

func (d *decoder) sharedMemory() {
	m, isRDNA := d.Memory, d.Processor.IsRDNA()
	inAccumulators := !isRDNA && d.flag(25)
	d.refuseModifier(d.flag(16) || isRDNA && d.flag(17), "gds")
	m.Address, m.Offset = d.vectorRegister(d.field(39, 32), b32), d.field(15, 0)
	accesses := 1
	if m.Stride != 0 {
		m.Offset, m.Offset1, accesses = d.field(7, 0), d.field(15, 8), 2
	}
	if m.Action == Load || m.Action == Shuffle || strings.Contains(d.Name, "_rtn_") {
		d.Dst = d.data(d.field(63, 56), accesses*m.Bytes, inAccumulators)
	}
	if m.Action == Load || d.Name == "ds_swizzle_b32" {
		return
	}
	d.Src[0] = d.data(d.field(47, 40), m.Bytes, inAccumulators)
	if accesses == 2 || strings.HasPrefix(m.Operation, "cmpst") {
		d.Src[1] = d.data(d.field(55, 48), m.Bytes, inAccumulators)
	}
}

// segment returns which kind of FLAT instruction this is.
func (d *decoder) segment() Encoding {
	low := map[int]int{9: 14, 11: 16, 12: 24}[generations[d.Processor].major]
	number := d.field(low+1, low)
	d.refuseModifier(number == 3, "segment")
	return [...]Encoding{Flat, Scratch, Global, Flat}[number]
}

// flatFields are those of a FLAT instruction, wherever a generation keeps them.
type flatFields struct {
	base, address, data, result int
	hasBase                     bool
	hasAddress                  bool // in scratch memory; the other segments always have one
	returns                     bool // for an atomic
	inAccumulators              bool
}

func (d *decoder) flatMemory9() {
	const noBase = 0x7f
	d.cacheBits9(16, 17, 25)
	d.Memory.Offset = d.signedField(12, 0)
	f := flatFields{
		base: d.field(54, 48), address: d.field(39, 32), data: d.field(47, 40), result: d.field(63, 56),
		hasBase: d.field(54, 48) != noBase, returns: d.flag(16), inAccumulators: d.flag(55),
	}
	if f.hasAddress = !f.hasBase; d.Encoding == Scratch && d.Processor == GFX942 {
		f.hasAddress = d.flag(13)
	} else {
		d.refuseModifier(d.flag(13), "lds")
	}
	d.flatMemory(f)
}

func (d *decoder) flatMemory11() {
	d.cacheBit(14, "glc")
	d.cacheBit(15, "slc")
	d.cacheBit(13, "dlc")
	d.Memory.Offset, d.Memory.Coherent = d.signedField(12, 0), d.flag(14)
	d.flatMemory(flatFields{
		base: d.field(54, 48), address: d.field(39, 32), data: d.field(47, 40), result: d.field(63, 56),
		hasBase: d.field(54, 48) != codeNull, hasAddress: d.flag(55), returns: d.flag(14),
	})
}

func (d *decoder) flatMemory12() {
	d.cachePolicy12(d.field(54, 52), d.field(51, 50))
	if d.Memory.Action == Fence {
		return
	}
	d.Memory.Offset = d.signedField(95, 72)
	d.flatMemory(flatFields{
		base: d.field(6, 0), address: d.field(71, 64), data: d.field(62, 55), result: d.field(39, 32),
		hasBase: d.field(6, 0) != codeNull, hasAddress: d.flag(49), returns: d.flag(52),
	})
}

func (d *decoder) flatMemory(f flatFields) {
	m := d.Memory
	switch {
	case d.Encoding == Scratch:
		if f.hasBase {
			m.Base = d.scalarRegister(f.base, b32)
		}
		if f.hasAddress {
			m.Address = d.vectorRegister(f.address, b32)
		}
	case d.Encoding == Global && f.hasBase:
		m.Base, m.Address = d.scalarRegister(f.base, b64), d.vectorRegister(f.address, b32)
	default:
		m.Address = d.vectorRegister(f.address, b64)
		d.refuseModifier(d.Encoding == Flat && m.Offset < 0 && d.Processor != GFX1201, "offset")
	}
	if m.Action == Load || m.Action == Atomic && f.returns {
		d.Dst = d.data(f.result, m.Bytes, f.inAccumulators)
	}
	if strings.HasPrefix(m.Operation, "cmpst") { // the new value, then the expected one
		d.Src[0] = d.data(f.data, 2*m.Bytes, f.inAccumulators)
	} else if m.Action != Load {
		d.Src[0] = d.data(f.data, m.Bytes, f.inAccumulators)
	}
}

func (d *decoder) bufferMemory() {
	m := d.Memory
	if m.Action == Fence {
		if d.Processor == GFX942 && !strings.Contains(d.Name, "wbinvl1") {
			d.cacheBit(14, "sc0")
			d.cacheBit(15, "sc1")
		}
		return
	}
	d.cacheBits9(14, 17, 15)
	d.refuseModifier(d.flag(16), "lds")
	d.refuseModifier(d.flag(13), "idxen")
	m.Offset = d.field(11, 0)
	m.Base = d.scalarRegister(4*d.field(52, 48), untyped(16))
	m.ScalarOffset = d.operand(d.field(63, 56), b32)
	if d.flag(12) {
		m.Address = d.vectorRegister(d.field(39, 32), b32)
	}
	if data := d.data(d.field(47, 40), m.Bytes, d.flag(55)); m.Action == Load {
		d.Dst = data
	} else {
		d.Src[0] = data
	}
}
