package machine

import "github.com/trivet/trivet/internal/amdgpu/isa"

// Every kind of memory has a place in one flat address space. An aperture spans 2^32 bytes.
const (
	sharedAperture  = 0xfff0 << 48
	privateAperture = 0xfff1 << 48
	// discardAperture is where buffer accesses beyond their descriptor's range go: they read zero and write nothing.
	discardAperture = 0xfff2 << 48
)

// window is a stretch of memory that recent accesses fell in.
type window struct {
	base   uint64
	data   []byte
	shadow *shadow // nil if races are not looked for
}

// bytes returns the memory at an address, or nil after a fault.
func (w *wave) bytes(address uint64, size, lane int) []byte {
	if offset, length := address-w.window.base, uint64(len(w.window.data)); offset < length && offset+uint64(size) <= length {
		return w.window.data[offset:]
	}
	return w.locate(address, size, lane)
}

// locate finds an address outside the window, and moves the window there if all lanes see the same memory.
func (w *wave) locate(address uint64, size, lane int) []byte {
	offset := int(uint32(address))
	switch address &^ (1<<32 - 1) {
	case sharedAperture:
		if offset+size > len(w.lds) {
			w.fail("lane %d accesses %d bytes at offset %d of LDS, which has %d", lane, size, int32(offset), len(w.lds))
			return nil
		}
		w.window = window{sharedAperture, w.lds, w.ldsShadow}
		return w.lds[offset:]
	case privateAperture:
		each := len(w.private) / w.lanes
		if offset+size > each {
			w.fail("lane %d accesses %d bytes at offset %d of scratch memory, which has %d", lane, size, int32(offset), each)
			return nil
		}
		return w.private[lane*each+offset:]
	case discardAperture:
		clear(w.discarded[:])
		return w.discarded[:]
	}
	found := &w.allocations[slotOf(address)%uint64(len(w.allocations))]
	if slotOf(found.base) != slotOf(address) {
		if *found = w.machine.allocationAt(address); w.checks {
			found.shadow = w.dispatch.shadows.of(*found)
		}
	}
	data, err := found.slice(address, size)
	if err != nil {
		w.fail("lane %d accesses %w", lane, err)
		return nil
	}
	w.window = *found
	return data
}

// addresser computes each lane's flat address.
type addresser func(w *wave, addresses []uint64)

// newAddresser takes the instruction's offset apart from it, because some LDS instructions have two.
func newAddresser(in *isa.Inst, offset int) addresser {
	m := in.Memory
	base, vector := scalarReader(m.Base), registerReader(m.Address, 0)
	switch {
	case in.Encoding == isa.MUBUF:
		return bufferAddresser(m)
	case in.Encoding == isa.DS:
		return func(w *wave, addresses []uint64) {
			inAperture(addresses, sharedAperture, &vector(w)[0], uint32(offset))
		}
	case in.Encoding == isa.Scratch:
		return func(w *wave, addresses []uint64) {
			inAperture(addresses, privateAperture, &vector(w)[0], uint32(base(w))+uint32(offset))
		}
	case m.Address.Words == 2:
		return func(w *wave, addresses []uint64) {
			pointers := vector(w)
			for lane := range addresses {
				addresses[lane] = pointers.wide(lane) + uint64(offset)
			}
		}
	}
	return func(w *wave, addresses []uint64) {
		start, offsets := base(w)+uint64(offset), &vector(w)[0]
		for lane := range addresses {
			addresses[lane] = start + uint64(offsets[lane])
		}
	}
}

func inAperture(addresses []uint64, aperture uint64, offsets *row, offset uint32) {
	for lane := range addresses {
		addresses[lane] = aperture | uint64(offsets[lane]+offset)
	}
}

// addsLaneID, in the last word of a buffer descriptor, marks the one for scratch memory.
const addsLaneID = 1 << 23

func bufferAddresser(m *isa.Memory) addresser {
	vector, scalar := registerReader(m.Address, 0), scalarReader(m.ScalarOffset)
	return func(w *wave, addresses []uint64) {
		descriptor, offsets := w.sgpr[m.Base.Index:][:4], &vector(w)[0]
		if descriptor[3]&addsLaneID != 0 { // The scalar offset counts the bytes of all lanes together.
			inAperture(addresses, privateAperture, offsets, uint32(m.Offset)+uint32(scalar(w))/maxLanes)
			return
		}
		if descriptor[1]>>16 != 0 {
			w.fail("buffer descriptors with a stride or a swizzle are not supported")
		}
		start, length := join(descriptor[0], descriptor[1])+scalar(w), uint64(descriptor[2])
		for lane := range active(w.exec()) {
			switch offset := uint64(offsets[lane] + uint32(m.Offset)); {
			case offset >= length:
				addresses[lane] = discardAperture
			case offset+uint64(m.Bytes) > length:
				w.fail("lane %d accesses %d bytes at offset %d of a buffer descriptor of %d", lane, m.Bytes, offset, length)
			default:
				addresses[lane] = start + offset
			}
		}
	}
}
