package machine

import (
	"math"

	"github.com/x448/float16"
)

// floatOperations holds the vector operations on floating-point numbers. A float16 source arrives as a float32
// and a float16 result is rounded on the way out, so a mnemonic in f16 that is absent here uses its namesake in f32.
// Rounding twice changes no sum, product, quotient or root, because 24 bits are at least twice 11, plus two.
func floatOperations() map[string]operation {
	sub := func(x *operands) { each(x, func(a, b, _ float32) float32 { return a - b }) }
	move := func(x *operands) { x.d[0] = x.a[0] }
	table := map[string]operation{
		"v_add_f32": func(x *operands) { each(x, func(a, b, _ float32) float32 { return a + b }) },
		"v_mul_f32": func(x *operands) { each(x, func(a, b, _ float32) float32 { return a * b }) },
		"v_sub_f32": sub, "v_subrev_f32": reversed(sub),
		"v_add_f64": binary(func(a, b float64) float64 { return a + b }),
		"v_mul_f64": binary(func(a, b float64) float64 { return a * b }),
		"v_mul_legacy_f32": binary(func(a, b float32) float32 {
			if a == 0 || b == 0 {
				return 0
			}
			return a * b
		}),

		"v_fma_f32": fusedMultiplyAdd, "v_fma_f64": ternary(math.FMA),
		"v_fma_f16": ternary(func(a, b, c float32) float32 { return narrowToOdd(float64(a)*float64(b) + float64(c)) }),
		// The unfused forms round the product, and know no denormals.
		"v_mad_f32":      ternary(func(a, b, c float32) float32 { return flush(flush(flush(a)*flush(b)) + flush(c)) }),
		"v_mad_f16":      ternary(func(a, b, c float32) float32 { return halfToFloat(floatToHalf(a*b)) + c }),
		"v_dot2_f32_f16": ternary(halfDot),

		"v_min_f32": binary(minimum[float32]), "v_max_f32": binary(maximum[float32]),
		"v_min_f64": binary(minimum[float64]), "v_max_f64": binary(maximum[float64]),
		"v_min3_f32":   ternary(func(a, b, c float32) float32 { return minimum(minimum(a, b), c) }),
		"v_max3_f32":   ternary(func(a, b, c float32) float32 { return maximum(maximum(a, b), c) }),
		"v_med3_f32":   ternary(floatMedian),
		"v_minmax_f32": ternary(func(a, b, c float32) float32 { return maximum(minimum(a, b), c) }),
		"v_maxmin_f32": ternary(func(a, b, c float32) float32 { return minimum(maximum(a, b), c) }),
		// Those that are spelt in full pass a NaN on, as Go's do.
		"v_minimum_f32":        binary(func(a, b float32) float32 { return min(a, b) }),
		"v_maximum_f32":        binary(func(a, b float32) float32 { return max(a, b) }),
		"v_minimum_f64":        binary(func(a, b float64) float64 { return min(a, b) }),
		"v_maximum_f64":        binary(func(a, b float64) float64 { return max(a, b) }),
		"v_minimum3_f32":       ternary(func(a, b, c float32) float32 { return min(a, b, c) }),
		"v_maximum3_f32":       ternary(func(a, b, c float32) float32 { return max(a, b, c) }),
		"v_minimummaximum_f32": ternary(minMax[float32]), "v_maximumminimum_f32": ternary(maxMin[float32]),

		"v_ldexp_f32": binary(scale[float32]), "v_ldexp_f64": binary(scale[float64]),
		"v_frexp_exp_i32_f32": unary(exponent[float32]), "v_frexp_exp_i32_f64": unary(exponent[float64]),
		"v_fract_f16": unary(fraction[float32](0x1p-11)),
		"v_fract_f32": unary(fraction[float32](0x1p-24)), "v_fract_f64": unary(fraction[float64](0x1p-53)),

		"v_div_scale_f32": singleDivision.scale, "v_div_fmas_f32": singleDivision.fmas, "v_div_fixup_f32": singleDivision.fixUp,
		"v_div_scale_f64": doubleDivision.scale, "v_div_fmas_f64": doubleDivision.fmas, "v_div_fixup_f64": doubleDivision.fixUp,

		"v_cvt_f32_f16": move, "v_cvt_f16_f32": move,
		"v_cvt_f32_f64": unary(convert[float64, float32]), "v_cvt_f64_f32": unary(convert[float32, float64]),
		"v_cvt_f32_i32": unary(convert[int32, float32]), "v_cvt_f32_u32": unary(convert[uint32, float32]),
		"v_cvt_f64_i32": unary(convert[int32, float64]), "v_cvt_f64_u32": unary(convert[uint32, float64]),

		"v_cvt_i32_f32":     toInteger[float32](math.Trunc, math.MinInt32, math.MaxInt32),
		"v_cvt_i32_f64":     toInteger[float64](math.Trunc, math.MinInt32, math.MaxInt32),
		"v_cvt_u32_f32":     toInteger[float32](math.Trunc, 0, math.MaxUint32),
		"v_cvt_u32_f64":     toInteger[float64](math.Trunc, 0, math.MaxUint32),
		"v_cvt_i16_f16":     toInteger[float32](math.Trunc, math.MinInt16, math.MaxInt16),
		"v_cvt_u16_f16":     toInteger[float32](math.Trunc, 0, math.MaxUint16),
		"v_cvt_flr_i32_f32": toInteger[float32](math.Floor, math.MinInt32, math.MaxInt32),
		"v_cvt_rpi_i32_f32": toInteger[float32](func(a float64) float64 { return math.Floor(a + 0.5) }, math.MinInt32, math.MaxInt32),

		"v_pack_b32_f16":      binary(func(a, b float32) uint32 { return floatToHalf(a) | floatToHalf(b)<<16 }),
		"v_cvt_pkrtz_f16_f32": binary(func(a, b float32) uint32 { return truncateToHalf(a) | truncateToHalf(b)<<16 }),
	}
	for i, digit := range "0123" {
		table["v_cvt_f32_ubyte"+string(digit)] = unary(func(a uint32) float32 { return float32(byte(a >> (8 * i))) })
	}
	for name, f := range exactFunctions {
		table[name+"_f32"] = unary(func(a float32) float32 { return float32(f(float64(a))) })
		table[name+"_f64"] = unary(f)
	}
	for name, f := range approximateFunctions {
		table[name+"_f32"] = unary(func(a float32) float32 { return flush(float32(f(float64(flush(a))))) })
		table[name+"_f64"] = unary(f)
	}
	return table
}

