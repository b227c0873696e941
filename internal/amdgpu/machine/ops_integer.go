package machine

import (
	"math"
	"math/bits"
)

// integerOperations holds the vector operations on integers and bits. Sources of 16 bits arrive extended to 32
// and results are cut on the way out, so a 16-bit mnemonic that is absent here uses its 32-bit namesake.
func integerOperations() map[string]operation {
	add := func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return a + b }) }
	sub := func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return a - b }) }
	mad := func(x *operands) { each(x, func(a, b, c uint32) uint32 { return a*b + c }) }
	return map[string]operation{
		"v_add_u32": add, "v_sub_u32": sub, "v_subrev_u32": reversed(sub),
		"v_add_i32": add, "v_sub_i32": sub,
		"v_mad_u16": mad, "v_mad_i16": mad, "v_mad_u32_u16": mad, "v_mad_i32_i16": mad,

		"v_add_co_u32": addWithCarry, "v_sub_co_u32": subtractWithBorrow, "v_subrev_co_u32": reversed(subtractWithBorrow),
		"v_addc_co_u32": addWithCarry, "v_subb_co_u32": subtractWithBorrow, "v_subbrev_co_u32": reversed(subtractWithBorrow),

		"v_add3_u32":     func(x *operands) { each(x, func(a, b, c uint32) uint32 { return a + b + c }) },
		"v_lshl_add_u32": func(x *operands) { each(x, func(a, b, c uint32) uint32 { return a<<(b&31) + c }) },
		"v_add_lshl_u32": func(x *operands) { each(x, func(a, b, c uint32) uint32 { return (a + b) << (c & 31) }) },
		"v_xad_u32":      func(x *operands) { each(x, func(a, b, c uint32) uint32 { return (a ^ b) + c }) },
		"v_lshl_add_u64": shiftAndAddWide,

		"v_mul_lo_u32":  func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return a * b }) },
		"v_mul_hi_u32":  func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return uint32(uint64(a) * uint64(b) >> 32) }) },
		"v_mul_hi_i32":  func(x *operands) { each(x, func(a, b, _ int32) int32 { return int32(int64(a) * int64(b) >> 32) }) },
		"v_mul_u32_u24": func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return low24(a) * low24(b) }) },
		"v_mul_i32_i24": func(x *operands) { each(x, func(a, b, _ int32) int32 { return low24(a) * low24(b) }) },
		"v_mad_u32_u24": func(x *operands) { each(x, func(a, b, c uint32) uint32 { return low24(a)*low24(b) + c }) },
		"v_mad_i32_i24": func(x *operands) { each(x, func(a, b, c int32) int32 { return low24(a)*low24(b) + c }) },
		"v_mad_u64_u32": multiplyAddWide[uint32],
		"v_mad_i64_i32": multiplyAddWide[int32],

		"v_mul_hi_u32_u24": binary(multiplyHigh24[uint32]), "v_mul_hi_i32_i24": binary(multiplyHigh24[int32]),

		"v_min_u32":    func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return min(a, b) }) },
		"v_max_u32":    func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return max(a, b) }) },
		"v_min_i32":    func(x *operands) { each(x, func(a, b, _ int32) int32 { return min(a, b) }) },
		"v_max_i32":    func(x *operands) { each(x, func(a, b, _ int32) int32 { return max(a, b) }) },
		"v_min3_u32":   func(x *operands) { each(x, func(a, b, c uint32) uint32 { return min(a, b, c) }) },
		"v_max3_u32":   func(x *operands) { each(x, func(a, b, c uint32) uint32 { return max(a, b, c) }) },
		"v_min3_i32":   func(x *operands) { each(x, func(a, b, c int32) int32 { return min(a, b, c) }) },
		"v_max3_i32":   func(x *operands) { each(x, func(a, b, c int32) int32 { return max(a, b, c) }) },
		"v_minmax_u32": ternary(minMax[uint32]), "v_minmax_i32": ternary(minMax[int32]),
		"v_maxmin_u32": ternary(maxMin[uint32]), "v_maxmin_i32": ternary(maxMin[int32]),
		"v_med3_u32": ternary(median[uint32]), "v_med3_i32": ternary(median[int32]),

		"v_sad_u8": ternary(sumOfDifferences(8)), "v_sad_u16": ternary(sumOfDifferences(16)), "v_sad_u32": ternary(sumOfDifferences(32)),

		"v_dot2_i32_i16": ternary(dot[int32](16)), "v_dot4_i32_i8": ternary(dot[int32](8)), "v_dot8_i32_i4": ternary(dot[int32](4)),
		"v_dot2_u32_u16": ternary(dot[uint32](16)), "v_dot4_u32_u8": ternary(dot[uint32](8)), "v_dot8_u32_u4": ternary(dot[uint32](4)),

		"v_cvt_pk_u16_u32": binary(func(a, b uint32) uint32 { return min(a, math.MaxUint16) | min(b, math.MaxUint16)<<16 }),
		"v_cvt_pk_i16_i32": binary(func(a, b int32) int32 {
			return median(a, math.MinInt16, math.MaxInt16)&0xffff | median(b, math.MinInt16, math.MaxInt16)<<16
		}),
	}
}

