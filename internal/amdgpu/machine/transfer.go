package machine

import (
	endian "encoding/binary"
	"math/bits"

	"github.com/trivet/trivet/internal/amdgpu/isa"
)

var little = endian.LittleEndian

func memoryStep(in *isa.Inst) (step, error) {
	m := in.Memory
	switch {
	case m.Action == isa.Fence: // caches are not modelled
		return func(*wave) {}, nil
	case in.Encoding == isa.SMEM:
		return scalarLoadStep(in), nil
	case m.Action == isa.Shuffle:
		return shuffleStep(in)
	case m.Action == isa.Atomic:
		return atomicStep(in)
	}
	registers, addressers := in.Src[:], []addresser{newAddresser(in, m.Offset)}
	if m.Stride != 0 {
		addressers = []addresser{newAddresser(in, m.Offset*m.Stride), newAddresser(in, m.Offset1*m.Stride)}
	}
	transfer := (*wave).store
	if m.Action == isa.Load {
		first := in.Dst
		first.Words /= len(addressers)
		second := first
		second.Index += first.Words
		registers, transfer = []isa.Operand{first, second}, (*wave).load
	}
	return func(w *wave) {
		// Both addresses come first, since a load may overwrite the register that holds them.
		for i, address := range addressers {
			address(w, w.addresses[i][:w.lanes])
		}
		for i := range addressers {
			transfer(w, m, &w.addresses[i], w.rows(registers[i]))
		}
	}, nil
}

// Workgroups may race in device memory, as they do on hardware, so the race detector is kept out of load and store.

//go:norace
func (w *wave) load(m *isa.Memory, addresses *[maxLanes]uint64, registers []row) {
	size := m.Bytes
	w.ordersItself = w.ordersItself || m.Coherent
	for lanes := w.exec(); lanes != 0; lanes &= lanes - 1 {
		lane := bits.TrailingZeros64(lanes) & (maxLanes - 1)
		data := w.bytes(addresses[lane], surelyWanted(addresses[lane], size), lane)
		if data == nil {
			return
		}
		if !m.Coherent {
			w.noteRead(addresses[lane], min(size, len(data)), lane)
		}
		switch {
		case len(data) < size:
			for i := range threeWords / 4 {
				registers[i][lane] = little.Uint32(data[4*i:])
			}
			registers[threeWords/4][lane] = poison
		case size == 4:
			registers[0][lane] = little.Uint32(data)
		case size > 4:
			for i := range registers {
				registers[i][lane] = little.Uint32(data[4*i:])
			}
		default:
			value := uint32(data[0])
			if size == 2 {
				value |= uint32(data[1]) << 8
			}
			registers[0][lane] = placeNarrow(m, value, registers[0][lane])
		}
	}
}

const threeWords, fourWords = 12, 16 // bytes

// surelyWanted returns how many of a load's bytes must exist. LLVM may read three aligned words as four, which cannot reach another page.
func surelyWanted(address uint64, size int) int {
	if size == fourWords && address%fourWords == 0 {
		return threeWords
	}
	return size
}

func placeNarrow(m *isa.Memory, value, old uint32) uint32 {
	if m.Signed {
		value = uint32(field(int32(value), 0, 8*uint(m.Bytes)))
	}
	switch m.Part {
	case isa.LowHalf:
		return old&^0xffff | value&0xffff
	case isa.HighHalf:
		return old&0xffff | value<<16
	}
	return value
}

//go:norace
func (w *wave) store(m *isa.Memory, addresses *[maxLanes]uint64, registers []row) {
	size := m.Bytes
	shift, _ := m.Part.Span()
	var value [16]byte
	for lanes := w.exec(); lanes != 0; lanes &= lanes - 1 {
		lane := bits.TrailingZeros64(lanes) & (maxLanes - 1)
		data := w.bytes(addresses[lane], size, lane)
		if data == nil {
			return
		}
		for i := range registers {
			little.PutUint32(value[4*i:], registers[i][lane]>>shift)
		}
		if !m.Coherent {
			w.noteWrite(addresses[lane], data, value[:size], lane)
		}
		for i, b := range value[:size] { //nolint:staticcheck // The race detector would see into copy.
			data[i] = b
		}
	}
}

// scalarLoadStep needs only the first byte to be inside a buffer, because compilers widen scalar loads.
func scalarLoadStep(in *isa.Inst) step {
	m := in.Memory
	base, offset := scalarReader(m.Base), scalarReader(m.ScalarOffset)
	return func(w *wave) {
		registers, address := w.sgpr[in.Dst.Index:][:in.Dst.Words], base(w)+offset(w)+uint64(m.Offset)
		w.loadScalars(registers, address&^uint64(min(m.Bytes, 4)-1))
		if m.Bytes < 4 {
			registers[0] = placeNarrow(m, field(registers[0], 0, 8*uint(m.Bytes)), 0)
		}
	}
}

//go:norace
func (w *wave) loadScalars(registers []uint32, address uint64) {
	data := w.bytes(address, 1, 0)
	w.noteRead(address, 1, 0)
	for i := range registers {
		registers[i] = poison
	}
	for i, b := range data[:min(len(data), 4*len(registers))] {
		shift := i % 4 * 8
		registers[i/4] = registers[i/4]&^(0xff<<shift) | uint32(b)<<shift
	}
}