var exactFunctions = map[string]func(float64) float64{
	"v_trunc": math.Trunc, "v_ceil": math.Ceil, "v_floor": math.Floor, "v_rndne": math.RoundToEven,
	"v_frexp_mant": func(a float64) float64 {
		mantissa, _ := math.Frexp(a)
		return mantissa
	},
}

// approximateFunctions are rounded to nearest here, and only close on hardware.
// In float32 they treat denormals as zero, whatever the mode.
var approximateFunctions = map[string]func(float64) float64{
	"v_exp": math.Exp2, "v_sqrt": math.Sqrt,
	"v_log":       func(a float64) float64 { return math.Log(a) / math.Ln2 },
	"v_rcp":       func(a float64) float64 { return 1 / a },
	"v_rcp_iflag": func(a float64) float64 { return 1 / a },
	"v_rsq":       func(a float64) float64 { return 1 / math.Sqrt(a) },
	"v_sin":       func(turns float64) float64 { return math.Sin(2 * math.Pi * math.Remainder(turns, 1)) },
	"v_cos":       func(turns float64) float64 { return math.Cos(2 * math.Pi * math.Remainder(turns, 1)) },
}

type float interface{ float32 | float64 }

func isNaN[T float](a T) bool { return math.IsNaN(float64(a)) }

func convert[A, R number](a A) R { return R(a) }

// toInteger saturates, and turns NaN into zero.
func toInteger[T float](round func(float64) float64, low, high float64) operation {
	return unary(func(a T) uint32 {
		if isNaN(a) {
			return 0
		}
		return uint32(int64(min(max(round(float64(a)), low), high)))
	})
}