func bitOperations() map[string]operation {
	return map[string]operation{
		"v_mov_b32":     func(x *operands) { x.d[0] = x.a[0] },
		"v_mov_b64":     func(x *operands) { *x.d = *x.a },
		"v_cndmask_b32": choose,

		"v_not_b32":     func(x *operands) { each(x, func(a, _, _ uint32) uint32 { return ^a }) },
		"v_and_b32":     func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return a & b }) },
		"v_or_b32":      func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return a | b }) },
		"v_xor_b32":     func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return a ^ b }) },
		"v_xnor_b32":    func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return ^(a ^ b) }) },
		"v_xor3_b32":    func(x *operands) { each(x, func(a, b, c uint32) uint32 { return a ^ b ^ c }) },
		"v_or3_b32":     func(x *operands) { each(x, func(a, b, c uint32) uint32 { return a | b | c }) },
		"v_and_or_b32":  func(x *operands) { each(x, func(a, b, c uint32) uint32 { return a&b | c }) },
		"v_lshl_or_b32": func(x *operands) { each(x, func(a, b, c uint32) uint32 { return a<<(b&31) | c }) },
		"v_bfi_b32":     func(x *operands) { each(x, func(a, b, c uint32) uint32 { return a&b | c&^a }) },
		"v_bfm_b32":     func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return (1<<(a&31) - 1) << (b & 31) }) },
		"v_bfe_u32":     func(x *operands) { each(x, func(a, b, c uint32) uint32 { return field(a, uint(b&31), uint(c&31)) }) },
		"v_bfe_i32":     func(x *operands) { each(x, func(a, b, c int32) int32 { return field(a, uint(b&31), uint(c&31)) }) },

		"v_lshlrev_b16": func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return b << (a & 15) }) },
		"v_lshrrev_b16": func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return b >> (a & 15) }) },
		"v_ashrrev_i16": func(x *operands) { each(x, func(a, b, _ int32) int32 { return b >> (a & 15) }) },
		"v_lshlrev_b32": func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return b << (a & 31) }) },
		"v_lshrrev_b32": func(x *operands) { each(x, func(a, b, _ uint32) uint32 { return b >> (a & 31) }) },
		"v_ashrrev_i32": func(x *operands) { each(x, func(a, b, _ int32) int32 { return b >> (a & 31) }) },
		"v_lshlrev_b64": shiftLeftWide,
		"v_lshrrev_b64": binary(func(a uint32, b uint64) uint64 { return b >> (a & 63) }),
		"v_ashrrev_i64": binary(func(a uint32, b int64) int64 { return b >> (a & 63) }),

		"v_alignbit_b32":  func(x *operands) { each(x, func(a, b, c uint32) uint32 { return uint32(join(b, a) >> (c & 31)) }) },
		"v_alignbyte_b32": func(x *operands) { each(x, func(a, b, c uint32) uint32 { return uint32(join(b, a) >> (c & 3 * 8)) }) },
		"v_perm_b32":      ternary(permuteBytes),

		"v_bfrev_b32":    unary(bits.Reverse32),
		"v_bcnt_u32_b32": binary(func(a, b uint32) uint32 { return uint32(bits.OnesCount32(a)) + b }),
		"v_ffbh_u32":     unary(func(a uint32) uint32 { return uint32(firstFromTop(uint64(a), 32)) }),
		"v_ffbh_i32":     unary(func(a int32) uint32 { return uint32(firstFromTop(uint64(a^a>>31), 32)) }),
		"v_ffbl_b32":     unary(func(a uint32) uint32 { return uint32(firstFromBottom(uint64(a))) }),

		"v_mbcnt_lo_u32_b32": countLowerLanes(0),
		"v_mbcnt_hi_u32_b32": countLowerLanes(32),
	}
}

// saturatingOperations holds the integer operations that accept the clamp modifier.
func saturatingOperations() map[string]operation {
	table := map[string]operation{}
	for name, limits := range map[string][2]int64{"u32": {0, math.MaxUint32}, "u16": {0, math.MaxUint16}} {
		table["v_add_"+name] = saturating[uint32](1, limits)
		table["v_sub_"+name] = saturating[uint32](-1, limits)
		table["v_subrev_"+name] = reversed(table["v_sub_"+name])
	}
	for name, limits := range map[string][2]int64{"i32": {math.MinInt32, math.MaxInt32}, "i16": {math.MinInt16, math.MaxInt16}} {
		table["v_add_"+name] = saturating[int32](1, limits)
		table["v_sub_"+name] = saturating[int32](-1, limits)
	}
	return table
}

type integer interface{ uint32 | int32 }

func saturating[T integer](sign int64, limits [2]int64) operation {
	return binary(func(a, b T) T { return T(min(max(int64(a)+sign*int64(b), limits[0]), limits[1])) })
}

func join(low, high uint32) uint64 { return uint64(high)<<32 | uint64(low) }

func low24[T integer](a T) T { return a << 8 >> 8 }

