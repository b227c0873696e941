package spirv

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

const (
	word     = ndarray.Uint32
	halfBits = 16
)

func (k *kernel) cast(from, to ndarray.DType, x id) id {
	switch {
	case from == to:
		return x
	case from == ndarray.Bool:
		return k.op(opSelect, to, x, k.literal(ir.Number(to, 1)), k.constant(to, 0))
	case to == ndarray.Bool && from.IsFloat():
		return k.test(opFUnordNotEqual, x, k.constant(from, 0))
	case to == ndarray.Bool:
		return k.test(opINotEqual, x, k.constant(from, 0))
	case from == ndarray.BFloat16:
		return k.op(opBitcast, to, k.op(opShiftLeftLogical, word, k.op(opUConvert, word, x), k.word(halfBits)))
	case to == ndarray.BFloat16:
		return k.op(opUConvert, to, k.toBFloat16(x))
	case from == ndarray.Float16:
		return k.unpackFloat16(k.op(opUConvert, word, x), 0)
	case to == ndarray.Float16:
		return k.op(opUConvert, to, k.packFloat16(x, k.number(0)))
	case from.IsFloat() && to.IsFloat():
		return k.exactly(k.op(opFConvert, to, x))
	case from.IsFloat():
		return k.saturate(from, to, x)
	case to.IsFloat():
		return k.op(bySign(from, opConvertSToF, opConvertUToF), to, x)
	case from.Size() == to.Size():
		return x
	}
	return k.op(bySign(from, opSConvert, opUConvert), to, x)
}

// reinterpret returns the values of another type that have the same bytes in memory.
func (k *kernel) reinterpret(from, to ndarray.DType, values []id) (result []id) {
	const octet = ndarray.Uint8
	switch {
	case k.scalar(from) == k.scalar(to):
		return values
	case from == ndarray.Bool:
		return k.reinterpret(octet, to, ir.Map(values, func(x id) id { return k.cast(from, octet, x) }))
	case to == ndarray.Bool:
		return ir.Map(k.reinterpret(from, octet, values), func(x id) id { return k.cast(octet, to, x) })
	}
	pieces := max(from.Size()/to.Size(), 1)
	for group := range slices.Chunk(values, max(to.Size()/from.Size(), 1)) {
		bits := k.emit(opBitcast, k.vector(k.scalar(to), pieces), k.join(k.scalar(from), group))
		result = append(result, k.split(k.scalar(to), bits, pieces)...)
	}
	return result
}

// truncate converts a float that is in the integer's range.
func (k *kernel) truncate(to ndarray.DType, x id) id {
	return k.op(bySign(to, opConvertFToS, opConvertFToU), to, x)
}

func (k *kernel) saturate(from, to ndarray.DType, x id) id {
	least, most := ir.Maximum.Identity(to), ir.Minimum.Identity(to)
	low := k.op(opSelect, to, k.test(opIsNan, x), k.constant(to, 0), k.literal(least))
	notHigh := k.op(opSelect, to, k.test(opFOrdLessThan, k.literal(ir.Cast(from, least)), x), k.truncate(to, x), low)
	return k.op(opSelect, to, k.test(opFOrdLessThanEqual, k.literal(ir.Cast(from, most)), x), k.literal(most), notHigh)
}

// toBFloat16 returns a word with the nearest bfloat16 in its low half.
func (k *kernel) toBFloat16(x id) id {
	const justUnderHalf, quietNaN = 0x7fff, 0x7fc0
	high := func(x id) id { return k.op(opShiftRightLogical, word, x, k.word(halfBits)) }
	bits := k.op(opBitcast, word, x)
	isOdd := k.op(opBitwiseAnd, word, high(bits), k.word(1))
	rounded := high(k.op(opIAdd, word, k.op(opIAdd, word, bits, k.word(justUnderHalf)), isOdd))
	return k.op(opSelect, word, k.test(opIsNan, x), k.word(quietNaN), rounded)
}

// packFloat16 hides its result from the driver, which would drop a conversion there and back.
func (k *kernel) packFloat16(low, high id) id {
	half := k.float(halfBits)
	pair := k.join(half, []id{k.emit(opFConvert, half, low), k.emit(opFConvert, half, high)})
	return k.op(opBitwiseXor, word, k.op(opBitcast, word, pair), k.hiddenZero)
}

func (k *kernel) unpackFloat16(pair id, which int) id {
	half := k.float(halfBits)
	return k.op(opFConvert, single, k.emit(opCompositeExtract, half, k.emit(opBitcast, k.vector(half, 2), pair), uint32(which)))
}