// minimum and maximum prefer a number to NaN, and put -0 below +0.
func minimum[T float](a, b T) T {
	switch {
	case isNaN(a):
		return b
	case isNaN(b):
		return a
	}
	return min(a, b)
}

func maximum[T float](a, b T) T { return -minimum(-a, -b) }

func floatMedian(a, b, c float32) float32 {
	if isNaN(a) || isNaN(b) || isNaN(c) {
		return minimum(minimum(a, b), c)
	}
	return max(min(a, b), min(max(a, b), c))
}

func scale[T float](a T, power int32) T { return T(math.Ldexp(float64(a), int(power))) }

func exponent[T float](a T) int32 {
	_, power := math.Frexp(float64(a))
	return int32(power)
}

// fraction stays below one even for a tiny negative number.
func fraction[T float](epsilon T) func(T) T {
	return func(a T) T { return min(a-T(math.Floor(float64(a))), 1-epsilon) }
}

// flush turns a denormal into a zero of the same sign.
func flush(a float32) float32 {
	bits := math.Float32bits(a)
	if bits&0x7f800000 == 0 {
		bits &= 1 << 31
	}
	return math.Float32frombits(bits)
}

// halfDot adds the products of two pairs of halves to a float32.
func halfDot(a, b, c uint32) uint32 {
	product := func(a, b uint32) float64 { return float64(halfToFloat(a)) * float64(halfToFloat(b)) }
	return math.Float32bits(float32(product(a, b) + product(a>>16, b>>16) + float64(math.Float32frombits(c))))
}

// flushedHalfDot is gfx90a's, which knows no subnormals.
func flushedHalfDot(a, b, c uint32) uint32 {
	flushPair := func(pair uint32) uint32 {
		const exponent, fraction = 0x7c00, 0x3ff
		for _, shift := range []int{0, 16} {
			if pair>>shift&exponent == 0 {
				pair &^= fraction << shift
			}
		}
		return pair
	}
	return math.Float32bits(flush(math.Float32frombits(halfDot(flushPair(a), flushPair(b), c))))
}

func halfToFloat(bits uint32) float32 { return float16.Frombits(uint16(bits)).Float32() }

func floatToHalf(a float32) uint32 { return uint32(float16.Fromfloat32(a).Bits()) }

func truncateToHalf(a float32) uint32 {
	bits := floatToHalf(a)
	if math.Abs(float64(halfToFloat(bits))) > math.Abs(float64(a)) {
		bits--
	}
	return bits
}

// narrowToOdd picks the odd neighbour of an inexact result, so that rounding it again is like rounding once.
func narrowToOdd(a float64) float32 {
	nearest := float32(a)
	if float64(nearest) == a || isNaN(a) || math.Float32bits(nearest)&1 != 0 {
		return nearest
	}
	return math.Nextafter32(nearest, float32(math.Copysign(math.Inf(1), a-float64(nearest))))
}

// sumToOdd is to a float64 sum what narrowToOdd is to a conversion.
func sumToOdd(a, b float64) float64 {
	sum := a + b
	fromB := sum - a
	lost := (a - (sum - fromB)) + (b - fromB)
	if lost == 0 || isNaN(lost) || math.Float64bits(sum)&1 != 0 {
		return sum
	}
	return math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
}

// fusedMultiplyAdd rounds once. The product is exact in float64, and rounding the sum twice goes wrong
// only if the first rounding lands halfway between two float32 values. The low 28 bits are then zero.
func fusedMultiplyAdd(x *operands) {
	d, a, b, c := view[float32](&x.d[0]), view[float32](&x.a[0]), view[float32](&x.b[0]), view[float32](&x.c[0])
	for i := range x.count() {
		product, addend := float64(a[i])*float64(b[i]), float64(c[i])
		sum := product + addend
		result := float32(sum)
		if math.Float64bits(sum)<<36 == 0 && float64(result) != sum && !math.IsNaN(sum) {
			result = float32(sumToOdd(product, addend))
		}
		d[i] = result
	}
}
