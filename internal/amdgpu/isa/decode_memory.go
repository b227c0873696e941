package isa

import "strings"

// noBase in the scalar address field of a FLAT instruction means that there is none.
const noBase = 0x7f

func untyped(bytes int) Type { return Type{Untyped, 8 * max(bytes, 4)} }

// data decodes the registers that hold the given number of bytes.
func (d *decoder) data(number, bytes int, inAccumulators bool) Operand {
	return accumulated(d.vectorRegister(number, untyped(bytes)), inAccumulators)
}

func (d *decoder) scalarMemory() {
	m := d.Memory
	if m.Action == Fence {
		return
	}
	d.Dst = d.scalarRegister(d.field(12, 6), untyped(m.Bytes))
	m.Base = d.scalarRegister(2*d.field(5, 0), b64)
	m.hasOffset, m.cache[0] = d.flag(17), d.flag(16)
	if m.hasOffset {
		m.Offset = d.signedField(52, 32)
	}
	if d.flag(14) {
		m.ScalarOffset = d.scalarRegister(d.field(63, 57), b32)
	} else if !m.hasOffset {
		m.ScalarOffset = d.scalarRegister(d.field(38, 32), b32)
	}
}

func (d *decoder) sharedMemory() {
	m := d.Memory
	d.refuseModifier(d.flag(16), "gds")
	m.Address, m.Offset = d.vectorRegister(d.field(39, 32), b32), d.field(15, 0)
	accesses := 1
	if m.Stride != 0 {
		m.Offset, m.Offset1, accesses = d.field(7, 0), d.field(15, 8), 2
	}
	if m.Action == Load || m.Action == Shuffle || strings.Contains(d.Name, "_rtn_") {
		d.Dst = d.data(d.field(63, 56), accesses*m.Bytes, d.flag(25))
	}
	if m.Action == Load || d.Name == "ds_swizzle_b32" {
		return
	}
	d.Src[0] = d.data(d.field(47, 40), m.Bytes, d.flag(25))
	if accesses == 2 || strings.HasPrefix(m.Operation, "cmpst") {
		d.Src[1] = d.data(d.field(55, 48), m.Bytes, d.flag(25))
	}
}

func (d *decoder) flatMemory() {
	m := d.Memory
	m.cache = [3]bool{d.flag(16), d.flag(17), d.flag(25)}
	m.Offset = d.signedField(12, 0)
	base, address := d.field(54, 48), d.field(39, 32)
	hasEnableBit := d.Encoding == Scratch && d.Processor == GFX942
	d.refuseModifier(d.flag(13) && !hasEnableBit, "lds")
	switch {
	case d.Encoding == Scratch:
		if base != noBase {
			m.Base = d.scalarRegister(base, b32)
		}
		if hasEnableBit && d.flag(13) || !hasEnableBit && base == noBase {
			m.Address = d.vectorRegister(address, b32)
		}
	case d.Encoding == Global && base != noBase:
		m.Base, m.Address = d.scalarRegister(base, b64), d.vectorRegister(address, b32)
	default:
		m.Address = d.vectorRegister(address, b64)
		d.refuseModifier(d.Encoding == Flat && (m.Offset < 0 || d.field(15, 14) != 0), "offset or segment")
	}
	if m.Action == Load || m.Action == Atomic && m.cache[0] {
		d.Dst = d.data(d.field(63, 56), m.Bytes, d.flag(55))
	}
	if strings.HasPrefix(m.Operation, "cmpst") { // the new value, then the expected one
		d.Src[0] = d.data(d.field(47, 40), 2*m.Bytes, d.flag(55))
	} else if m.Action != Load {
		d.Src[0] = d.data(d.field(47, 40), m.Bytes, d.flag(55))
	}
}

func (d *decoder) bufferMemory() {
	m := d.Memory
	m.cache = [3]bool{d.flag(14), d.flag(17), d.flag(15)}
	if m.Action == Fence {
		hasScope := d.Processor == GFX942 && !strings.Contains(d.Name, "wbinvl1")
		m.cache = [3]bool{hasScope && m.cache[0], false, hasScope && m.cache[2]}
		return
	}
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
