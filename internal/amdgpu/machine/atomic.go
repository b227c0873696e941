package machine

import (
	"math"
	"strings"

	"github.com/trivet/trivet/internal/amdgpu/isa"
)

// update gives the new value of a memory cell. Values of 32 bits arrive extended with zeros.
type update func(old, data, expected uint64) uint64

// updates is keyed by an operation's full name or, where the width makes no difference, by the name without it.
var updates = map[string]update{
	"wrxchg_b": func(_, data, _ uint64) uint64 { return data },
	"and_b":    func(old, data, _ uint64) uint64 { return old & data },
	"or_b":     func(old, data, _ uint64) uint64 { return old | data },
	"xor_b":    func(old, data, _ uint64) uint64 { return old ^ data },
	"add_u":    func(old, data, _ uint64) uint64 { return old + data },
	"sub_u":    func(old, data, _ uint64) uint64 { return old - data },
	"rsub_u":   func(old, data, _ uint64) uint64 { return data - old },
	"inc_u":    func(old, data, _ uint64) uint64 { return (old + 1) * bit(old < data) },
	"dec_u":    func(old, data, _ uint64) uint64 { return min(old-1, data) },
	"min_u":    func(old, data, _ uint64) uint64 { return min(old, data) },
	"max_u":    func(old, data, _ uint64) uint64 { return max(old, data) },
	"min_i32":  func(old, data, _ uint64) uint64 { return uint64(min(signed(old), signed(data))) },
	"max_i32":  func(old, data, _ uint64) uint64 { return uint64(max(signed(old), signed(data))) },
	"min_i64":  func(old, data, _ uint64) uint64 { return uint64(min(int64(old), int64(data))) },
	"max_i64":  func(old, data, _ uint64) uint64 { return uint64(max(int64(old), int64(data))) },
	"cmpst_b": func(old, data, expected uint64) uint64 {
		if old == expected {
			return data
		}
		return old
	},

	"add_f32": onSingles(sum), "min_f32": onSingles(minimum), "max_f32": onSingles(maximum),
	"add_f64": onDoubles(sum), "min_f64": onDoubles(minimum), "max_f64": onDoubles(maximum),

	"pk_add_f16": addHalves(halfToFloat, floatToHalf),
	"pk_add_bf16": addHalves(
		func(bits uint32) float32 { return math.Float32frombits(bits << 16) },
		func(a float32) uint32 { return (math.Float32bits(a) + 0x7fff + math.Float32bits(a)>>16&1) >> 16 },
	),
}

func sum[T float](a, b T) T { return a + b }

func onSingles(f func(a, b float32) float32) update {
	return func(old, data, _ uint64) uint64 {
		return uint64(math.Float32bits(f(math.Float32frombits(uint32(old)), math.Float32frombits(uint32(data)))))
	}
}

func onDoubles(f func(a, b float64) float64) update {
	return func(old, data, _ uint64) uint64 {
		return math.Float64bits(f(math.Float64frombits(old), math.Float64frombits(data)))
	}
}

func addHalves(widen func(uint32) float32, narrow func(float32) uint32) update {
	return func(old, data, _ uint64) uint64 {
		half := func(shift int) uint32 { return narrow(widen(uint32(old>>shift)) + widen(uint32(data>>shift))) }
		return uint64(half(0) | half(16)<<16)
	}
}

func atomicStep(in *isa.Inst) (step, error) {
	m := in.Memory
	f := updates[m.Operation]
	if f == nil {
		f = updates[strings.TrimRight(m.Operation, "2346")]
	}
	if f == nil {
		return nil, errUnsupported
	}
	address, words := newAddresser(in, m.Offset), m.Bytes/4
	data, result := registerNumber(in.Src[0]), registerNumber(in.Dst)
	expected := data + words
	if in.Src[1].Place != isa.None {
		expected = registerNumber(in.Src[1])
	}
	if strings.HasPrefix(in.Name, "ds_cmpst_") { // CDNA's takes the two the other way round
		data, expected = expected, data
	}
	ones := uint64(math.MaxUint64) >> (64 - 8*m.Bytes)
	return func(w *wave) {
		address(w, w.addresses[0][:w.lanes])
		w.ordersItself = w.ordersItself || in.Dst.Place != isa.None
		w.machine.atomics.Lock()
		defer w.machine.atomics.Unlock()
		for lane := range active(w.exec()) {
			cell := w.bytes(w.addresses[0][lane], m.Bytes, lane)
			if cell == nil {
				return
			}
			var buffer [8]byte
			copy(buffer[:m.Bytes], cell)
			old := little.Uint64(buffer[:])
			little.PutUint64(buffer[:], f(old, w.pairAt(data).wide(lane)&ones, w.pairAt(expected).wide(lane)&ones))
			copy(cell, buffer[:m.Bytes])
			for i := range in.Dst.Words {
				w.vgpr[result+i][lane] = uint32(old >> (32 * i))
			}
		}
	}, nil
}