func multiplyHigh24[T integer](a, b T) T { return T(int64(low24(a)) * int64(low24(b)) >> 32) }

func minMax[T number](a, b, c T) T { return max(min(a, b), c) }
func maxMin[T number](a, b, c T) T { return min(max(a, b), c) }

func median[T integer](a, b, c T) T { return max(min(a, b), min(max(a, b), c)) }

// field extracts width bits, extending their sign if T has one.
func field[T integer](a T, shift, width uint) T { return a >> shift << (32 - width) >> (32 - width) }

// firstFromTop counts the zeros above the highest one in a value of the given width. It is -1 if there is none.
func firstFromTop(a uint64, width int) int {
	if a == 0 {
		return -1
	}
	return width - bits.Len64(a)
}

func firstFromBottom(a uint64) int {
	if a == 0 {
		return -1
	}
	return bits.TrailingZeros64(a)
}

func dot[T integer](width uint) func(a, b, c T) T {
	return func(a, b, c T) T {
		for shift := uint(0); shift < 32; shift += width {
			c += field(a, shift, width) * field(b, shift, width)
		}
		return c
	}
}

// mixedDot multiplies four pairs of bytes, of which either may be signed.
func mixedDot(signs [2]bool) func(a, b, c int32) int32 {
	element := func(word int32, shift uint, isSigned bool) int32 {
		if isSigned {
			return field(word, shift, 8)
		}
		return int32(field(uint32(word), shift, 8))
	}
	return func(a, b, c int32) int32 {
		for shift := uint(0); shift < 32; shift += 8 {
			c += element(a, shift, signs[0]) * element(b, shift, signs[1])
		}
		return c
	}
}

func sumOfDifferences(width uint) func(a, b, c uint32) uint32 {
	return func(a, b, c uint32) uint32 {
		for shift := uint(0); shift < 32; shift += width {
			p, q := field(a, shift, width), field(b, shift, width)
			c += max(p, q) - min(p, q)
		}
		return c
	}
}

// permuteBytes picks each byte of the result from a and b. Selectors 8 to 11 spread the sign of a half.
func permuteBytes(a, b, selectors uint32) (result uint32) {
	source := join(b, a)
	for shift := 0; shift < 32; shift += 8 {
		picked := byte(0xff)
		switch selector := byte(selectors >> shift); {
		case selector < 8:
			picked = byte(source >> (8 * selector))
		case selector < 12:
			picked = byte(int16(source>>(16*(selector-8))) >> 15)
		case selector == 12:
			picked = 0
		}
		result |= uint32(picked) << shift
	}
	return result
}

func countLowerLanes(first int) operation {
	return func(x *operands) {
		for i := range x.count() {
			lower := uint32((uint64(1)<<i - 1) >> first)
			x.d[0][i] = uint32(bits.OnesCount32(x.a[0][i]&lower)) + x.b[0][i]
		}
	}
}

func choose(x *operands) {
	d, a, b, mask := &x.d[0], &x.a[0], &x.b[0], x.mask
	for i := range x.count() {
		d[i] = a[i] ^ (a[i]^b[i])&-uint32(mask&1)
		mask >>= 1
	}
}

// addWithCarry shifts each lane's carry out of the bottom of the mask, and its new carry into the top.
func addWithCarry(x *operands) {
	d, a, b, mask := &x.d[0], &x.a[0], &x.b[0], x.mask
	for i := range x.count() {
		sum := uint64(a[i]) + uint64(b[i]) + mask&1
		d[i], mask = uint32(sum), mask>>1|sum>>32<<63
	}
	x.mask = mask >> (maxLanes - x.lanes)
}

func subtractWithBorrow(x *operands) {
	d, a, b, mask := &x.d[0], &x.a[0], &x.b[0], x.mask
	for i := range x.count() {
		difference := uint64(a[i]) - uint64(b[i]) - mask&1
		d[i], mask = uint32(difference), mask>>1|difference&(1<<63)
	}
	x.mask = mask >> (maxLanes - x.lanes)
}

// multiplyAddWide leaves bit 64 of each 65-bit result in the mask.
func multiplyAddWide[T integer](x *operands) {
	d, a, b, c := x.d, view[T](&x.a[0]), view[T](&x.b[0]), x.c
	isSigned := ^T(0) < 0
	var mask uint64
	for i := range x.count() {
		product, addend := uint64(a[i])*uint64(b[i]), c.wide(i)
		sum, carry := bits.Add64(product, addend, 0)
		if isSigned {
			carry ^= (product ^ addend) >> 63
		}
		d.setWide(i, sum)
		mask = mask>>1 | carry<<63
	}
	x.mask = mask >> (maxLanes - x.lanes)
}

func shiftAndAddWide(x *operands) {
	d, a, b, c := x.d, x.a, x.b, x.c
	for i := range x.count() {
		d.setWide(i, a.wide(i)<<(b[0][i]&7)+c.wide(i))
	}
}

func shiftLeftWide(x *operands) {
	d, a, b := x.d, x.a, x.b
	for i := range x.count() {
		d.setWide(i, b.wide(i)<<(a[0][i]&63))
	}
}
